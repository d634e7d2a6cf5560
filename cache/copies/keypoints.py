"""Keypoints whose codes survive cropping, rescaling, a change of contrast, inversion and mirroring.

A keypoint is a blob or saddle of the contrast-normalised detail at one of a few sizes. Its code is the signs
of the 128 lowest cosine coefficients of the patch around it. Copies differ in about 20 bits, strangers in 64.
"""

import hashlib

import cv2
import numpy as np
from numpy.typing import NDArray

from cxrprep.cache.copies.layout import FLAT, SIDE, SKETCH

LEVELS = {136: 23, 112: 22, 92: 20, 75: 17, 62: 13}
"""Each side that the image is reduced to, and the keypoints kept there. They span a zoom of two."""
MARGIN = 8
SAMPLES = 16
STEP = 1.4
BITS = 128


def _cosines() -> tuple[NDArray[np.float32], NDArray[np.intp]]:
    """Return the windowed basis (samples, bits), and the bits whose coefficients a mirror negates."""
    position = (np.arange(SAMPLES) + 0.5) / SAMPLES
    waves = np.cos(np.pi * np.outer(np.arange(SAMPLES), position)) * np.exp(-(((position - 0.5) / 0.42) ** 2))
    v, u = np.divmod(np.arange(SAMPLES**2), SAMPLES)
    lowest = np.argsort(u**2 + v**2, kind="stable")[1 : BITS + 1]
    # Similar frequencies give similar bits, so they are dealt apart: the index sorts by runs of bits.
    kept = lowest[(np.arange(BITS) * 37 + 16) % BITS]
    return np.kron(waves, waves)[kept].T.astype(np.float32), np.flatnonzero(u[kept] % 2)


_COSINES, _ODD = _cosines()
_OFFSETS = (np.arange(SAMPLES, dtype=np.float32) - (SAMPLES - 1) / 2) * STEP
_RIGHT, _DOWN = np.tile(_OFFSETS, SAMPLES), np.repeat(_OFFSETS, SAMPLES)
_ACROSS = _RIGHT * np.exp(-(_RIGHT**2 + _DOWN**2) / 25)
# Random directions that no library's version can change.
_DIRECTIONS = np.frombuffer(hashlib.shake_128(b"sketch").digest(SAMPLES**2 * BITS), np.int8).reshape(
    -1, BITS
) + np.float32(0.5)


def blur(image: NDArray[np.float32], sigma: float) -> NDArray[np.float32]:
    """Smooth with a Gaussian that is cut off at 2.5 ``sigma``."""
    side = 2 * round(2.5 * sigma) + 1
    return np.asarray(cv2.GaussianBlur(image, (side, side), sigma))


def sketch(plane: NDArray[np.float32]) -> NDArray[np.void]:
    """Return the `SKETCH` record, as an array of one, of a square image in [0, 1]."""
    record = np.zeros(1, SKETCH)
    thumbnail = _reduce(plane, SIDE)
    record["thumbnail"] = np.rint(thumbnail * 255)
    if thumbnail.std() * 255 < FLAT:
        return record
    # No level is under half of its source, so bilinear sampling will do, at a tenth of the cost of averaging.
    levels = (_reduce(plane if side > SIDE else thumbnail, side, cv2.INTER_LINEAR) for side in LEVELS)
    found = map(_keypoints, levels, LEVELS.values())
    points, patches = map(np.vstack, zip(*found, strict=True))
    coefficients = patches @ _COSINES
    # Of a patch and its mirror image, describe the one that is brighter to the right of its centre.
    coefficients[:, _ODD] *= np.sign(patches @ _ACROSS)[:, np.newaxis]
    whole = _reduce(thumbnail, SAMPLES).ravel()
    bits = np.vstack([(whole - whole.mean()) @ _DIRECTIONS, coefficients]) > 0
    record["codes"][0, : len(bits)] = np.packbits(bits, axis=1, bitorder="little").view("<u8")
    record["points"][0, 1 : len(bits)] = points * 256
    return record


def _reduce(image: NDArray[np.float32], side: int, how: int = cv2.INTER_AREA) -> NDArray[np.float32]:
    return np.asarray(cv2.resize(image, (side, side), interpolation=how))


def _keypoints(image: NDArray[np.float32], count: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return up to ``count`` places, as x and y in [0, 1), and their patches, made bright at the centre."""
    band = blur(image, 1) - blur(image, 2)
    # Dividing by the local contrast undoes CLAHE and gamma, and stops burnt-in text taking every keypoint.
    detail = band / np.sqrt(blur(band * band, 3) + np.float32(1e-6))
    smooth = blur(detail, 1)
    xx, yy, xy = (np.asarray(cv2.Sobel(smooth, -1, *order)) for order in ((2, 0), (0, 2), (1, 1)))
    hessian = np.abs(xx * yy - xy * xy)
    peaks = (hessian == cv2.dilate(hessian, np.ones((5, 5), np.uint8))) & (hessian > 1e-3)
    inner = len(image) - 2 * MARGIN
    y, x = np.add(np.divmod(np.flatnonzero(peaks[MARGIN:-MARGIN, MARGIN:-MARGIN]), inner), MARGIN)
    strongest = np.argsort(-hessian[y, x], kind="stable")[:count]
    y, x = y[strongest, np.newaxis], x[strongest, np.newaxis]
    if not len(y):
        return np.empty((0, 2), np.float32), np.empty((0, SAMPLES**2), np.float32)
    # A parabola through each peak and its neighbours places it between pixels.
    dx, dy = np.eye(2, dtype=int)
    before, after = hessian[y - dy, x - dx], hessian[y + dy, x + dx]
    shift = (after - before) / np.maximum(4 * hessian[y, x] - 2 * (before + after), 1e-9)
    points = (np.hstack([x, y]) + shift).astype(np.float32)
    patches = cv2.remap(detail, points[:, :1] + _RIGHT, points[:, 1:] + _DOWN, cv2.INTER_LINEAR)
    return (points + 0.5) / len(image), patches * np.sign(smooth[y, x])
