"""Whether two sketches show the same picture: align them by keypoints, then compare their fine detail.

Keypoints alone do not decide. Shared text, a scanner's screen and one patient's spine all align well,
but only a copy repeats the fine detail nearly everywhere. Lengths are in pixels of the thumbnail, and
grey levels are of 255.
"""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from cxrprep.cache.sketches.keypoints import blur
from cxrprep.cache.sketches.rows import SIDE
from cxrprep.train.audit.copies.index import NEAR, SAME_OUTLINE


class Band(NamedTuple):
    """A band-pass filter, the difference of two Gaussians, and the grey levels of it that count as texture."""

    inner_sigma: float
    outer_sigma: float
    amplitude: float


# Aligning.
MATCH_BITS = NEAR + 4
"""Two keypoints match if their codes differ in fewer bits. RANSAC can afford more false matches than the index."""
INLIERS = 8
"""Matches that must agree on one affine map."""
INLIER_DISTANCE = 1.5
RANSAC_TRIALS = 100
MAX_ZOOM = 3

# Comparing pixel by pixel.
ROUNDING = 1.5
"""The most RMS error that saving an image again leaves in any block, of `ROUNDING_GRID` a side."""
ROUNDING_GRID = 8
ROUNDING_SHARE = 0.05
"""That error as a share of the image's standard deviation, so that two faint images are not taken for one."""
LETTER_SIZE = 7
"""The side of a median filter that removes burnt-in text."""

# Comparing fine detail.
FINE = Band(0.7, 1.1, amplitude=0.35)
GRID = 28
"""Detail is compared in this many blocks a side."""
EDGE = 3
"""The rim of the overlap that is left out, because filters there see past it."""
FILL_GREY = 2
"""How far the fill in a turned image's corner may stray from one grey level."""
BLOCK_OVERLAP = 0.4
"""The share of a block that must lie in the overlap."""
SHARED_TEXTURE = 0.5
"""Of the blocks with texture in either image, the share that must have it in both."""
BLOCKS = 48
"""How many blocks must hold detail in both images."""
SIMILAR = 0.7
"""The correlation of fine detail that makes a copy. Two films of one patient stay near 0.5 at most."""
WORST_ONE_IN = 7
"""One block in this many may fall short of `SIMILAR`."""

# Ruling out an overlay.
COARSE = Band(1, 2, amplitude=0.1)
FAINTEST_ONE_IN = 4
FAINT_SIMILAR = 0.6
"""The median correlation that the faintest blocks, one in `FAINTEST_ONE_IN`, must reach in the `COARSE` band."""
SMOOTH_SHARE = 0.4
"""Shading is compared if over this share of the blocks have no detail, and their means vary by `SHADING_STD`."""
SHADING_STD = 2
SHADING_SIMILAR = 0.95
BOLD_STD = 15
"""The standard deviation of a block that holds text or graphics."""
SAME_ERROR = 0.1
"""A bold block is unchanged if its RMS error is under this share of its standard deviation."""
CHANGED_ERROR = 0.5
"""A block is changed if its RMS error is over this share of its standard deviation, and over `CHANGED_GREY`."""
CHANGED_GREY = 6
SAME_SHARE = 0.4
"""A screen leaves over this share of the bold blocks unchanged, while `CHANGED_SHARE` of all blocks change."""
CHANGED_SHARE = 0.06

