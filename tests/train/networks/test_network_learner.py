import copy
import os
import socket
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from safetensors.torch import load_file
from sklearn.metrics import roc_auc_score

from cxrprep.manifests.errors import CxrError, InputError
from cxrprep.train.networks import images
from cxrprep.train.networks.augment import Augmentation
from cxrprep.train.networks.losses import sigmoid_loss
from cxrprep.train.networks.network import Network
from cxrprep.train.networks.network_learner import NetworkLearner
from cxrprep.train.networks.settings import NetworkSettings
from cxrprep.train.networks.trainer import Trainer
from tests.caches import write_dataset
from tests.train.networks.tiny import TinyLearner, examples, fold, quiet, stop_after

DATA = examples()
TEST = np.arange(39, 48)
SMALL = NetworkSettings(backbone="resnet18", weights="none", cross_blocks=1, epochs=2, precision="float32")


def same_weights(*folders):
    a, b = (load_file(folder / "model.safetensors") for folder in folders)
    return a.keys() == b.keys() and all(torch.equal(a[key], b[key]) for key in a)


@pytest.mark.parametrize(
    "changes", [{}, {"loss": "softmax"}, {"optimizer": "adam"}, {"precision": "bfloat16"}, {"input_size": 40}]
)
def test_a_fold_learns_and_predicts_held_out_images(tmp_path, changes):
    learner, steps = TinyLearner(epochs=6, keep="last", **changes), []

    history = learner.fit(DATA, fold(tmp_path, validation=[]), steps.append)

    scores = learner.load(tmp_path)(DATA.inputs, TEST)
    assert scores.dtype == np.float32
    assert (scores.argmax(axis=1) == DATA.labels[TEST]).all()
    assert np.allclose(scores.sum(axis=1), 1) == ("loss" in changes)
    assert history[-1]["loss"] < history[0]["loss"]
    assert [(step.done, step.total) for step in steps] == [(done, 24) for done in range(1, 25)]
    assert os.listdir(tmp_path) == ["model.safetensors"]
    assert learner.load(tmp_path)(DATA.inputs, TEST[:0]).shape == (0, 3)


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_fused_channels_last_steps_are_those_of_a_plain_optimiser(optimizer):
    ours = Network(TinyLearner().build(3, 80).eval(), 2, 80, Augmentation())
    plain, cached = copy.deepcopy(ours), [torch.from_numpy(rows[:6]) for rows in DATA.inputs.values()]
    targets = torch.eye(3).repeat(2, 1)
    draws = torch.from_numpy(Augmentation().draw(np.random.default_rng(0), 6))
    trainer = Trainer(ours, sigmoid_loss, optimizer, torch.device("cpu"), torch.float32)
    rule = {"sgd": partial(torch.optim.SGD, momentum=0.9), "adam": torch.optim.Adam}[optimizer]
    reference = rule(plain.parameters(), lr=0.01)

    for _ in range(3):
        trainer(cached, targets, draws, torch.tensor(0.01))
        reference.zero_grad()
        sigmoid_loss(plain(cached, draws), targets).backward()
        reference.step()

    assert ours.layout == torch.channels_last
    torch.testing.assert_close(*(n.model.backbones.state_dict() for n in (ours, plain)), atol=1e-3, rtol=0)


def test_the_epoch_with_the_best_validation_auc_is_kept(tmp_path):
    labels = DATA.labels.copy()
    labels[30:] = np.random.default_rng(1).permutation(labels[30:])
    learner, job = TinyLearner(epochs=6), fold(tmp_path, validation=range(30, 48))

    areas = [point["validation_auc"] for point in learner.fit(replace(DATA, labels=labels), job, quiet)]

    scores = learner.load(tmp_path)(DATA.inputs, job.validation)
    assert max(areas) > areas[-1]
    assert roc_auc_score(np.eye(3)[labels[30:]], scores) == pytest.approx(max(areas))


def test_normalisation_is_the_training_images_and_test_images_change_nothing(tmp_path):
    blanked = {name: np.concatenate([rows[:39], 0 * rows[39:]]) for name, rows in DATA.inputs.items()}
    TinyLearner().fit(DATA, fold(tmp_path / "a"), quiet)
    TinyLearner().fit(replace(DATA, inputs=blanked), fold(tmp_path / "b"), quiet)

    saved, cxr, mf = (
        load_file(tmp_path / "a/model.safetensors"),
        *(x[:30] / 255 for x in DATA.inputs.values()),
    )
    assert_allclose(saved["mean"], [[cxr.mean()] * 3, mf.mean(axis=(0, 2, 3))], rtol=1e-6)
    assert_allclose(saved["deviation"], [[cxr.std()] * 3, mf.std(axis=(0, 2, 3))], rtol=1e-6)
    assert same_weights(tmp_path / "a", tmp_path / "b")


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_a_fold_does_not_depend_on_the_folds_before_it(tmp_path, optimizer):
    learner = TinyLearner(optimizer=optimizer)
    first = fold(tmp_path / "first", seed=1, train=range(10, 48), validation=range(10))
    learner.fit(DATA, replace(first, remaining=2), quiet)
    learner.fit(DATA, fold(tmp_path / "second"), quiet)
    TinyLearner(optimizer=optimizer).fit(DATA, fold(tmp_path / "alone"), quiet)

    assert same_weights(tmp_path / "second", tmp_path / "alone")
    assert not same_weights(tmp_path / "first", tmp_path / "alone")


