"""Faults are injected into each fast path. Training must notice, say so, and end with the weights of a slower one."""

import contextlib
import functools
import itertools
import random
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch import nn

from cxrprep.manifests.errors import CxrError
from cxrprep.train.fitting import graphs, hardware
from cxrprep.train.fitting.compiler import REGION_PARAMETERS
from cxrprep.train.fitting.fast_paths import StepDownWarning
from cxrprep.train.networks import images, trainer
from cxrprep.train.networks.network import Network
from cxrprep.train.networks.own import OwnLearner, OwnSettings
from tests.train.networks.tiny import TinyLearner, examples, fold, quiet, stop_after

DATA = examples(side=16)
FULL_SPEED = "float32, CUDA graph, second stream"


@pytest.fixture(autouse=True)
def _no_collections(monkeypatch):
    monkeypatch.setattr(hardware, "gc", SimpleNamespace(collect=lambda: 0))  # Each takes as long as a test.


def fit(learner, folder, progress=quiet):
    """Return the last point of the history, and the weights."""
    history = learner.fit(DATA, fold(folder, train=range(16), validation=[]), progress)
    return history[-1], load_file(folder / "model.safetensors")


def tiny(device="cuda", **changes):
    return TinyLearner(device, **{"epochs": 2, "keep": "last"} | changes)


def assert_same(found, expected):
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-4)


def steps_down(learner, folder, message):
    with pytest.warns(StepDownWarning, match=message) as told:
        point, weights = fit(learner, folder)
    assert [each.category for each in told].count(StepDownWarning) == 1
    assert point["given_up"].partition(": ")[2] in str(told.pop(StepDownWarning).message)
    assert [path.name for path in folder.iterdir()] == ["model.safetensors"]
    return point["path"], weights


@pytest.fixture
def plain(gpu, tmp_path):
    return fit(tiny(compile="never"), tmp_path / "plain")[1]


def spoil_replays(monkeypatch, dead):
    """Make each replay do nothing for which ``dead`` holds of its number."""
    replay, numbers = torch.cuda.CUDAGraph.replay, itertools.count()
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: dead(next(numbers)) or replay(graph))


def test_sound_paths_pass_and_their_trials_leave_no_trace(plain, tmp_path):
    point, weights = fit(tiny(), tmp_path)

    assert point["path"] == FULL_SPEED
    assert "given_up" not in point
    assert_same(weights, plain)


@pytest.mark.parametrize(
    ("dead", "message", "path"),
    [
        (lambda n: True, "no CUDA graph: .* differs from that of a plain step", "float32"),
        (lambda n: n == 5, "no second stream: .* differs", "float32, CUDA graph"),
        (lambda n: n == 8, "no CUDA graph: 1 of its replays did nothing", "float32"),
    ],
    ids=["always", "in one trial of two streams", "in the second epoch"],
)
def test_replays_that_do_nothing(plain, tmp_path, monkeypatch, checkpoint_every_epoch, dead, message, path):
    spoil_replays(monkeypatch, dead)

    taken, weights = steps_down(tiny(), tmp_path / "run", message)

    assert taken == path
    assert_same(weights, plain)


def test_a_rate_that_is_frozen_into_the_graph(plain, tmp_path, monkeypatch):
    step = torch.optim.SGD.step

    def frozen(optimizer):
        (group,) = optimizer.param_groups
        rate, capturing = group["lr"], torch.cuda.is_current_stream_capturing()
        group["lr"] = torch.zeros_like(rate) if capturing else rate
        step(optimizer)
        group["lr"] = rate

    monkeypatch.setattr(torch.optim.SGD, "step", frozen)

    assert_same(steps_down(tiny(), tmp_path / "run", "the update differs .* by 100%")[1], plain)


def fail_in_capture(monkeypatch, error):
    forward = nn.Dropout.forward

    def failing(module, x):
        if torch.cuda.is_current_stream_capturing():
            raise error
        return forward(module, x)

    monkeypatch.setattr(nn.Dropout, "forward", failing)


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (torch.OutOfMemoryError("CUDA out of memory"), "ran out of memory"),
        (RuntimeError("not capturable\nand much more"), "RuntimeError: not capturable.$"),
    ],
)
def test_a_capture_that_fails_is_not_tried_again(plain, tmp_path, monkeypatch, error, message):
    fail_in_capture(monkeypatch, error)
    learner = tiny()
    first = replace(fold(tmp_path / "first", seed=1, validation=[]), remaining=2)

    with pytest.warns(StepDownWarning, match=message):
        learner.fit(DATA, first, quiet)
    point, weights = fit(learner, tmp_path / "second")

    assert point["path"] == "float32"
    assert_same(weights, plain)


def test_a_torch_that_cannot_recover_from_a_failed_capture_makes_none(plain, tmp_path, monkeypatch):
    monkeypatch.setattr(graphs, "FIRST_SAFE_TORCH", "10.0")

    assert_same(steps_down(tiny(), tmp_path / "run", "needs torch 10.0 or later")[1], plain)