# Naming the kind of copy.
CROPPED_DISTANCE = 2
TURNED_DEGREES = 1.5
RECONTRASTED_GREY = 4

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
    low, high = np.ascontiguousarray(second.T)
    apart = np.bitwise_count(first[:, :1] ^ low) + np.bitwise_count(first[:, 1:] ^ high)
    own = np.flatnonzero((apart[1:].min(1) < MATCH_BITS) & first[1:].any(1)) + 1
    if len(own) >= INLIERS:
        places = np.stack([points[0, own], points[1, apart[own].argmin(1)]]).astype(np.float32)
        here, there = (places + 0.5) * (SIDE / 256) - 0.5
        affine, inliers = cv2.estimateAffine2D(
            here, there, ransacReprojThreshold=INLIER_DISTANCE, maxIters=RANSAC_TRIALS
        )
        if affine is not None and inliers.sum() >= INLIERS:
            longer, shorter = np.linalg.svd(affine[:, :2], compute_uv=False)
            if 1 / MAX_ZOOM < shorter <= longer < MAX_ZOOM:
                return np.asarray(affine)
    return np.eye(2, 3) if apart[0, 0] <= SAME_OUTLINE else None


def compare(first: NDArray[np.uint8], second: NDArray[np.uint8], affine: Affine) -> Match | None:
    """Return how two aligned thumbnails are related, or None if they are different pictures."""
    one, two = first.astype(np.float32), second.astype(np.float32)
    # Images that are equal but for rounding are copies even if they have no detail.
    error = np.sqrt(_by_block((one - two) ** 2, ROUNDING_GRID).max())
    if error < ROUNDING and error < ROUNDING_SHARE * np.std(cv2.medianBlur(first, LETTER_SIZE)):
        return Match("re-encoded", _pearson(one, two))
    # Compare at the coarser scale, where both hold the same detail.
    if abs(np.linalg.det(affine[:, :2])) < 1:
        one, two, affine = two, one, np.asarray(cv2.invertAffineTransform(affine))
    geometry = _changes_of_geometry(affine)
    # If a film was cropped before it was turned, the fill in its corners hides what the other still shows.
    shown_one, shown_two = (
        _unfilled(each) if geometry["turned"] else np.ones_like(each) for each in (one, two)
    )
    overlap = shown_one * _warp(shown_two, affine, cv2.INTER_NEAREST, cv2.BORDER_CONSTANT)
    two = _warp(two, affine, cv2.INTER_CUBIC, cv2.BORDER_REFLECT)
    rim = np.ones((2 * EDGE + 1, 2 * EDGE + 1), np.uint8)
    inside = np.asarray(cv2.erode(overlap, rim, borderValue=(0,)), np.float32)
    correlation, detailed, _ = _correlate(one, two, inside, FINE)
    correlation = correlation[detailed]
    if len(correlation) < BLOCKS:
        return None
    if inverted := correlation.sum() < 0:
        correlation, two = -correlation, 255 - two
    similarity = min(float(np.sort(correlation)[len(correlation) // WORST_ONE_IN]), 1)
    if similarity < SIMILAR or _only_overlay_agrees(one, two, inside, detailed):
        return None
    changes = geometry | {
        "inverted": inverted,
        "re-contrasted": np.average(abs(one - two), weights=inside) > RECONTRASTED_GREY,
    }
    return Match(", ".join(name for name, made in changes.items() if made) or "re-encoded", similarity)


def _changes_of_geometry(affine: Affine) -> dict[str, bool]:
    """Tell which of these the map does. Any turn moves the frame, so a turned copy is not also called cropped."""
    mirrored = np.linalg.det(affine[:, :2]) < 0
    (xx, xy), (yx, yy) = affine[:, :2] * [-1 if mirrored else 1, 1]
    turned = np.degrees(abs(np.arctan2(yx - xy, xx + yy))) > TURNED_DEGREES
    corners = affine @ [[0, SIDE - 1, 0], [0, 0, SIDE - 1], [1, 1, 1]]
    moved = np.minimum(abs(corners), abs(corners - SIDE + 1)).max() > CROPPED_DISTANCE
    return {"cropped": moved and not turned, "turned": turned, "mirrored": mirrored}


def _unfilled(image: Plane) -> Plane:
    """Return 0 for each area of one grey level that reaches a corner, and 1 elsewhere."""
    filled = np.zeros((SIDE + 2, SIDE + 2), np.uint8)
    flags = cv2.FLOODFILL_FIXED_RANGE | cv2.FLOODFILL_MASK_ONLY
    for corner in itertools.product((0, SIDE - 1), repeat=2):
        cv2.floodFill(image, filled, corner, (0,), (FILL_GREY,), (FILL_GREY,), flags)
    return np.asarray(filled[1:-1, 1:-1] == 0, np.float32)


def _only_overlay_agrees(one: Plane, two: Plane, inside: Plane, detailed: Blocks) -> bool:
    """Tell whether the detail that agrees is text or a scanner's screen, laid over different pictures."""
    whole = _by_block(inside) > 0.99  # Blocks that lie wholly in the overlap.
    return (
        _faint_areas_differ(one, two, inside)
        or _shading_differs(one, two, whole & ~detailed)
        or _one_area_is_replaced(one, two, whole)
    )


def _faint_areas_differ(one: Plane, two: Plane, inside: Plane) -> bool:
    """Catch the same text over two low-contrast pictures, where it is the only strong detail."""
    correlation, textured, power = _correlate(one, two, inside, COARSE)
    # A block beside a strong one does not count as faint: the filter spreads text into it.
    order = np.argsort(cv2.dilate(power, np.ones((3, 3), np.uint8))[textured], kind="stable")
    faintest = order[: len(order) // FAINTEST_ONE_IN]
    return bool(len(order) < BLOCKS or np.median(correlation[textured][faintest]) < FAINT_SIMILAR)


def _shading_differs(one: Plane, two: Plane, smooth: Blocks) -> bool:
    """Catch the same text over two blurred pictures, by the mean grey of the blocks that have no detail."""
    means = np.stack([_by_block(one)[smooth], _by_block(two)[smooth]])
    if smooth.mean() <= SMOOTH_SHARE or means.std(1).min() <= SHADING_STD:
        return False
    return _pearson(*means) < SHADING_SIMILAR


def _one_area_is_replaced(one: Plane, two: Plane, whole: Blocks) -> bool:
    """Catch the same screen around two pictures. Altering a copy changes all of its blocks or none."""
    squared_error = _by_block((one - two) ** 2)[whole]
    variance = (_by_block(one * one) - _by_block(one) ** 2)[whole]
    bold = variance > BOLD_STD**2
    same = bold & (squared_error < SAME_ERROR**2 * variance)
    changed = squared_error > np.maximum(CHANGED_GREY**2, CHANGED_ERROR**2 * variance)
    return bool(same.sum() > max(BLOCKS, SAME_SHARE * bold.sum()) and changed.mean() > CHANGED_SHARE)


def _correlate(one: Plane, two: Plane, inside: Plane, band: Band) -> tuple[Plane, Blocks, Plane]:
    """Return each block's correlation in a band, whether both images have texture there, and its power."""
    one, two = (
        (blur(image, band.inner_sigma) - blur(image, band.outer_sigma)) * inside for image in (one, two)
    )
    area, power_one, power_two, shared = map(_by_block, (inside, one * one, two * two, one * two))
    textured = (area > BLOCK_OVERLAP) & (np.stack([power_one, power_two]) > area * band.amplitude**2)
    both = textured[0] & textured[1]
    both &= both.sum() >= SHARED_TEXTURE * textured.any(0).sum()  # If too few, none count.
    power = np.sqrt(power_one * power_two)
    return shared / (power + np.float32(1e-12)), both, power


def _pearson(one: Plane, two: Plane) -> float:
    return float(np.asarray(np.corrcoef(one.ravel(), two.ravel()))[0, 1])


def _warp(image: Plane, affine: Affine, interpolation: int, border: int) -> Plane:
    flags = interpolation | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(image, affine, (SIDE, SIDE), flags=flags, borderMode=border))


def _by_block(image: Plane, grid: int = GRID) -> Plane:
    return np.asarray(cv2.resize(image, (grid, grid), interpolation=cv2.INTER_AREA))
