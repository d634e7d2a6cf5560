"""Whether two sketches show the same picture: align them by keypoints, then compare their fine detail.

Keypoints alone do not decide. Shared text, a scanner's screen and one patient's spine all align well,
but only a copy repeats the fine detail nearly everywhere.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from cxrprep.cache.copies.index import NEAR
from cxrprep.cache.copies.keypoints import blur
from cxrprep.cache.copies.layout import SIDE

INLIERS = 8
"""Keypoints that must agree on one map."""
SAME_OUTLINE = 6
"""Whole-picture codes within this many bits are compared as they lie, even with no keypoints in common."""
ROUNDING = 1.5
"""The error, in grey levels of 255, that saving an image again leaves in each eighth of its side."""
GRID = 28
"""Detail is compared in this many blocks a side."""
BLOCKS = 48
"""How many blocks must hold detail in both images."""
SIMILAR = 0.7
"""The agreement of fine detail that makes a copy. Two films of one patient stay near 0.5 at most."""

Plane = NDArray[np.float32]
Blocks = NDArray[np.bool_]
Affine = NDArray[np.float64]
"""A 2 x 3 map from the first thumbnail's pixels to the second's."""


@dataclass(frozen=True)
class Match:
    """How one image was made from the other, and how well they agree, up to 1."""

    kind: str
    similarity: float


def align(codes: NDArray[np.uint64], points: NDArray[np.uint8]) -> Affine | None:
    """Return the map between two images from their codes and points (2, SLOTS, 2), if there is one."""
    first, second = codes
    apart = np.bitwise_count(first[:, :1] ^ second[:, 0]) + np.bitwise_count(first[:, 1:] ^ second[:, 1])
    own = np.flatnonzero((apart[1:].min(1) < NEAR + 4) & first[1:].any(1)) + 1
    if len(own) >= INLIERS:
        places = np.stack([points[0, own], points[1, apart[own].argmin(1)]]).astype(np.float32)
        here, there = (places + 0.5) * (SIDE / 256) - 0.5
        affine, inliers = cv2.estimateAffine2D(here, there, ransacReprojThreshold=1.5, maxIters=100)
        if affine is not None and inliers.sum() >= INLIERS:
            longer, shorter = np.linalg.svd(affine[:, :2], compute_uv=False)
            if 1 / 3 < shorter <= longer < 3:
                return np.asarray(affine)
    return np.eye(2, 3) if apart[0, 0] <= SAME_OUTLINE else None


def compare(first: NDArray[np.uint8], second: NDArray[np.uint8], affine: Affine) -> Match | None:
    """Return how two aligned thumbnails are related, or None if they are different pictures."""
    one, two = first.astype(np.float32), second.astype(np.float32)
    error = np.sqrt(_by_block((one - two) ** 2, 8).max())
    # This needs no detail. The median removes lettering, which would pass for contrast.
    if error < ROUNDING and error < 0.05 * np.std(cv2.medianBlur(first, 7)):
        return Match("re-encoded", _pearson(one, two))
    # Compare at the coarser scale, where both hold the same detail.
    if abs(np.linalg.det(affine[:, :2])) < 1:
        one, two, affine = two, one, np.asarray(cv2.invertAffineTransform(affine))
    two = _warp(two, affine, cv2.INTER_CUBIC, cv2.BORDER_REFLECT)
    covered = _warp(np.ones_like(one), affine, cv2.INTER_NEAREST, cv2.BORDER_CONSTANT)
    inside = np.asarray(cv2.erode(covered, np.ones((7, 7), np.uint8), borderValue=(0,)), np.float32)
    correlation, detailed, _ = _correlate(one, two, inside, band=(0.7, 1.1), least=0.35)
    correlation = correlation[detailed]
    if len(correlation) < BLOCKS:
        return None
    if inverted := correlation.sum() < 0:
        correlation, two = -correlation, 255 - two
    similarity = min(float(np.sort(correlation)[len(correlation) // 7]), 1)  # What six blocks in seven reach.
    if similarity < SIMILAR or _only_overlay_agrees(one, two, inside, detailed):
        return None
    corners = affine @ [[0, SIDE - 1, 0], [0, 0, SIDE - 1], [1, 1, 1]]
    changes = {
        "cropped": np.minimum(abs(corners), abs(corners - SIDE + 1)).max() > 2,
        "mirrored": np.linalg.det(affine[:, :2]) < 0,
        "inverted": inverted,
        "re-contrasted": np.average(abs(one - two), weights=inside) > 4,
    }
    return Match(", ".join(name for name, made in changes.items() if made) or "re-encoded", similarity)


def _only_overlay_agrees(one: Plane, two: Plane, inside: Plane, detailed: Blocks) -> bool:
    """Tell whether the detail that agrees is text or a scanner's screen, laid over different pictures."""
    whole = _by_block(inside) > 0.99
    # Over a faint picture, text is all the fine detail. A copy agrees in its quietest parts too.
    correlation, textured, power = _correlate(one, two, inside, band=(1, 2), least=0.1)
    quietest = np.argsort(cv2.dilate(power, np.ones((3, 3), np.uint8))[textured], kind="stable")
    if len(quietest) < BLOCKS or np.median(correlation[textured][quietest[: len(quietest) // 4]]) < 0.6:
        return True
    # So it is over a blurred one. A copy's smooth parts are shaded alike.
    shades = np.stack([_by_block(one), _by_block(two)])
    smooth = shades[:, whole & ~detailed]
    if smooth.shape[1] > 0.4 * GRID**2 and smooth.std(1).min() > 2 and _pearson(*smooth) < 0.95:
        return True
    # A screen is the same in both, around a part that is not. A copy is changed everywhere or nowhere.
    error, spread = _by_block((one - two) ** 2)[whole], (_by_block(one * one) - shades[0] ** 2)[whole]
    bold = spread > 15**2
    same, different = bold & (error < 0.1**2 * spread), error > np.maximum(6**2, 0.5**2 * spread)
    return bool(same.sum() > max(BLOCKS, 0.4 * bold.sum()) and different.mean() > 0.06)


def _correlate(
    one: Plane, two: Plane, inside: Plane, *, band: tuple[float, float], least: float
) -> tuple[Plane, Blocks, Plane]:
    """Return each block's correlation in a band, whether both hold ``least`` grey levels of it, and its power."""
    one, two = ((blur(image, band[0]) - blur(image, band[1])) * inside for image in (one, two))
    area, power_one, power_two, shared = map(_by_block, (inside, one * one, two * two, one * two))
    textured = (area > 0.4) & (np.stack([power_one, power_two]) > area * least**2)
    both = textured[0] & textured[1]
    both &= both.sum() >= 0.5 * textured.any(0).sum()  # None count if one is blank under most of the other.
    power = np.sqrt(power_one * power_two)
    return shared / (power + np.float32(1e-12)), both, power


def _pearson(one: Plane, two: Plane) -> float:
    return float(np.asarray(np.corrcoef(one.ravel(), two.ravel()))[0, 1])


def _warp(image: Plane, affine: Affine, interpolation: int, border: int) -> Plane:
    flags = interpolation | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(image, affine, (SIDE, SIDE), flags=flags, borderMode=border))


def _by_block(image: Plane, grid: int = GRID) -> Plane:
    return np.asarray(cv2.resize(image, (grid, grid), interpolation=cv2.INTER_AREA))