def test_after_a_path_has_killed_the_gpu_the_same_command_does_without_it(plain, tmp_path, monkeypatch):
    def broken(*_):
        raise RuntimeError("CUDA error: an illegal memory access was encountered")

    with monkeypatch.context() as patch:
        patch.setattr(
            torch.cuda.CUDAGraph,
            "replay",
            lambda _: patch.setattr(torch.cuda, "synchronize", broken) or broken(),
        )
        with pytest.raises(CxrError, match=r"stopped working .* CUDA graph .* same command again"):
            fit(tiny(), tmp_path / "run")

    assert_same(steps_down(tiny(), tmp_path / "run", "no CUDA graph: the last try ended the job")[1], plain)


def test_stopping_a_trial_by_hand_is_not_held_against_the_path(gpu, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        fail_in_capture(patch, KeyboardInterrupt())
        with pytest.raises(KeyboardInterrupt):
            fit(tiny(), tmp_path)

    assert fit(tiny(), tmp_path)[0]["path"] == FULL_SPEED


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
@pytest.mark.parametrize("fault", ["wrong", "missing"])
def test_a_16_bit_kernel_that_is_wrong_or_missing(plain, tmp_path, monkeypatch, precision, fault):
    forward = nn.Linear.forward

    def faulty(layer, x):
        if (result := forward(layer, x)).dtype == torch.float32:
            return result
        if fault == "missing":
            raise NotImplementedError(f"no kernel for {precision}")
        return result + 2

    monkeypatch.setattr(nn.Linear, "forward", faulty)

    path, weights = steps_down(
        tiny(precision=precision, compile="never"), tmp_path / "run", f"no {precision}"
    )

    assert path == "float32"
    assert_same(weights, plain)


def test_float16s_loss_scale_is_reset_for_each_fold_and_resumed(
    tmp_path, checkpoint_every_epoch, monkeypatch
):
    monkeypatch.setattr(torch.amp, "GradScaler", functools.partial(torch.amp.GradScaler, init_scale=2.0**19))
    make = functools.partial(tiny, "cpu", precision="float16", epochs=4)
    whole, learner = fit(make(), tmp_path / "whole")[1], make()
    learner.fit(DATA, replace(fold(tmp_path / "first", seed=1, validation=[]), remaining=2), quiet)
    with pytest.raises(KeyboardInterrupt):
        fit(learner, tmp_path / "second", stop_after(5))

    torch.testing.assert_close(fit(make(), tmp_path / "second")[1], whole, rtol=0, atol=0)


class Perceptron(nn.Module):
    """A user's network with dropout and no batch normalisation."""

    def __init__(self, num_classes, noise=lambda: 1):
        super().__init__()
        self.first, self.last, self.noise = nn.Linear(16, 8), nn.Linear(8, num_classes), noise

    def forward(self, images):
        hidden = self.first(images.mean(dim=(1, 2)) * self.noise()).tanh()
        return self.last(nn.functional.dropout(hidden, 0.5, self.training))


def own(device, make=Perceptron, **changes):
    settings = {"epochs": 2, "batch_size": 8, "learning_rate": 0.1, "keep": "last", "precision": "float32"}
    return OwnLearner("own", OwnSettings(**settings | changes), torch.device(device), make)


def test_a_users_network_without_batch_normalisation_is_checked_too(gpu, tmp_path, monkeypatch):
    expected = fit(own("cuda"), tmp_path / "plain")[1]
    point, weights = fit(own("cuda", compile="graph"), tmp_path / "graph")
    spoil_replays(monkeypatch, lambda n: n > 3)

    _, recovered = steps_down(own("cuda", compile="graph"), tmp_path / "dead", "replays did nothing")

    assert point["path"] == "float32, CUDA graph"
    assert_same(weights, expected)
    assert_same(recovered, expected)


def test_a_users_network_that_draws_in_python_gets_no_graph(gpu, tmp_path):
    rng = random.Random(0)
    make = functools.partial(Perceptron, noise=lambda: rng.uniform(0, 20))

    assert (
        steps_down(own("cuda", lambda n: make(n), compile="graph"), tmp_path, "outside PyTorch")[0]
        == "float32"
    )


class _WrongGradient(torch.autograd.Function):
    @staticmethod
    def forward(context, x, fault):
        context.fault = fault
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        if context.fault == "backward fails":
            raise RuntimeError("the backward pass failed to compile")
        return gradient * (1.25 if context.fault == "wrong gradient" else 1), None


def compile_with(monkeypatch, fault):
    """Have torch.compile trace as usual, and then run what it traced with a fault."""

    def backend(graph, inputs):
        if fault == "forward fails":
            raise RuntimeError("no compiler")

        def run(*args):
            if fault == "launch fails":
                raise RuntimeError("no kernel image")
            return [_WrongGradient.apply(x, fault) for x in graph(*args)]

        return run

    compile = torch.compile
    monkeypatch.setattr(torch, "compile", lambda model, **_: compile(model, backend=backend, dynamic=False))


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("wrong gradient", r"the gradient of first\.weight in the network differs .* by 25%"),
        ("forward fails", "no compiler"),
        ("backward fails", "failed to compile"),
        ("launch fails", "no kernel image"),
    ],
)
def test_compiled_code_that_fails_or_is_wrong(tmp_path, monkeypatch, precision, fault, message):
    expected = fit(own("cpu", precision=precision), tmp_path / "plain")[1]
    compile_with(monkeypatch, fault)

    path, weights = steps_down(own("cpu", precision=precision, compile="always"), tmp_path / "run", message)

    torch.compiler.reset()
    assert path == precision
    torch.testing.assert_close(weights, expected, rtol=0, atol=0)


