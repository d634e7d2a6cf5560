"""Keypoints whose codes survive cropping, rescaling, turning, mirroring, inversion and a change of contrast.

A keypoint is a blob of the contrast-normalised detail at one of a few sizes. The patch around it is sampled along
its dominant orientation, and its code is the signs of that patch's 128 lowest cosine coefficients. Copies differ
in about 20 bits, strangers in 64.
"""

import hashlib
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from cxrprep.cache.sketches.rows import FLAT, SIDE, SKETCH

LEVELS = {
    1.0: {112: 44, 92: 24, 75: 15, 62: 12, 54: 10},
    1.4: {92: 22, 75: 21, 62: 14},
    0.8: {75: 17, 62: 12},
}
"""For each ratio of width to height, the mean sides that the thumbnail is resized to, and the keypoints kept there.

The sides span a zoom of two. Squeezing a film into a square makes a shear of a turn, which the ratios undo: one of
them is near enough to the film's own.
"""
MARGIN = 8
"""No keypoint lies within this many pixels of a level's edge."""
REACH = 7
"""How far from a keypoint its orientation is measured, in pixels."""
SAMPLES = 16
STEP = 1.4
"""A patch has `SAMPLES` points a side, this many pixels apart."""
BITS = 128


def _cosines() -> tuple[NDArray[np.float32], NDArray[np.bool_], NDArray[np.bool_]]:
    """Return the windowed basis (samples, bits), and the bits that a flip of x, and of y, negates."""
    position = (np.arange(SAMPLES) + 0.5) / SAMPLES
    waves = np.cos(np.pi * np.outer(np.arange(SAMPLES), position)) * np.exp(-(((position - 0.5) / 0.42) ** 2))
    v, u = np.divmod(np.arange(SAMPLES**2), SAMPLES)
    lowest = np.argsort(u**2 + v**2, kind="stable")[1 : BITS + 1]
    # Similar frequencies give similar bits, so they are dealt apart: the index sorts by runs of bits.
    kept = lowest[(np.arange(BITS) * 37 + 16) % BITS]
    return np.kron(waves, waves)[kept].T.astype(np.float32), u[kept] % 2 == 1, v[kept] % 2 == 1


_COSINES, _ODD_IN_X, _ODD_IN_Y = _cosines()
_OFFSETS = (np.arange(SAMPLES, dtype=np.float32) - (SAMPLES - 1) / 2) * STEP
_RIGHT, _DOWN = np.tile(_OFFSETS, SAMPLES), np.repeat(_OFFSETS, SAMPLES)
_CENTRE = np.exp(-(_RIGHT**2 + _DOWN**2) / 25)
_AROUND = np.arange(-REACH, REACH + 1)
_NEARBY = np.exp(-np.add.outer(_AROUND[1:-1] ** 2, _AROUND[1:-1] ** 2) / 25).astype(np.float32).ravel()
# Random directions that no library's version can change.
_RANDOM_BYTES = hashlib.shake_128(b"sketch").digest(SAMPLES**2 * BITS)
_DIRECTIONS = np.frombuffer(_RANDOM_BYTES, np.int8).reshape(-1, BITS) + np.float32(0.5)


def blur(image: NDArray[np.float32], sigma: float) -> NDArray[np.float32]:
    """Smooth with a Gaussian that is cut off at 2.5 ``sigma``."""
    side = 2 * round(2.5 * sigma) + 1
    return np.asarray(cv2.GaussianBlur(image, (side, side), sigma))


def sketch(plane: NDArray[np.float32]) -> NDArray[np.void]:
    """Return the `SKETCH` record, as an array of one, of a square image in [0, 1]."""
    return describe(np.rint(_reduce(plane, SIDE) * 255).astype(np.uint8))


def describe(thumbnail: NDArray[np.uint8]) -> NDArray[np.void]:
    """Return the `SKETCH` record, as an array of one, that has this thumbnail."""
    record = np.zeros(1, SKETCH)
    record["thumbnail"] = thumbnail
    image = np.divide(thumbnail, 255, dtype=np.float32)
    if image.std() * 255 < FLAT:
        return record
    points, patches = _keypoints(image)
    # An orientation leaves four flips of the patch. Describe the one that is brighter rightwards and downwards.
    flip_x, flip_y = (patches @ (axis * _CENTRE)[:, np.newaxis] < 0 for axis in (_RIGHT, _DOWN))
    signs = (patches @ _COSINES > 0) ^ (flip_x & _ODD_IN_X) ^ (flip_y & _ODD_IN_Y)
    whole = _reduce(image, SAMPLES).ravel()
    bits = np.vstack([(whole - whole.mean()) @ _DIRECTIONS > 0, signs])
    record["codes"][0, : len(bits)] = np.packbits(bits, axis=1, bitorder="little").view("<u8")
    record["points"][0, 1 : len(bits)] = points * 256
    return record


