"""How a device computes: precision, padding, compilation, and how many rows at a time."""

import functools
import importlib.util
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, TypeVar, cast

import torch
from torch import Tensor
from torch.nn.functional import pad

from cxrprep.train.fitting.compiler import compiling

Kernel = TypeVar("Kernel", bound=Callable[..., object])

HALF_PRECISION_ROWS = 20_000
"""Rows from which a GPU waits for its memory rather than for launches, so that half precision pays."""
COMPILE_ROW_ITERATIONS = 50_000_000
"""Rows times iterations from which compiling costs less than it saves."""
REMAINDER_SCALE = 2**11
"""Float16 keeps 11 bits, so this lifts what it drops of a weight to the size of the weight."""


@dataclass(frozen=True, kw_only=True)
class PrecisionPolicy:
    """Changes speed, memory and rounding, and nothing else."""

    half: bool = False
    """Multiply and store activations in float16. Weights, gradients and all sums keep their own precision."""
    compiled: bool = False
    chunk: int = 2048
    """Rows worked on at once."""
    kept_bytes: int = 2**29
    """Activations up to this size are kept between passes; the rest are computed again."""

    @classmethod
    def for_device(cls, device: torch.device, rows: int, iterations: int) -> Self:
        """Return the quickest choice for full passes over ``rows`` rows."""
        if device.type != "cuda":
            return cls()
        card = torch.cuda.get_device_properties(device)
        tensor_cores = card.major >= 8
        can_compile = tensor_cores and bool(importlib.util.find_spec("triton"))
        return cls(
            half=tensor_cores and rows >= HALF_PRECISION_ROWS,
            compiled=can_compile and rows * iterations >= COMPILE_ROW_ITERATIONS,
            chunk=card.total_memory // 2**17,
            kept_bytes=card.total_memory // 4,
        )

    def vector(self, values: Tensor, fill: float = 0.0) -> Tensor:
        """Pad one value a unit to the width of the matrices."""
        return pad(values, (0, -len(values) % 8), value=fill) if self.half else values

    def rows(self, values: Tensor) -> Tensor:
        """Return a matrix to multiply. Tensor cores want each row to be a multiple of 16 bytes."""
        return pad(values.half(), (0, -values.shape[1] % 8)) if self.half else values

    def matrix(self, weights: Tensor) -> Tensor:
        """Return weights that join two padded layers."""
        outputs, inputs = weights.shape
        return pad(weights.half(), (0, -inputs % 8, 0, -outputs % 8)) if self.half else weights

    def layer(self, weights: Tensor) -> Callable[[Tensor], Tensor]:
        """Return the function ``rows @ weights.T``, in which the weights are not rounded.

        Rounding of activations averages out over the rows, but rounding of weights does not: it makes the
        loss rough enough to stop the optimiser early. So what float16 drops is multiplied in as well.
        """
        high = self.matrix(weights)
        if not self.half:
            return lambda rows: rows @ high.T
        low = self.matrix((weights - weights.half()) * REMAINDER_SCALE)
        return lambda rows: (rows @ low.T).addmm_(rows, high.T, beta=1 / REMAINDER_SCALE)

    def outer(self, errors: Tensor, inputs: Tensor) -> Tensor:
        """Return ``errors.T @ inputs``, a sum over rows that half precision could not hold."""
        if not self.half:
            return errors.T @ inputs
        if errors.is_cuda:
            return torch.mm(errors.T, inputs, out_dtype=torch.float32)
        return errors.T.float() @ inputs.float()

    def fused(self, function: Kernel) -> Kernel:
        """Return one of the `derivatives`, compiled if that pays."""
        return cast(Kernel, _compiled(function)) if self.compiled else function


@functools.cache
def _compiled(function: Callable[..., object]) -> Callable[..., object]:
    """Compile for any number of rows and units: folds and layers differ in size."""
    compiled = torch.compile(function, dynamic=True)

    def call(*arrays: Tensor) -> object:
        with compiling(True):
            return compiled(*arrays)

    return call
