"""A function's two calls as CUDA graphs, so that an iteration is a few launches and not a few hundred."""

import torch
from torch import Tensor

from cxrprep.train.dssae.scg import Smooth
from cxrprep.train.graphs import record


def replayed(function: Smooth, weights: Tensor) -> Smooth:
    """Return ``function`` as graphs on a GPU, and otherwise as it is."""
    return _Graphs(function, weights) if weights.is_cuda else function


class _Graphs:
    """Stands in for ``function``, which must never wait for the device. Each result overwrites the last."""

    def __init__(self, function: Smooth, weights: Tensor) -> None:
        self._function = function  # It owns the activations that one graph writes and the other reads.
        self._weights, self._direction = point, direction = weights.clone(), torch.zeros_like(weights)
        self._evaluate, self._curvature = record(
            lambda: function.evaluate(point), lambda: function.curvature(direction)
        )

    def evaluate(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        self._weights.copy_(weights)
        return self._evaluate()

    def curvature(self, direction: Tensor) -> Tensor:
        self._direction.copy_(direction)
        return self._curvature()
