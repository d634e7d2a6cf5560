"""A function's two calls as CUDA graphs, so that an iteration is a few launches and not a few hundred."""

import torch
from torch import Tensor

from cxrprep.train.dssae.scg import SmoothFunction
from cxrprep.train.fitting.graphs import capture_graphs


class GraphedFunction(SmoothFunction):
    """Stands in for ``function``, which must never wait for the device. Each result overwrites the last."""

    def __init__(self, function: SmoothFunction, weights: Tensor) -> None:
        self._function = function  # It owns the activations that one graph writes and the other reads.
        self._weights, self._direction = point, direction = weights.clone(), torch.zeros_like(weights)
        self._evaluate, self._curvature = capture_graphs(
            weights.device, lambda: function.evaluate(point), lambda: function.curvature(direction)
        )

    def evaluate(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Return the loss and its gradient."""
        self._weights.copy_(weights)
        return self._evaluate()

    def curvature(self, direction: Tensor) -> Tensor:
        """Return the second derivative along ``direction``, at the point evaluated last."""
        self._direction.copy_(direction)
        return self._curvature()
