import json
from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import pytest
import torch
from click.testing import CliRunner
from safetensors.torch import load_file

from cxrprep.cli.train import main
from cxrprep.manifests.columns import FINDINGS
from cxrprep.manifests.errors import CacheError, InputError
from cxrprep.train import build_model
from cxrprep.train.networks.pcam import Equalise
from cxrprep.train.networks.pretrain import pretrain_branches, pretraining_split, pretraining_targets
from cxrprep.train.networks.settings import PretrainSettings
from tests.caches import write_dataset
from tests.train.networks.tiny import examples, quiet, stop_after

SMALL = PretrainSettings(backbone="resnet18", weights="none", epochs=2)
CPU = torch.device("cpu")


def chexpert(cache, features=("cxr", "mf"), **columns):
    table = {name: ["1", "0", "-1", ""] * 3 for name in FINDINGS} | {
        "split": ["train"] * 8 + ["validation"] * 4
    }
    inputs = examples(12).inputs
    return write_dataset(cache, "chexpert", table | columns, {name: inputs[name] for name in features})


def test_equalising_and_blurring_are_opencvs():
    image = (np.random.default_rng(0).beta(2, 5, (40, 40)) * 255).astype(np.uint8)
    ours = Equalise()(torch.from_numpy(image)[None, None] / 255)[0, 0] * 255
    np.testing.assert_allclose(ours, cv2.GaussianBlur(cv2.equalizeHist(image), (3, 3), 0), atol=1)


def test_findings_beyond_chexperts_are_learnt_too(tmp_path):
    assert pretraining_targets(chexpert(tmp_path, hernia=["1", "0"] * 6))[0] == (*FINDINGS, "hernia")


def test_uncertain_is_positive_for_edema_and_atelectasis_alone(tmp_path):
    positive, negative, uncertain, blank = torch.tensor(pretraining_targets(chexpert(tmp_path))[1][:4])
    assert positive.all()
    assert not negative.any()
    assert not blank.any()
    assert [FINDINGS[i] for i in uncertain.nonzero()] == ["edema", "atelectasis"]


@pytest.mark.parametrize("marks", [["train"] * 200, ["train"] * 191 + ["validation"] * 4 + ["test"] * 5])
def test_no_patient_is_on_both_sides_and_test_patients_are_left_out(marks):
    patients, marks = np.arange(200) // 2, np.array(marks)
    manifest = pd.DataFrame({"patient_id": patients.astype(str), "source": "chexpert", "split": marks})

    train, validation = (set(patients[rows]) for rows in pretraining_split(manifest, 0))

    assert len(validation) == 2
    assert not train & validation
    assert train | validation == set(patients) - set(patients[marks == "test"])


def test_the_command_leaves_weights_that_start_each_branch(tmp_path):
    chexpert(tmp_path / "cache")
    options = ["--backbone=resnet18", "--weights=none", "--epochs=1", "--device=cpu", "--json"]

    result = CliRunner().invoke(
        main, ["pretrain", f"--cache={tmp_path}/cache", f"--out={tmp_path}/w", *options]
    )

    cxr, mf = (entry["path"] for entry in json.loads(result.stdout))
    model = build_model("res50-late", weights=cxr, mf_weights=mf, backbone="resnet18")
    stems = [backbone.torchvision_state()["conv1.weight"] for backbone in model.backbones]
    assert all(
        torch.equal(stem, load_file(path)["conv1.weight"])
        for stem, path in zip(stems, (cxr, mf), strict=True)
    )
    assert not torch.equal(*stems)


def test_pretraining_resumes_exactly_and_never_overwrites(tmp_path, checkpoint_every_epoch):
    data, steps = chexpert(tmp_path / "cache"), []
    (whole,) = pretrain_branches(data, ["cxr"], tmp_path / "a", SMALL, CPU, quiet)
    with pytest.raises(KeyboardInterrupt):
        pretrain_branches(data, ["cxr"], tmp_path / "b", SMALL, CPU, stop_after(1))

    for _ in range(2):
        (resumed,) = pretrain_branches(data, ["cxr"], tmp_path / "b", SMALL, CPU, steps.append)

    assert {step.done for step in steps} == {2}
    torch.testing.assert_close(load_file(resumed.path), load_file(whole.path), rtol=0, atol=0)
    with pytest.raises(InputError, match="differs in epochs"):
        pretrain_branches(data, ["cxr"], tmp_path / "b", replace(SMALL, epochs=3), CPU, quiet)


def test_unusable_data_is_refused_before_any_training(tmp_path):
    def attempt(data):
        pretrain_branches(data, ["cxr", "mf"], tmp_path / "out", SMALL, CPU, stop_after(0))

    with pytest.raises(InputError, match="--source chexpert"):
        attempt(write_dataset(tmp_path / "a", "plain", {}, examples(4).inputs))
    with pytest.raises(InputError, match=r"edema .* holds 'severe'"):
        attempt(chexpert(tmp_path / "b", edema=["severe"] * 12))
    with pytest.raises(CacheError, match="mf"):
        attempt(chexpert(tmp_path / "c", features=["cxr"]))


def test_pretraining_replays_a_graph_on_a_gpu(gpu, tmp_path):
    data, losses = chexpert(tmp_path / "cache"), {}
    for path in ("never", "graph"):
        steps, settings = [], replace(SMALL, precision="float32", compile=path)
        pretrain_branches(data, ["cxr"], tmp_path / path, settings, gpu, steps.append)
        losses[path] = [step.loss for step in steps]

    assert losses["graph"] == pytest.approx(losses["never"], rel=0.05)
