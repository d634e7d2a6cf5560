"""The one resize: area averaging along an axis that shrinks, bilinear along one that grows."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cxrprep.pipeline.kernels import kernel

__all__ = ["resize"]

_BAND = 1 << 16
"""Pixels made at a time by `resize_bands`: few enough to stay in the processor's cache."""


class Taps(NamedTuple):
    """Along one axis, output ``i`` is the sum over ``k`` of ``weights[k, i] * input[first[i] + k]``."""

    first: NDArray[np.uint32]
    weights: NDArray[np.float32]


@functools.lru_cache(maxsize=1024)
def taps(length: int, size: int, margin: int = 0) -> Taps:
    """Return the weights that take ``length`` samples, less ``margin`` at each end, to ``size``."""
    kept = length - 2 * margin
    step = kept / size
    if kept >= size:
        edges = np.arange(size + 1) * kept / size
        first = edges[:-1].astype(np.int64)
        count = int((np.ceil(edges[1:]) - first).max())
        first = np.minimum(first, kept - count)
        cells = first + np.arange(count)[:, np.newaxis]
        weights = (np.minimum(cells + 1, edges[1:]) - np.maximum(cells, edges[:-1])) / step
    else:
        centres = np.clip((np.arange(size) + 0.5) * step - 0.5, 0, kept - 1)
        count = min(2, kept)
        first = np.minimum(centres.astype(np.int64), kept - count)
        weights = 1 - np.abs(first + np.arange(count)[:, np.newaxis] - centres)
    return Taps((first + margin).astype(np.uint32), np.maximum(weights, 0).astype(np.float32))


@functools.lru_cache(maxsize=1024)
def reduced_taps(length: int, halvings: int, size: int, margin: int = 0) -> Taps:
    """Return `taps` for what a wavelet transform leaves of ``length`` samples after some halvings.

    Its sample ``i`` is centred on the original ``i * 2**halvings``, and not among those that it stands for.
    Resizing it like any other image would shift the picture.
    """
    if not halvings:
        return taps(length, size, margin)
    scale, step = 2**halvings, (length - 2 * margin) / size
    kept = math.ceil(length / scale)
    centres = (margin + (np.arange(size) + 0.5) * step - 0.5) / scale + 0.5
    reach = max(step / scale, 1) / 2  # The mean over one sample's width is bilinear interpolation.
    starts, ends = (centres - reach).clip(0, kept - 0.5), (centres + reach).clip(0.5, kept)
    count = int((np.ceil(ends) - np.floor(starts)).max())
    first = np.minimum(starts.astype(np.int64), kept - count)
    cells = first + np.arange(count)[:, np.newaxis]
    weights = (np.minimum(cells + 1, ends) - np.maximum(cells, starts)) / (ends - starts)
    return Taps(first.astype(np.uint32), np.maximum(weights, 0).astype(np.float32))


def resize(image: ArrayLike, shape: tuple[int, int]) -> NDArray[np.float32]:
    """Return ``image`` with its last two axes resized to ``(rows, cols)``, as a new float32 array.

    A pixel is a square of constant value where the axis shrinks, so the mean is kept and nothing aliases.
    Where it grows, values are interpolated between pixel centres and held beyond the outer ones.

    Parameters
    ----------
    image : (..., rows, cols) array
        One image or a stack of them.
    shape
        The rows and columns of the result.

    Returns
    -------
    (..., *shape) float32 array
        In the units of ``image``.

    Raises
    ------
    ValueError
        If ``image`` has fewer than two axes, or a side of it or of ``shape`` is 0.

    Examples
    --------
    >>> resize([[0, 2, 4, 6]], (1, 2))
    array([[1., 5.]], dtype=float32)
    >>> resize([[0, 4]], (1, 4))
    array([[0., 1., 3., 4.]], dtype=float32)
    """
    planes = np.require(image, np.float32, ["C", "W"])
    if planes.ndim < 2 or min(*planes.shape[-2:], *shape) < 1:
        raise ValueError(f"An array of shape {planes.shape} cannot be resized to {shape}.")
    rows, cols = planes.shape[-2:]
    down, across = taps(rows, shape[0]), taps(cols, shape[1])
    resized = np.empty((*planes.shape[:-2], *shape), np.float32)
    for plane, out in zip(planes.reshape(-1, rows, cols), resized.reshape(-1, *shape), strict=True):
        _finish_rows(plane, rows, *down, *across, out, 0)
    return resized


def resize_bands(
    fill: Callable[[int, NDArray[np.float32]], object],
    shape: tuple[int, int],
    targets: Sequence[tuple[Taps, Taps]],
) -> list[NDArray[np.float32]]:
    """Resize, to several targets in one pass, an image that is never held whole.

    ``fill(top, band)`` writes the image's rows from ``top`` on into ``band``. A target is its taps down
    the rows and across the columns. The results equal those of `resize`.
    """
    rows, cols = shape
    band = min(math.ceil(_BAND / cols), rows)
    reach = max((len(down.weights) for down, _ in targets), default=1)
    ring = np.empty((min(band * (1 + math.ceil(reach / band)), rows), cols), np.float32)
    planes = [np.empty((len(down.first), len(across.first)), np.float32) for down, across in targets]
    done = [0] * len(targets)
    for top in range(0, rows, band):
        bottom = min(top + band, rows)
        fill(top, ring[top % len(ring) :][: bottom - top])
        for index, (down, across) in enumerate(targets):
            done[index] = _finish_rows(ring, bottom, *down, *across, planes[index], done[index])
    return planes


@kernel
def _finish_rows(
    ring: Any, known: int, tops: Any, down: Any, lefts: Any, across: Any, out: Any, done: int
) -> int:
    """Write each row of ``out`` from ``done`` on that needs only the first ``known`` input rows.

    Input row ``r`` lies at ``ring[r % len(ring)]``. Returns how many rows of ``out`` are now written.
    """
    line = np.empty(ring.shape[1], np.float32)
    while done < len(out) and tops[done] + len(down) <= known:
        line[:] = 0
        for k in range(len(down)):
            source, weight = ring[(tops[done] + k) % len(ring)], down[k, done]
            if weight:
                for x in range(len(line)):
                    line[x] += weight * source[x]
        row = out[done]
        row[:] = 0
        for k in range(len(across)):
            shifted, weights = line[k:], across[k]
            for x in range(len(row)):
                row[x] += weights[x] * shifted[lefts[x]]
        done += 1
    return done
