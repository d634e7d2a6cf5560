"""Paints out letters and other thin marks that are burnt into a picture.

Only the strokes are painted, so that the anatomy between them stays. A smooth patch in the place of a word would give
the word away.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from cxrprep.pipeline.readers.picture import Plane

_WINDOW = 21
"""The side of a median filter that takes out bold strokes from a plane of `VIEW`."""
_CORE, _STROKE = 5.5, 2.5
"""How far a mark's core and the rest of it stand out, in multiples of the picture's own detail. Ribs reach about 4,
however the picture was sharpened."""
_REACH = 12
"""A stroke lies within this many pixels of a core."""
_FRINGE = 2


def without_marks(plane: Plane) -> Plane:
    """Return a plane in [0, 1] with its thin marks, bright or dark, filled in from their surroundings."""
    levels = np.rint(255 * plane.clip(0, 1)).astype(np.uint8)
    excess = cv2.absdiff(levels, cv2.medianBlur(levels, _WINDOW))
    middle = tuple(slice(side // 5, side - side // 5, 2) for side in plane.shape)
    detail = max(1.0, float(np.percentile(excess[middle], 90)))
    marks = grown(grown(excess > _CORE * detail, _REACH) & (excess > _STROKE * detail), _FRINGE)
    if not marks.any():
        return plane
    return np.asarray(cv2.inpaint(255 * plane, marks.view(np.uint8), 2, cv2.INPAINT_NS) / 255, np.float32)


def grown(region: NDArray[np.bool_], radius: int) -> NDArray[np.bool_]:
    """Return the pixels within ``radius`` of a region."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)
    return cv2.dilate(region.view(np.uint8), disc) > 0