def _reduce(image: NDArray[np.float32], side: int) -> NDArray[np.float32]:
    return np.asarray(cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA))


def _level(image: NDArray[np.float32], side: int, ratio: float) -> NDArray[np.float32]:
    # No level is much under half of the thumbnail, so bilinear sampling will do, at a tenth of the cost of averaging.
    return np.asarray(cv2.resize(image, (round(side * ratio**0.5), round(side / ratio**0.5))))


class _Blobs(NamedTuple):
    """The strongest blobs of one level, each at its nearest pixel."""

    detail: NDArray[np.float32]
    pixels: NDArray[np.intp]
    """x and y (n, 2)."""
    responses: NDArray[np.float32]
    """The Hessian's determinant before, at and after each, along x and along y (n, 3, 2)."""
    windows: NDArray[np.float32]
    """The smoothed detail within `REACH` of each (n, rows, cols)."""


def _keypoints(image: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return the keypoints of all levels, as x and y in [0, 1), and their patches, made bright at the centre."""
    levels = [
        _blobs(_level(image, side, ratio), count)
        for ratio, counts in LEVELS.items()
        for side, count in counts.items()
    ]
    # The levels are small, so whatever can be is done for all at once.
    _, *blobs = zip(*levels, strict=True)
    pixels, responses, windows = map(np.concatenate, blobs)
    # A parabola through each peak and its neighbours places it between pixels.
    before, peak, after = responses.swapaxes(0, 1)
    shifts = (after - before) / np.maximum(4 * peak - 2 * (before + after), 1e-9)
    points = (pixels + shifts).astype(np.float32)
    angles = _orientations(windows)[:, np.newaxis]
    cos, sin = np.cos(angles), np.sin(angles)
    x, y = points[:, :1] + cos * _RIGHT - sin * _DOWN, points[:, 1:] + sin * _RIGHT + cos * _DOWN
    patches, end = np.empty_like(x), 0
    for level in levels:
        start, end = end, end + len(level.pixels)
        if end > start:
            patches[start:end] = cv2.remap(level.detail, x[start:end], y[start:end], cv2.INTER_LINEAR)
            points[start:end] = (points[start:end] + 0.5) / level.detail.shape[::-1]
    centre = slice(REACH - 1, REACH + 2)
    prominence = windows[:, REACH, REACH] - windows[:, centre, centre].mean((1, 2))
    return points, patches * np.sign(prominence)[:, np.newaxis]


def _blobs(image: NDArray[np.float32], count: int) -> _Blobs:
    """Return up to ``count`` peaks of the Hessian's determinant."""
    band = blur(image, 1) - blur(image, 2)
    # Dividing by the local contrast undoes CLAHE and gamma, and stops burnt-in text taking every keypoint.
    detail = band / np.sqrt(blur(band * band, 3) + np.float32(1e-6))
    smooth = blur(detail, 1)
    xx, yy, xy = (np.asarray(cv2.Sobel(smooth, -1, *order)) for order in ((2, 0), (0, 2), (1, 1)))
    hessian = xx * yy - xy * xy
    peaks = hessian >= np.maximum(cv2.dilate(hessian, np.ones((5, 5), np.uint8)), 1e-3)
    peaks[:MARGIN] = peaks[-MARGIN:] = peaks[:, :MARGIN] = peaks[:, -MARGIN:] = False
    found, cols = np.flatnonzero(peaks), image.shape[1]
    strongest = found[np.argsort(-hessian.take(found), kind="stable")[:count]]
    centres = strongest[:, np.newaxis, np.newaxis]
    return _Blobs(
        detail=detail,
        pixels=np.column_stack(np.divmod(strongest, cols)[::-1]),
        responses=hessian.take(centres + np.array([[-1, -cols], [0, 0], [1, cols]])),
        windows=smooth.take(centres + np.add.outer(_AROUND * cols, _AROUND)),
    )


def _orientations(windows: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the angle of the main axis of each window's structure tensor, which inversion leaves alone."""
    dx = (windows[:, 1:-1, 2:] - windows[:, 1:-1, :-2]).reshape(-1, len(_NEARBY))
    dy = (windows[:, 2:, 1:-1] - windows[:, :-2, 1:-1]).reshape(-1, len(_NEARBY))
    return np.arctan2((2 * dx * dy) @ _NEARBY, (dx * dx - dy * dy) @ _NEARBY) / 2
