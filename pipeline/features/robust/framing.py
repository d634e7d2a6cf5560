"""Cuts the lungs out of a picture, so that its frame, margins and scale make no difference."""

from collections.abc import Sequence

import cv2
import numpy as np

from cxrprep.cache.lungs import INSIDE
from cxrprep.pipeline.features.hide_lungs import BOX_COLS, BOX_ROWS
from cxrprep.pipeline.features.lungs import Lungs
from cxrprep.pipeline.features.robust.marks import without_marks
from cxrprep.pipeline.readers.picture import Picture, Plane
from cxrprep.pipeline.resize import resize

_FLAT = 0.5 / 255
_MOSTLY = 0.9
"""A line belongs to a frame if this share of it is within `_FLAT` of one grey. The rest may be text."""
_LEAST_KEPT = 0.25
_RAMP = 2
"""The lines next to a frame that resampling has mixed with it."""
_FEATHER = 1 / 64
"""The outline is smoothed by a Gaussian of this share of the side, since a habit can move its details."""


def cut_out(plane: Plane, masks: Sequence[Picture], side: int) -> tuple[Plane, Plane]:
    """Return the lungs' bounding box as a square, and each pixel's weight: 1 well inside them, and 0 outside."""
    # A frame would move the segmenter's outline a little, and a network can read that.
    plane = without_marks(plane if masks else without_frame(plane))
    inside = _lungs(plane, masks)
    left, top, width, height = cv2.boundingRect((inside >= INSIDE).view(np.uint8))
    box = np.s_[top : top + height, left : left + width]
    smooth = cv2.GaussianBlur(
        resize(inside[box], (side, side)) / 255, (0, 0), _FEATHER * side, borderType=cv2.BORDER_CONSTANT
    )
    return resize(plane[box], (side, side)), (2.5 * (smooth - 0.5)).clip(0, 1).astype(np.float32)


def without_frame(plane: Plane) -> Plane:
    """Return the picture inside any margins of one grey. Two rounds take off a frame within a frame too."""
    for _ in range(4):
        sample = plane[:, ::4]
        flat = (np.abs(sample - np.median(sample, axis=1, keepdims=True)) < _FLAT).mean(axis=1) > _MOSTLY
        before, after = (count and count + _RAMP for count in (flat.argmin(), flat[::-1].argmin()))
        kept = plane[before : len(plane) - after]
        plane = (kept if len(kept) >= max(8, _LEAST_KEPT * len(plane)) else plane).T
    return np.ascontiguousarray(plane)


def _lungs(plane: Plane, masks: Sequence[Picture]) -> Plane:
    """Return how much of each pixel is lung, up to 255. Where none is, the central box stands in."""
    lungs = resize(Lungs().find(plane, masks), plane.shape)
    if (lungs >= INSIDE).mean() < 0.01:
        rows, cols = (
            slice(*np.rint(np.multiply(*each)).astype(int))
            for each in zip((BOX_ROWS, BOX_COLS), plane.shape, strict=True)
        )
        lungs[:] = 0
        lungs[rows, cols] = 255
    return lungs
