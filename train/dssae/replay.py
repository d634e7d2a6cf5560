"""A function's two calls as CUDA graphs, so that an iteration is a few launches and not a few hundred."""

import warnings

import torch
from torch import Tensor

from cxrprep.train.dssae.scg import Smooth


def replayed(function: Smooth, weights: Tensor) -> Smooth:
    """Return ``function`` as graphs on a GPU that can record them, and otherwise as it is."""
    if not weights.is_cuda:
        return function
    try:
        return _Graphs(function, weights)
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        warnings.warn(f"Training without CUDA graphs, which is slower ({error}).", stacklevel=2)
        return function


class _Graphs:
    """Stands in for ``function``, which must never wait for the device. Each result overwrites the last."""

    def __init__(self, function: Smooth, weights: Tensor) -> None:
        self._function = function  # It owns the activations that one graph writes and the other reads.
        self._weights, self._direction = weights.clone(), torch.zeros_like(weights)
        self._evaluation, self._bending = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):  # A rehearsal, in which kernels are compiled and chosen.
            function.evaluate(self._weights)
            function.curvature(self._direction)
        with torch.cuda.graph(self._evaluation, stream=stream):
            self._loss_and_gradient = function.evaluate(self._weights)
        with torch.cuda.graph(self._bending, pool=self._evaluation.pool(), stream=stream):
            self._curvature = function.curvature(self._direction)

    def evaluate(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        self._weights.copy_(weights)
        self._evaluation.replay()
        return self._loss_and_gradient

    def curvature(self, direction: Tensor) -> Tensor:
        self._direction.copy_(direction)
        self._bending.replay()
        return self._curvature
