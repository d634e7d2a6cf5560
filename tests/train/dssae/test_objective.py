from itertools import pairwise

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.nn.utils import parameters_to_vector
from torch.testing import assert_close

from benchmarks.dssae import autograd_loss
from cxrprep.train.dssae.arithmetic import Arithmetic
from cxrprep.train.dssae.objective import Network, Objective

KINDS = ["autoencoder", "softmax", "stack"]


def make_network(kind, dtype=torch.float64, rows=50):
    torch.manual_seed(0)
    sizes = {"autoencoder": (11, 6, 11), "softmax": (11, 3), "stack": (11, 9, 5, 4, 3)}[kind]
    layers = [nn.Linear(a, b, dtype=dtype).requires_grad_(False) for a, b in pairwise(sizes)]
    inputs = torch.rand(rows, 11, dtype=dtype)
    if kind == "autoencoder":
        return Network(
            layers=layers, inputs=inputs, targets=inputs, reconstructs=True, decay=0.01, sparsity=1.1
        )
    ranges = [(torch.rand(n, dtype=dtype) / 3, torch.rand(n, dtype=dtype) + 0.2) for n in sizes[1:-2]]
    return Network(
        layers=layers,
        ranges=ranges,
        inputs=inputs,
        targets=torch.eye(3, dtype=dtype)[torch.arange(rows) % 3],
        decay=0.002,
    )


def point_and_direction(network):
    weights = parameters_to_vector(network.parameters())
    direction = torch.randn_like(weights)
    return weights, direction / direction.norm()


def measure(network, arithmetic, weights, direction):
    objective = Objective(network, arithmetic)
    return *objective.evaluate(weights), objective.curvature(direction)


@pytest.mark.parametrize("kind", KINDS)
def test_the_gradient_matches_central_differences_in_every_coordinate(kind):
    network = make_network(kind)
    weights, _ = point_and_direction(network)
    objective = Objective(network, Arithmetic())

    steps = 1e-6 * torch.eye(len(weights), dtype=torch.float64)
    differences = [objective.evaluate(weights + s)[0] - objective.evaluate(weights - s)[0] for s in steps]

    assert_close(objective.evaluate(weights)[1], torch.stack(differences) / 2e-6, atol=1e-8, rtol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_loss_gradient_and_curvature_match_autograd_on_the_formula(kind):
    network = make_network(kind)
    weights, direction = point_and_direction(network)

    loss, gradient, curvature = measure(network, Arithmetic(), weights, direction)

    expected = autograd_loss(network, weights.requires_grad_())
    (slope,) = torch.autograd.grad(expected, weights, create_graph=True)
    (bend,) = torch.autograd.grad(slope @ direction, weights)
    assert_close((loss, gradient, curvature), (expected, slope, bend @ direction), atol=1e-12, rtol=1e-10)


def test_a_zero_autoencoder_has_the_loss_worked_out_by_hand():
    ones = torch.ones(7, 4)
    network = Network(
        layers=[nn.Linear(4, 3), nn.Linear(3, 4)],
        inputs=ones,
        targets=ones,
        reconstructs=True,
        decay=0.1,
        sparsity=1.1,
    )

    loss, _ = Objective(network, Arithmetic()).evaluate(torch.zeros(31))

    # Every unit gives 1/2: four features of squared error, and KL(0.05 || 0.5) = 0.494632 for three units.
    assert float(loss) == pytest.approx(4 * 0.25 + 1.1 * 3 * 0.494632, rel=1e-6)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("kept_bytes", [0, 5000, 2**30])
def test_chunks_give_what_the_whole_batch_gives(kind, kept_bytes):
    network = make_network(kind)
    point = point_and_direction(network)

    chunked = measure(network, Arithmetic(chunk=7, kept_bytes=kept_bytes), *point)

    assert_close(chunked, measure(network, Arithmetic(), *point), atol=1e-13, rtol=1e-12)


def test_kept_activations_stay_within_their_limit_however_many_rows_there_are():
    network = make_network("stack", rows=5000)
    objective = Objective(network, Arithmetic(chunk=100, kept_bytes=200_000))

    objective.evaluate(point_and_direction(network)[0])

    kept = [t for state in objective.kept.values() for t in (*state.codes[1:], state.sums, *state.errors)]
    assert 100_000 < sum(tensor.nbytes for tensor in kept) <= 200_000


@pytest.mark.parametrize("kind", KINDS)
def test_padded_half_precision_is_right_to_its_rounding(kind):
    network = make_network(kind, torch.float32)
    point = point_and_direction(network)

    half, full = (measure(network, Arithmetic(half=half), *point) for half in (True, False))

    for rounded, exact in zip(half, full, strict=True):
        assert (rounded - exact).norm() < 3e-3 * exact.norm()


@pytest.mark.parametrize("kind", KINDS)
def test_no_value_is_read_back_and_nothing_is_made_on_another_device(kind):
    """CUDA graphs need both. Tensors on the meta device have no values, and do not mix with the CPU's."""
    with torch.device("meta"):
        network = make_network(kind, torch.float32)

    results = measure(network, Arithmetic(half=True, chunk=20), *point_and_direction(network))

    assert [result.device.type for result in results] == ["meta"] * 3


def test_a_mini_batch_has_the_loss_of_its_own_rows():
    network, rows = make_network("softmax"), torch.tensor([4, 9, 20])

    loss, _ = Objective(network, Arithmetic()).evaluate(point_and_direction(network)[0], rows)

    (layer,) = network.layers
    assert_close(
        loss, cross_entropy(layer(network.inputs[rows]), rows % 3) + 0.001 * layer.weight.square().sum()
    )


def test_a_unit_that_never_fires_leaves_everything_finite():
    network = make_network("autoencoder", torch.float32)
    network.layers[0].bias[0] = -200.0

    assert all(x.isfinite().all() for x in measure(network, Arithmetic(), *point_and_direction(network)))
