"""The hidden-lung control. It comes before MF and the moments, because their filters spread information."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from cxrprep.manifests.errors import InputError, UnreadableImageError
from cxrprep.pipeline.readers.options import View

if TYPE_CHECKING:
    from cxrprep.pipeline.readers.picture import Picture

BOX_ROWS = (0.10, 0.90)
BOX_COLS = (0.08, 0.92)
"""The central box, as shares of the whole picture."""

_MASK_FLOOR = 0.02
"""A pixel is hidden if this much of it is lung: nearly any overlap, but not the ripple of a JPEG mask."""


def check(how: str) -> None:
    """Refuse an unknown way of hiding."""
    if how not in ("none", "box", "masks"):
        raise InputError(f"hide_lungs must be none, box or masks, not {how!r}.")


def _span(shares: tuple[float, float], view: View) -> slice:
    start, stop = (np.array(shares) - view.crop) / (1 - 2 * view.crop) * view.size
    return slice(max(0, int(np.floor(start))), int(np.ceil(stop)))


def hide(plane: NDArray[np.float32], view: View, how: str, mask: "Picture | None") -> NDArray[np.float32]:
    """Return ``plane`` with every pixel that touches the box, or the mask's non-zero part, set to black."""
    if how == "none":
        return plane
    hidden = plane.copy()
    if how == "box":
        hidden[_span(BOX_ROWS, view), _span(BOX_COLS, view)] = 0
    elif mask is None:
        raise UnreadableImageError("it has no lung mask, and the lungs are to be hidden by masks")
    else:
        (lung,) = mask.views([view])
        hidden[lung > _MASK_FLOOR] = 0
    return hidden