def test_a_model_that_is_really_compiled_passes_and_trains_as_it_does_uncompiled(tmp_path):
    device, stages, makers = "cuda" if torch.cuda.is_available() else "cpu", set(), set()

    class Watched(nn.Module):
        def __init__(self, num_classes):
            super().__init__()
            self.region = Perceptron(num_classes)
            self.padding = nn.ParameterList(torch.zeros(1) for _ in range(REGION_PARAMETERS))

        def forward(self, images):
            logits = self.region(images)
            makers.add(logits.grad_fn and logits.grad_fn.name())
            return logits

    expected = fit(own(device, Watched), tmp_path / "plain")[1]

    point, weights = fit(
        own(device, Watched, compile="always"), tmp_path / "run", lambda s: stages.add(s.stage)
    )

    assert point["path"].startswith("float32, torch.compile")
    assert any(stage.startswith("compiling") for stage in stages)
    assert "CompiledFunctionBackward" in makers
    assert_same(weights, expected)


@contextlib.contextmanager
def room_for(monkeypatch, count):
    """Let the network evaluate at most ``count`` images at once."""
    forward = Network.forward

    def limited(network, cached, draws=None):
        if not network.training and draws is None and len(cached[0]) > count:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return forward(network, cached, draws)

    with monkeypatch.context() as patch:
        patch.setattr(Network, "forward", limited)
        yield


def test_validation_and_prediction_halve_their_batch_until_it_fits(gpu, tmp_path, monkeypatch):
    learner, rows = TinyLearner("cuda", epochs=1, compile="never"), np.arange(48)
    roomy = learner.fit(DATA, fold(tmp_path / "roomy"), quiet)
    expected = learner.load(tmp_path / "roomy")(DATA.inputs, rows)

    with room_for(monkeypatch, 5):
        history = learner.fit(DATA, fold(tmp_path / "tight"), quiet)
        scores = learner.load(tmp_path / "tight")(DATA.inputs, rows)
    with room_for(monkeypatch, 0), pytest.raises(CxrError, match="Ran out of memory on cuda"):
        learner.load(tmp_path / "tight")(DATA.inputs, rows)

    assert history[0]["validation_loss"] == pytest.approx(roomy[0]["validation_loss"], rel=1e-3)
    assert_same(scores, expected)


def test_held_images_make_way_for_a_step_that_needs_their_memory(plain, tmp_path, monkeypatch):
    step, numbers = trainer.Trainer.__call__, itertools.count()

    def greedy(self, *batch):
        if next(numbers) in too_large:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return step(self, *batch)

    monkeypatch.setattr(trainer.Trainer, "__call__", greedy)
    too_large = [3]
    path, weights = steps_down(tiny(compile="never"), tmp_path / "run", "no images held on the GPU")
    too_large = range(10**6)
    with pytest.warns(StepDownWarning), pytest.raises(CxrError, match="Lower batch_size"):
        fit(tiny(compile="never"), tmp_path / "hopeless")

    assert path == "float32, streamed images"
    assert_same(weights, plain)


def test_a_fold_that_was_trained_but_not_scored_is_not_trained_again(tmp_path):
    first, steps = fit(tiny("cpu"), tmp_path)[0], []

    assert fit(tiny("cpu"), tmp_path, steps.append)[0] == first
    assert not steps
    assert fit(tiny("cpu", epochs=1), tmp_path)[0]["step"] == 1


def test_images_are_held_once_the_graph_has_its_memory_and_streamed_if_none_is_left(
    plain, tmp_path, monkeypatch
):
    capture, captured = trainer.capture_graphs, []
    monkeypatch.setattr(trainer, "capture_graphs", lambda *a, **k: captured.append(1) or capture(*a, **k))
    monkeypatch.setattr(images, "image_budget", lambda device: 0 if captured else 2**30)

    point, weights = fit(tiny(), tmp_path)

    assert point["path"] == f"{FULL_SPEED}, streamed images"
    assert_same(weights, plain)
