"""A small trained model as a predictor. DSSAE and the baselines share it."""

import math
from collections.abc import Iterator, Mapping

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from cxrprep.train.learner import Indices, Predictor, Rows

BLOCK_BYTES = 2**20


def blocks(array: Rows, rows: Indices) -> Iterator[Tensor]:
    """Read some rows of a feature a little at a time, since what is computed from them is far larger."""
    size = max(1, BLOCK_BYTES // (math.prod(array.shape[1:]) * array.dtype.itemsize))
    for start in range(0, max(len(rows), 1), size):
        yield torch.from_numpy(array[rows[start : start + size]])


class ModulePredictor(Predictor):
    """Runs a module from one cached feature to probabilities, on the CPU."""

    def __init__(self, module: nn.Module, feature: str) -> None:
        self.module, self.feature = module.eval().requires_grad_(False), feature

    def __call__(self, inputs: Mapping[str, Rows], rows: Indices) -> NDArray[np.float32]:
        """Return each class's probability, (rows, classes)."""
        return torch.cat([self.module(block) for block in blocks(inputs[self.feature], rows)]).numpy()
