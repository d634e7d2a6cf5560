from itertools import pairwise

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.nn.utils import parameters_to_vector
from torch.testing import assert_close

from benchmarks.dssae import autograd_loss
from cxrprep.train.dssae.objective import Objective, StageSpec
from cxrprep.train.dssae.precision import PrecisionPolicy

KINDS = ["autoencoder", "softmax", "stack"]


def make_spec(kind, dtype=torch.float64, rows=50):
    torch.manual_seed(0)
    sizes = {"autoencoder": (11, 6, 11), "softmax": (11, 3), "stack": (11, 9, 5, 4, 3)}[kind]
    layers = [nn.Linear(a, b, dtype=dtype).requires_grad_(False) for a, b in pairwise(sizes)]
    inputs = torch.rand(rows, 11, dtype=dtype)
    if kind == "autoencoder":
        return StageSpec(
            layers=layers, inputs=inputs, targets=inputs, reconstructs=True, decay=0.01, sparsity=1.1
        )
    ranges = [(torch.rand(n, dtype=dtype) / 3, torch.rand(n, dtype=dtype) + 0.2) for n in sizes[1:-2]]
    return StageSpec(
        layers=layers,
        ranges=ranges,
        inputs=inputs,
        targets=torch.eye(3, dtype=dtype)[torch.arange(rows) % 3],
        decay=0.002,
    )


def point_and_direction(spec):
    weights = parameters_to_vector(spec.parameters())
    direction = torch.randn_like(weights)
    return weights, direction / direction.norm()


def measure(spec, policy, weights, direction):
    objective = Objective(spec, policy)
    return *objective.evaluate(weights), objective.curvature(direction)


@pytest.mark.parametrize("kind", KINDS)
def test_the_gradient_matches_central_differences_in_every_coordinate(kind):
    spec = make_spec(kind)
    weights, _ = point_and_direction(spec)
    objective = Objective(spec, PrecisionPolicy())

    steps = 1e-6 * torch.eye(len(weights), dtype=torch.float64)
    differences = [objective.evaluate(weights + s)[0] - objective.evaluate(weights - s)[0] for s in steps]

    assert_close(objective.evaluate(weights)[1], torch.stack(differences) / 2e-6, atol=1e-8, rtol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_loss_gradient_and_curvature_match_autograd_on_the_formula(kind):
    spec = make_spec(kind)
    weights, direction = point_and_direction(spec)

    loss, gradient, curvature = measure(spec, PrecisionPolicy(), weights, direction)

    expected = autograd_loss(spec, weights.requires_grad_())
    (slope,) = torch.autograd.grad(expected, weights, create_graph=True)
    (second_derivative,) = torch.autograd.grad(slope @ direction, weights)
    assert_close(
        (loss, gradient, curvature), (expected, slope, second_derivative @ direction), atol=1e-12, rtol=1e-10
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("chunk", [7, 2048])
def test_a_point_along_the_last_direction_is_evaluated_as_any_other(kind, chunk):
    spec = make_spec(kind)
    weights, direction = point_and_direction(spec)
    objective, fresh = (Objective(spec, PrecisionPolicy(chunk=chunk)) for _ in range(2))
    objective.evaluate(weights)
    objective.curvature(direction)

    for distance in (3.0, -0.5):  # As after a step that is refused.
        point = weights + distance * direction
        assert_close(objective.evaluate_along(point, distance), fresh.evaluate(point), atol=1e-13, rtol=1e-12)


def test_a_zero_autoencoder_has_the_loss_worked_out_by_hand():
    ones = torch.ones(7, 4)
    spec = StageSpec(
        layers=[nn.Linear(4, 3), nn.Linear(3, 4)],
        inputs=ones,
        targets=ones,
        reconstructs=True,
        decay=0.1,
        sparsity=1.1,
    )

    loss, _ = Objective(spec, PrecisionPolicy()).evaluate(torch.zeros(31))

    # Every unit gives 1/2: four features of squared error, and KL(0.05 || 0.5) = 0.494632 for three units.
    assert float(loss) == pytest.approx(4 * 0.25 + 1.1 * 3 * 0.494632, rel=1e-6)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("kept_bytes", [0, 5000, 2**30])
def test_chunks_give_what_the_whole_batch_gives(kind, kept_bytes):
    spec = make_spec(kind)
    point = point_and_direction(spec)

    chunked = measure(spec, PrecisionPolicy(chunk=7, kept_bytes=kept_bytes), *point)

    assert_close(chunked, measure(spec, PrecisionPolicy(), *point), atol=1e-13, rtol=1e-12)


def test_kept_activations_stay_within_their_limit_however_many_rows_there_are():
    spec = make_spec("stack", rows=5000)
    objective = Objective(spec, PrecisionPolicy(chunk=100, kept_bytes=200_000))

    objective.evaluate(point_and_direction(spec)[0])

    kept = [t for state in objective.kept.values() for t in (*state.codes[1:], state.sums, *state.errors)]
    assert 100_000 < sum(tensor.nbytes for tensor in kept) <= 200_000


@pytest.mark.parametrize("kind", KINDS)
def test_padded_half_precision_is_right_to_its_rounding(kind):
    spec = make_spec(kind, torch.float32)
    point = point_and_direction(spec)

    half, full = (measure(spec, PrecisionPolicy(half=half), *point) for half in (True, False))

    for rounded, exact in zip(half, full, strict=True):
        assert (rounded - exact).norm() < 3e-3 * exact.norm()


@pytest.mark.parametrize("kind", KINDS)
def test_no_value_is_read_back_and_nothing_is_made_on_another_device(kind):
    """CUDA graphs need both. Tensors on the meta device have no values, and do not mix with the CPU's."""
    with torch.device("meta"):
        spec = make_spec(kind, torch.float32)

    results = measure(spec, PrecisionPolicy(half=True, chunk=20), *point_and_direction(spec))

    assert [result.device.type for result in results] == ["meta"] * 3


def test_a_mini_batch_has_the_loss_of_its_own_rows():
    spec, rows = make_spec("softmax"), torch.tensor([4, 9, 20])

    loss, _ = Objective(spec, PrecisionPolicy()).evaluate(point_and_direction(spec)[0], rows)

    (layer,) = spec.layers
    assert_close(
        loss, cross_entropy(layer(spec.inputs[rows]), rows % 3) + 0.001 * layer.weight.square().sum()
    )


def test_a_unit_that_never_fires_leaves_everything_finite():
    spec = make_spec("autoencoder", torch.float32)
    spec.layers[0].bias[0] = -200.0

    assert all(x.isfinite().all() for x in measure(spec, PrecisionPolicy(), *point_and_direction(spec)))