def test_streaming_from_the_cache_gives_the_same_weights(tmp_path, monkeypatch):
    TinyLearner().fit(DATA, fold(tmp_path / "held"), quiet)
    data = write_dataset(tmp_path / "cache", "noise", {"label": DATA.labels}, DATA.inputs)
    cached = {name: data[name] for name in DATA.inputs}
    monkeypatch.setattr(images, "CPU_IMAGE_BYTES", 1000)

    TinyLearner().fit(replace(DATA, inputs=cached), fold(tmp_path / "streamed"), quiet)

    assert not images.ImageLoader([cached["cxr"]], torch.device("cpu")).held
    assert same_weights(tmp_path / "held", tmp_path / "streamed")


@pytest.mark.parametrize(
    ("make", "stop"),
    [
        (TinyLearner, 9),
        (lambda: TinyLearner(optimizer="adam"), 13),
        (lambda: NetworkLearner("res50-pa-vit", replace(SMALL, batch_size=30), torch.device("cpu")), 1),
    ],
)
def test_a_resumed_fold_ends_with_the_same_bits(tmp_path, checkpoint_every_epoch, make, stop):
    whole = make().fit(DATA, fold(tmp_path / "whole"), quiet)
    with pytest.raises(KeyboardInterrupt):
        make().fit(DATA, fold(tmp_path / "broken"), stop_after(stop))
    (tmp_path / "broken/.checkpoint.safetensors.0123.partial").write_bytes(b"left by a kill")
    steps = []

    resumed = make().fit(DATA, fold(tmp_path / "broken"), steps.append)

    assert 1 < steps[0].done <= stop + 1
    assert same_weights(tmp_path / "whole", tmp_path / "broken")
    assert [point["loss"] for point in resumed] == [point["loss"] for point in whole]
    assert os.listdir(tmp_path / "broken") == ["model.safetensors"]


def test_a_foreign_or_damaged_checkpoint_is_refused_and_left(tmp_path, checkpoint_every_epoch):
    with pytest.raises(KeyboardInterrupt):
        TinyLearner().fit(DATA, fold(tmp_path), stop_after(5))
    checkpoint = tmp_path / "checkpoint.safetensors"
    saved = checkpoint.read_bytes()

    with pytest.raises(InputError, match="differs in learning_rate, split"):
        TinyLearner(learning_rate=0.01).fit(DATA, fold(tmp_path, train=range(20)), quiet)
    assert checkpoint.read_bytes() == saved
    checkpoint.write_bytes(saved[:-100])
    with pytest.raises(InputError, match="is damaged"):
        TinyLearner().fit(DATA, fold(tmp_path), quiet)


def test_a_warm_start_takes_each_branch_from_its_own_training(tmp_path):
    settings, cpu = replace(SMALL, epochs=1, warmup=0.0, keep="last"), torch.device("cpu")
    job = replace(fold(tmp_path, train=range(6), validation=[]), seed=5)
    learner = NetworkLearner("res50-late", replace(settings, warm_start=True, learning_rate=1e-12), cpu)
    with pytest.raises(KeyboardInterrupt):
        learner.fit(DATA, job, stop_after(0, "train"))
    alone, steps = load_file(tmp_path / "mf/model.safetensors"), []

    history = learner.fit(DATA, job, steps.append)

    fused = load_file(tmp_path / "model.safetensors")
    for part in ("backbones.{}.stages.3.1.conv2.weight", "head.classifiers.{}.weight"):
        torch.testing.assert_close(fused[f"model.{part.format(1)}"], alone[f"model.{part.format(0)}"])
    assert [point["stage"] for point in history] == ["cxr alone", "mf alone", "train"]
    assert [step.stage for step in steps] == ["train"]
    assert os.listdir(tmp_path) == ["model.safetensors"]
    with pytest.raises(InputError, match="mid and late fusion"):
        NetworkLearner("res50-pa-vit", replace(settings, warm_start=True), cpu)


def test_a_loss_that_is_not_finite_is_an_error_and_leaves_no_model(tmp_path):
    class Overflowing(TinyLearner):
        def start(self, model):
            torch.nn.init.constant_(model.head.classifiers[0].weight, 3e38)

    with pytest.raises(CxrError, match=r"finite number in epoch 1.*learning_rate"):
        Overflowing().fit(DATA, fold(tmp_path), quiet)
    assert not (tmp_path / "model.safetensors").exists()


def test_lack_of_memory_says_what_to_lower(tmp_path):
    class Greedy(TinyLearner):
        def start(self, model):
            torch.empty(2**60, dtype=torch.uint8)

    with pytest.raises(CxrError, match=r"out of memory on cpu\. Lower batch_size \(8\)"):
        Greedy().fit(DATA, fold(tmp_path), quiet)


@pytest.mark.parametrize(
    "changes", [{"epochs": 0}, {"batch_size": 1}, {"learning_rate": np.nan}, {"loss": "mse"}]
)
def test_bad_settings_are_named(changes):
    with pytest.raises(InputError, match=f"{next(iter(changes))} must be"):
        NetworkSettings(**changes)


def test_two_processes_share_their_gradients_and_resume_exactly(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
    ]
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))

    subprocess.run(
        [*torchrun, f"--master-port={port}", "-m", "tests.train.networks.tiny", tmp_path],
        env=os.environ | {"GLOO_SOCKET_IFNAME": loopback, "OMP_NUM_THREADS": "1"},
        cwd=Path(__file__).parents[3],
        check=True,
        timeout=600,
    )

    (first, losses), (second, others) = (torch.load(tmp_path / f"rank{rank}.pt") for rank in (0, 1))
    assert torch.equal(first, second)
    assert losses == others
    assert same_weights(tmp_path / "whole", tmp_path / "broken")
    scores = TinyLearner().load(tmp_path / "whole")(DATA.inputs, TEST)
    assert roc_auc_score(np.eye(3)[DATA.labels[TEST]], scores) > 0.95
