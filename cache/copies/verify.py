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
GRID = 8
BLOCKS = 10
"""Of the `GRID` x `GRID` blocks, how many must hold detail in both images."""
FINE, COARSE = 0.7, 1.6
ROUNDING = 1.5
"""The error, in grey levels of 255, that saving an image again leaves in a block."""
TEXTURE = 0.25
"""The detail, in grey levels of 255, below which a block holds little but rounding."""
SIMILAR = 0.8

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
        places = (np.stack([points[0, own], points[1, apart[own].argmin(1)]]) + np.float32(0.5)) * (
            SIDE / 256
        ) - 0.5
        affine, inliers = cv2.estimateAffine2D(*places, ransacReprojThreshold=1.5, maxIters=100)
        if affine is not None and inliers.sum() >= INLIERS:
            longer, shorter = np.linalg.svd(affine[:, :2], compute_uv=False)
            if 1 / 3 < shorter <= longer < 3:
                return np.asarray(affine)
    return np.eye(2, 3) if apart[0, 0] <= SAME_OUTLINE else None


def compare(first: NDArray[np.uint8], second: NDArray[np.uint8], affine: Affine) -> Match | None:
    """Return how two aligned thumbnails are related, or None if they are different pictures."""
    one, two = first.astype(np.float32), second.astype(np.float32)
    if _by_block((one - two) ** 2).max() <= ROUNDING**2:  # All that can be asked of a picture with no detail.
        return Match("re-encoded", float(np.corrcoef(one.ravel(), two.ravel())[0, 1]))
    if (
        abs(np.linalg.det(affine[:, :2])) < 1
    ):  # Compare at the coarser scale, where both hold the same detail.
        one, two, affine = two, one, np.asarray(cv2.invertAffineTransform(affine))
    two = _warp(two, affine, cv2.INTER_CUBIC)
    covered = _warp(np.ones_like(one), affine, cv2.INTER_NEAREST)
    inside = np.asarray(cv2.erode(covered, np.ones((7, 7), np.uint8), borderValue=(0,)))
    agreement = _agreement(one, two, inside)
    if abs(agreement) < SIMILAR:
        return None
    corners = affine @ [[0, SIDE - 1, 0], [0, 0, SIDE - 1], [1, 1, 1]]
    changes = {
        "cropped": np.minimum(abs(corners), abs(corners - SIDE + 1)).max() > 2,
        "mirrored": np.linalg.det(affine[:, :2]) < 0,
        "inverted": agreement < 0,
        "re-contrasted": np.average(abs(one - (two if agreement > 0 else 255 - two)), weights=inside) > 4,
    }
    return Match(", ".join(name for name, made in changes.items() if made) or "re-encoded", abs(agreement))


def _agreement(one: NDArray[np.float32], two: NDArray[np.float32], inside: NDArray[np.float32]) -> float:
    """Return the correlation of detail that three blocks in four reach; negative if one is inverted."""
    one, two = ((blur(image, FINE) - blur(image, COARSE)) * inside for image in (one, two))
    area, power_one, power_two, shared = map(_by_block, (inside, one * one, two * two, one * two))
    textured = (area > 0.4) & (np.stack([power_one, power_two]) > area * TEXTURE**2)
    both = textured.all(0)
    if both.sum() < max(BLOCKS, 0.5 * textured.any(0).sum()):
        return 0.0
    correlation = shared[both] / np.sqrt(power_one[both] * power_two[both])
    sign = np.sign(correlation.sum())
    return float(sign * np.clip(np.sort(sign * correlation)[len(correlation) // 4], 0, 1))


def _warp(image: NDArray[np.float32], affine: Affine, interpolation: int) -> NDArray[np.float32]:
    return np.asarray(cv2.warpAffine(image, affine, (SIDE, SIDE), flags=interpolation | cv2.WARP_INVERSE_MAP))


def _by_block(image: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.ravel(cv2.resize(image, (GRID, GRID), interpolation=cv2.INTER_AREA))
