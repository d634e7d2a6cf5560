"""Moller's scaled conjugate gradient (1993), with the constants of MATLAB's ``trainscg``."""

import math
from collections.abc import Iterator
from typing import Protocol

import torch
from torch import Tensor

FIRST_DAMPING = 5e-7
"""Moller's first lambda."""
SMALLEST_GRADIENT = 1e-6
"""A gradient of smaller norm ends the search."""
PATIENCE = 20
"""Iterations in a row without a lower loss. Each shortens the step, so only rounding is left."""


class SmoothFunction(Protocol):
    """A deterministic function of a flat vector. Results need only last until the method's next call."""

    def evaluate(self, weights: Tensor, /) -> tuple[Tensor, Tensor]:
        """Return the loss and its gradient."""

    def evaluate_along(self, weights: Tensor, distance: float, /) -> tuple[Tensor, Tensor]:
        """Evaluate ``weights`` that lie ``distance`` along the last curvature's direction, which may save work."""
        return self.evaluate(weights)

    def curvature(self, direction: Tensor, /) -> Tensor:
        """Return the second derivative along a unit vector, at the point evaluated last."""


def scaled_conjugate_gradient(function: SmoothFunction, weights: Tensor) -> Iterator[float]:
    """Improve ``weights`` in place, yielding the loss after each iteration until it can fall no further.

    Moller estimates the curvature from two nearby gradients. Asking ``function`` for it gives the same steps
    without subtracting nearly equal numbers, which is what allows half-precision matrix products.
    """
    value, gradient = function.evaluate(weights)
    loss, gradient = float(value), gradient.clone()
    direction = -gradient
    damping, counted_damping = FIRST_DAMPING, 0.0
    moved, iteration, idle = True, 0, 0
    while idle < PATIENCE:
        iteration += 1
        if moved:
            norm = direction.norm()
            scalars = norm, -(direction @ gradient), gradient.norm(), function.curvature(direction / norm)
            length, slope, gradient_norm, curvature = _to_floats(*scalars)
            if not (gradient_norm >= SMALLEST_GRADIENT and slope and math.isfinite(curvature + slope)):
                return
            squared = length**2
            delta = curvature * squared
        delta += (damping - counted_damping) * squared
        if delta <= 0:
            counted_damping = 2 * (damping - delta / squared)
            delta, damping = damping * squared - delta, counted_damping

        trial = weights.add(direction, alpha=slope / delta)
        value, new_gradient = function.evaluate_along(trial, slope / delta * length)
        turning = new_gradient @ (new_gradient - gradient)
        new_loss, turn = _to_floats(value, turning)
        agreement = 2 * delta * (loss - new_loss) / slope**2 if math.isfinite(new_loss + turn) else -1.0
        idle = 0 if agreement > 0 else idle + 1

        moved = agreement >= 0
        if moved:
            loss, counted_damping = new_loss, 0.0
            weights.copy_(trial)
            gradient.copy_(new_gradient)
            direction.mul_(turn / slope if iteration % len(weights) else 0.0).sub_(gradient)
            if agreement >= 0.75:
                damping /= 4
        else:
            counted_damping = damping
        if agreement < 0.25:
            damping += delta * (1 - agreement) / (float(direction @ direction) or math.inf)
        yield loss


def _to_floats(*scalars: Tensor) -> list[float]:
    """Wait for the device once, however many numbers are wanted."""
    return torch.stack([scalar.double() for scalar in scalars]).tolist()
