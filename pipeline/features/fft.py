"""FFTW plans, and the working memory that each thread keeps for them between calls."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import pyfftw
from numpy.typing import NDArray

KEPT_PIXELS = 2048 * 1024
"""A thread keeps working memory for images that add up to this many pixels."""

_thread = threading.local()

Workspace = TypeVar("Workspace")


def plan(
    source: NDArray[Any], target: NDArray[Any], *, axis: int, inverse: bool = False
) -> Callable[[], None]:
    """Return a call that runs unnormalised 1-D transforms from ``source``, which it may overwrite, to ``target``.

    Plans are estimated, not measured: that takes no time at any size, and every worker gets the same bits.
    """
    direction = "FFTW_BACKWARD" if inverse else "FFTW_FORWARD"
    return pyfftw.FFTW(source, target, (axis,), direction, ("FFTW_ESTIMATE", "FFTW_DESTROY_INPUT")).execute


def aligned(shape: int | tuple[int, ...], dtype: str = "float32") -> NDArray[Any]:
    """Return an empty array that starts on a cache line."""
    return pyfftw.empty_aligned(shape, dtype, n=64)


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
        while len(kept) > 8 or sum(size for _, size in kept.values()) > KEPT_PIXELS:
            del kept[next(iter(kept))]
    return kept[key][0]
