"""The hidden-lung control. It comes before MF and the moments, because their filters spread information."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from cxrprep.manifests.errors import UnreadableImageError
from cxrprep.pipeline.features.lungs import lungs_in
from cxrprep.pipeline.readers.options import View

if TYPE_CHECKING:
    from cxrprep.pipeline.readers.picture import Picture

WAYS_TO_HIDE = ("none", "auto", "box", "masks")

BOX_ROWS = (0.10, 0.90)
BOX_COLS = (0.08, 0.92)
"""The central box, as shares of the whole picture."""

_MASK_FLOOR = 0.02
"""A pixel is hidden if this much of it is lung: nearly any overlap, but not the ripple of a JPEG mask."""


def _span(shares: tuple[float, float], view: View) -> slice:
    start, stop = (np.array(shares) - view.crop) / (1 - 2 * view.crop) * view.size
    return slice(max(0, int(np.floor(start))), int(np.ceil(stop)))


def hide(
    plane: NDArray[np.float32],
    view: View,
    how: str,
    masks: Sequence["Picture"],
    lungs: NDArray[np.uint8] | None = None,
) -> NDArray[np.float32]:
    """Return ``plane`` with every pixel that touches the box, or the masks' non-zero area, set to black.

    Without ``masks``, ``auto`` hides the segmenter's ``lungs``, and the box if it found none.
    """
    if how == "none":
        return plane
    hidden = plane.copy()
    if how == "auto" and not masks and lungs is not None and lungs.any():
        hidden[lungs_in(view, lungs) > _MASK_FLOOR] = 0
    elif how == "box" or (how == "auto" and not masks):
        hidden[_span(BOX_ROWS, view), _span(BOX_COLS, view)] = 0
    elif not masks:
        raise UnreadableImageError("it has no lung mask, and the lungs are to be hidden by masks")
    else:
        hidden[sum(lung for mask in masks for lung in mask.views([view])) > _MASK_FLOOR] = 0
    return hidden
