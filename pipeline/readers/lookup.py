"""From stored values to brightness, a band of rows at a time."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cxrprep.pipeline.kernels import kernel
from cxrprep.pipeline.readers.greyscale import LookupTable, Window
from cxrprep.pipeline.readers.raw_frame import readonly

Ramp = tuple[np.float32, np.float32, bool]
"""The stored value where black ends, the distance from there to white, and whether to invert."""


def as_ramp(table: NDArray[np.float32], voi: Window | LookupTable, inverted: bool) -> Ramp | None:
    """Return a ramp that gives ``table`` bit for bit, if its window is all that it holds.

    Computing that takes under half the time of looking it up, because it runs on vectors.
    """
    if not isinstance(voi, Window):
        return None
    black, width = voi.ramp()
    ramp, computed = (np.float32(black), np.float32(width), inverted), np.empty((1, len(table)), np.float32)
    look_up(readonly(np.arange(len(table), dtype=np.uint16)[np.newaxis]), table, ramp, computed)
    return ramp if np.array_equal(computed[0], table) else None


def look_up(
    indices: NDArray[Any], table: NDArray[np.float32], ramp: Ramp | None, out: NDArray[np.float32]
) -> None:
    """Write the entry of ``table`` for the low bits of each index."""
    if ramp:
        _compute(indices, len(table) - 1, *ramp, out)
    else:
        _gather(indices, table, out)


@kernel
def _gather(indices: Any, table: Any, out: Any) -> None:
    mask = np.uint32(len(table) - 1)
    source, target = indices.reshape(-1), out.reshape(-1)
    for i in range(len(source)):
        target[i] = table[source[i] & mask]


@functools.partial(kernel, error_model="numpy")  # A check for division by zero would keep it from vectors.
def _compute(indices: Any, mask: int, black: Any, width: Any, inverted: bool, out: Any) -> None:
    source, target = indices.reshape(-1), out.reshape(-1)
    for i in range(len(source)):
        grey = (np.float32(np.int32(source[i] & mask)) - black) / width
        grey = min(max(grey, np.float32(0)), np.float32(1))
        target[i] = np.float32(1) - grey if inverted else grey
