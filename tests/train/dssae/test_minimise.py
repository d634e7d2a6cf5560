from dataclasses import replace

import pytest
import torch
from torch.nn.utils import parameters_to_vector

from benchmarks.dssae import autograd_loss, minimise_plainly, synthetic_moments, train_fold
from cxrprep.train.dssae import arithmetic
from cxrprep.train.dssae.arithmetic import Arithmetic
from cxrprep.train.dssae.minimise import minimise
from cxrprep.train.dssae.settings import DssaeSettings
from tests.train.dssae.test_objective import make_network


def final_loss(network, **settings):
    losses = list(minimise(network, len(network.inputs), DssaeSettings(**settings), torch.Generator()))
    assert losses[-1] == pytest.approx(
        float(autograd_loss(network, parameters_to_vector(network.parameters()))), rel=1e-3
    )
    return losses[-1]


@pytest.mark.parametrize("overflowing", [False, True])
def test_half_precision_ends_where_float32_does_even_if_it_overflows(overflowing, monkeypatch):
    monkeypatch.setattr(Arithmetic, "for_job", lambda *job: Arithmetic(half=True))

    def network():
        made = make_network("autoencoder", torch.float32)
        if overflowing:
            made.layers[0].weight[:, 0] = 0
            made = replace(
                made, inputs=made.inputs.index_put((torch.tensor(0), torch.tensor(0)), torch.tensor(7e4))
            )
        return made

    assert final_loss(network()) == pytest.approx(final_loss(network(), precision="float32"), rel=1e-3)


def test_adam_on_whole_batches_finds_the_minimum_that_the_conjugate_gradient_does():
    first, second = make_network("softmax"), make_network("softmax")

    assert final_loss(first, optimizer="adam", learning_rate=0.1) == pytest.approx(
        final_loss(second), rel=1e-3
    )


@pytest.mark.parametrize("half", [False, True])
def test_a_gpu_ends_each_stage_where_the_cpu_does(gpu, half, monkeypatch):
    monkeypatch.setattr(arithmetic, "LARGE", 0 if half else 10**9)
    moments, labels = synthetic_moments(40, 2, torch.device("cpu"))

    on_gpu = train_fold(moments.to(gpu), labels.to(gpu), 5, minimise)

    assert on_gpu.losses == pytest.approx(train_fold(moments, labels, 5, minimise).losses, rel=0.05)


TOO_SLOW_TO_PRETEND = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a real GPU")


@pytest.mark.parametrize("variants", [1, pytest.param(50, marks=TOO_SLOW_TO_PRETEND)])
def test_a_gpu_follows_float32_autograd(gpu, variants):
    data = [part.to(gpu) for part in synthetic_moments(1152, variants, torch.device("cpu"))]

    ours, plain = (train_fold(*data, 10, minimiser) for minimiser in (minimise, minimise_plainly))

    assert ours.losses[0] == pytest.approx(plain.losses[0], rel=0.1)
