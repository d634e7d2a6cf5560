from itertools import islice

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.utils import parameters_to_vector
from torch.testing import assert_close

from benchmarks.dssae import FiniteDifferences
from cxrprep.train.dssae.objective import Objective
from cxrprep.train.dssae.precision import PrecisionPolicy
from cxrprep.train.dssae.scg import SmoothFunction, scaled_conjugate_gradient
from tests.train.dssae.test_objective import KINDS, make_spec


class Differentiated(SmoothFunction):
    def __init__(self, formula):
        self.formula = formula

    def evaluate(self, weights):
        self.weights = weights.clone().requires_grad_()
        loss = self.formula(self.weights)
        (self.gradient,) = torch.autograd.grad(loss, self.weights, create_graph=True)
        return loss.detach(), self.gradient.detach()

    def curvature(self, direction):
        return torch.autograd.grad(self.gradient @ direction, self.weights)[0] @ direction


def rosenbrock(w):
    return 100 * (w[1] - w[0] ** 2) ** 2 + (1 - w[0]) ** 2


def descend(function, weights, iterations):
    return list(islice(scaled_conjugate_gradient(function, weights), iterations))


def test_it_solves_rosenbrocks_function_and_stops():
    weights = torch.tensor([-1.2, 1.0], dtype=torch.float64)

    losses = descend(Differentiated(rosenbrock), weights, 1000)

    assert len(losses) < 150
    assert_close(weights, torch.ones_like(weights), atol=1e-5, rtol=0)


def test_a_quadratic_in_n_unknowns_takes_n_iterations():
    torch.manual_seed(0)
    matrix, answer = torch.randn(12, 6, dtype=torch.float64), torch.randn(6, dtype=torch.float64)
    weights = torch.zeros_like(answer)

    descend(Differentiated(lambda w: (matrix @ (w - answer)).square().sum()), weights, 6)

    assert_close(weights, answer, atol=1e-5, rtol=0)


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.sampled_from(KINDS), st.integers(0, 1000), st.floats(0.1, 30), st.booleans())
def test_the_loss_never_rises_and_is_that_of_the_weights(kind, seed, scale, half):
    spec = make_spec(kind, torch.float32)
    objective = Objective(spec, PrecisionPolicy(half=half))
    count = len(parameters_to_vector(spec.parameters()))
    weights = scale * torch.randn(count, generator=torch.Generator().manual_seed(seed))
    start = float(objective.evaluate(weights)[0])

    losses = [start, *descend(objective, weights, 30)]

    assert losses == sorted(losses, reverse=True)
    assert float(objective.evaluate(weights)[0]) == pytest.approx(losses[-1], rel=1e-5)
    assert losses[-1] < start


@pytest.mark.parametrize("kind", KINDS)
def test_exact_curvature_takes_the_steps_of_mollers_finite_difference(kind):
    spec = make_spec(kind)
    functions = Objective(spec, PrecisionPolicy()), FiniteDifferences(spec)

    exact, moller = (descend(f, parameters_to_vector(spec.parameters()), 8) for f in functions)

    assert exact == pytest.approx(moller, rel=1e-3)


def test_a_step_to_where_the_loss_is_not_a_number_is_refused():
    weights = torch.tensor([30.0], dtype=torch.float64)

    descend(Differentiated(lambda w: (w - w.log()).sum()), weights, 200)

    assert float(weights) == pytest.approx(1, abs=1e-5)
