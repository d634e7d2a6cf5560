"""FFTW plans, and the working memory that each thread keeps for them between calls."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np
import pyfftw
import scipy.fft
from numpy.typing import NDArray

CACHED_BYTES = 8 << 20
"""About the largest array whose columns FFTW can walk without leaving the processor's cache."""
KEPT_PIXELS = 2048 * 1024
"""A thread keeps working memory for images that add up to this many pixels."""
KEPT_WORKSPACES = 8

_thread = threading.local()

Workspace = TypeVar("Workspace")


def plan(
    source: NDArray[Any], target: NDArray[Any], *, axis: int, inverse: bool = False
) -> Callable[[], None]:
    """Return a call that runs unnormalised 1-D transforms from ``source``, which it may overwrite, to ``target``.

    Plans are estimated, not measured: that takes no time at any size, and every worker gets the same bits.
    """
    length = max(source.shape[axis], target.shape[axis])
    if pyfftw.next_fast_len(length) == length and (axis == 1 or source.nbytes <= CACHED_BYTES):
        direction = "FFTW_BACKWARD" if inverse else "FFTW_FORWARD"
        flags = ("FFTW_ESTIMATE", "FFTW_DESTROY_INPUT")
        return pyfftw.FFTW(source, target, (axis,), direction, flags).execute

    # SciPy is faster on lengths with a large prime factor, and down very large arrays.
    if source.dtype == target.dtype:
        transform = scipy.fft.ifft if inverse else scipy.fft.fft
    else:
        transform = scipy.fft.irfft if inverse else scipy.fft.rfft
    unscaled = "forward" if inverse else "backward"
    return lambda: np.copyto(target, transform(source, length, axis, unscaled, overwrite_x=True))


def aligned(shape: int | tuple[int, ...], dtype: str = "float32") -> NDArray[Any]:
    """Return an empty array that starts on a cache line."""
    return pyfftw.empty_aligned(shape, dtype, n=64)


def padded_width(cols: int) -> int:
    """Return room for ``cols`` float32 values in an odd number of cache lines, so that rows share no cache set."""
    return (-(-cols // 16) | 1) * 16


def workspace(make: Callable[..., Workspace], *settings: Hashable, pixels: int) -> Workspace:
    """Return this thread's own ``make(*settings)``, forgetting the least recently used beyond `KEPT_PIXELS`."""
    kept = vars(_thread).setdefault("kept", {})
    key = (make, settings)
    if key in kept:
        kept[key] = kept.pop(key)
    elif pixels > KEPT_PIXELS:
        return make(*settings)
    else:
        kept[key] = (make(*settings), pixels)
        while len(kept) > KEPT_WORKSPACES or sum(size for _, size in kept.values()) > KEPT_PIXELS:
            del kept[next(iter(kept))]
    return kept[key][0]
