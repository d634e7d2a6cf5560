import contextlib
from dataclasses import replace
from functools import partial

import pytest
import torch
from torch.nn.utils import parameters_to_vector

from benchmarks.dssae import autograd_loss, minimise_plainly, synthetic_moments, train_fold
from cxrprep.train.dssae import precision
from cxrprep.train.dssae.minimise import minimise
from cxrprep.train.dssae.precision import PrecisionPolicy
from cxrprep.train.dssae.settings import DssaeSettings
from cxrprep.train.fitting.fast_paths import FastPaths, StepDownWarning
from tests.train.dssae.test_objective import make_spec


def final_loss(spec, **settings):
    losses = list(minimise(spec, len(spec.inputs), DssaeSettings(**settings), torch.Generator()))
    assert losses[-1] == pytest.approx(
        float(autograd_loss(spec, parameters_to_vector(spec.parameters()))), rel=1e-3
    )
    return losses[-1]


@pytest.mark.parametrize("overflowing", [False, True])
def test_half_precision_ends_where_float32_does_even_if_it_overflows(overflowing, monkeypatch):
    monkeypatch.setattr(PrecisionPolicy, "for_device", lambda *job: PrecisionPolicy(half=True))

    def spec():
        made = make_spec("autoencoder", torch.float32)
        if overflowing:
            made.layers[0].weight[:, 0] = 0
            made = replace(
                made, inputs=made.inputs.index_put((torch.tensor(0), torch.tensor(0)), torch.tensor(7e4))
            )
        return made

    with pytest.warns(StepDownWarning, match="no float16") if overflowing else contextlib.nullcontext():
        loss = final_loss(spec())

    assert loss == pytest.approx(final_loss(spec(), precision="float32"), rel=1e-3)


def test_adam_on_whole_batches_finds_the_minimum_that_the_conjugate_gradient_does():
    first, second = make_spec("softmax"), make_spec("softmax")

    assert final_loss(first, optimizer="adam", learning_rate=0.1) == pytest.approx(
        final_loss(second), rel=1e-3
    )


@pytest.mark.parametrize("half", [False, True])
def test_a_gpu_ends_each_stage_where_the_cpu_does(gpu, half, monkeypatch):
    monkeypatch.setattr(precision, "HALF_PRECISION_ROWS", 0 if half else 10**9)
    moments, labels = synthetic_moments(40, 2, torch.device("cpu"))

    on_gpu = train_fold(moments.to(gpu), labels.to(gpu), 5, minimise)

    assert on_gpu.losses == pytest.approx(train_fold(moments, labels, 5, minimise).losses, rel=0.05)


TOO_SLOW_TO_PRETEND = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a real GPU")


@pytest.mark.parametrize("variants", [1, pytest.param(50, marks=TOO_SLOW_TO_PRETEND)])
def test_a_gpu_follows_float32_autograd(gpu, variants):
    data = [part.to(gpu) for part in synthetic_moments(1152, variants, torch.device("cpu"))]

    ours, plain = (train_fold(*data, 10, minimiser) for minimiser in (minimise, minimise_plainly))

    assert ours.losses[0] == pytest.approx(plain.losses[0], rel=0.1)


@pytest.mark.parametrize("layer", ["float16", "torch.compile", "CUDA graph"])
def test_a_faulty_fast_path_is_given_up_once_for_all_stages(gpu, layer, monkeypatch):
    moments, labels = synthetic_moments(16, 1, torch.device("cpu"))
    expected = train_fold(moments, labels, 3, minimise).losses
    policy = PrecisionPolicy(half=layer != "CUDA graph", compiled=layer == "torch.compile")
    monkeypatch.setattr(PrecisionPolicy, "for_device", lambda *job: policy)
    outer = PrecisionPolicy.outer
    faults = {
        "float16": (PrecisionPolicy, "outer", lambda self, *pair: outer(self, *pair) * (1 + 0.1 * self.half)),
        "torch.compile": (precision, "_compiled", lambda function: lambda *arrays: 1 / 0),
        "CUDA graph": (torch.cuda.CUDAGraph, "replay", lambda graph: None),
    }
    monkeypatch.setattr(*faults[layer])
    paths = FastPaths(gpu)

    with pytest.warns(StepDownWarning, match=f"no {layer}") as told:
        outcome = train_fold(moments.to(gpu), labels.to(gpu), 3, partial(minimise, paths=paths))

    assert len(told) == 1
    assert (
        paths.record()["path"]
        == {
            "float16": "float32, CUDA graph",
            "torch.compile": "float16, CUDA graph",
            "CUDA graph": "float32",
        }[layer]
    )
    assert outcome.losses[:3] == pytest.approx(expected[:3], rel=0.05)
