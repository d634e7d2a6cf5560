"""Where the lungs are: by the user's masks if an image has any, else by the built-in `segmenter`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cxrprep.cache.lungs import INSIDE, SIDE
from cxrprep.pipeline.features.cxr import to_levels
from cxrprep.pipeline.features.lungs.segmenter import segment
from cxrprep.pipeline.readers.options import View

if TYPE_CHECKING:
    from cxrprep.pipeline.readers.picture import Picture

__all__ = ["Lungs", "lung_mask", "lungs_in"]

FRONTAL = 3.0
"""The log odds that a frontal chest must reach. Real pictures of other things score above the synthetic ones."""
_EDGE = 6.0
"""The log odds rise by about this much across one pixel of a clear outline."""
_FRAGMENT = 0.1
"""A region under this share of the largest is no lung."""


@dataclass(frozen=True, kw_only=True)
class Lungs:
    """The share of each pixel that is lung, from 0 to 255. It is all 0 unless the picture is a frontal chest."""

    revision: ClassVar[int] = 1
    dtype: ClassVar[str] = "uint8"

    @property
    def shape(self) -> tuple[int, ...]:
        """Rows and columns, which span the whole picture."""
        return (SIDE, SIDE)

    @property
    def view(self) -> View:
        """The plane that every build makes for the sketch."""
        return View(size=2 * SIDE)

    def compute(self, plane: NDArray[np.float32], seed: int) -> NDArray[np.uint8]:
        """Return the segmenter's lungs."""
        from cxrprep.pipeline.resize import resize  # Imports numba.

        odds, frontal = segment(resize(plane, (SIDE, SIDE)))
        if frontal < FRONTAL:
            return np.zeros(self.shape, np.uint8)
        return _two_whole_lungs(to_levels(odds / np.float32(_EDGE) + np.float32(0.5)))

    def find(self, plane: NDArray[np.float32], masks: Sequence["Picture"]) -> NDArray[np.uint8]:
        """Return the union of the user's masks, or without any the segmenter's lungs."""
        if not masks:
            return self.compute(plane, 0)
        return to_levels(np.sum([mask.views([View(size=SIDE)])[0] for mask in masks], axis=0))


def _two_whole_lungs(lungs: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Keep the two largest regions with their soft edges, and fill their holes."""
    import cv2

    outlines, _ = cv2.findContours(
        (lungs >= INSIDE).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    largest = sorted(outlines, key=cv2.contourArea, reverse=True)[:2]
    kept = [each for each in largest if cv2.contourArea(each) > _FRAGMENT * cv2.contourArea(largest[0])]
    inside = cv2.drawContours(np.zeros_like(lungs), kept, -1, (255,), cv2.FILLED)
    square = np.ones((3, 3), np.uint8)
    return lungs.clip(cv2.erode(inside, square), cv2.dilate(inside, square))


def lungs_in(view: View, lungs: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Return the share of each of a view's pixels that is lung, given the whole picture's `Lungs`."""
    from cxrprep.pipeline.resize import resize

    margin = round(view.crop * view.size / (1 - 2 * view.crop))
    whole = resize(lungs, (view.size + 2 * margin,) * 2)
    return whole[margin : margin + view.size, margin : margin + view.size] / np.float32(255)


def lung_mask(image: ArrayLike) -> NDArray[np.bool_]:
    """Return where the lungs are in a frontal chest radiograph.

    The mask is model-labelled, by a small U-Net that comes with cxrprep and needs no torch.

    Parameters
    ----------
    image : (rows, cols) array
        Grey values in any range with bone bright, as `read_image` gives them.

    Returns
    -------
    (rows, cols) array of bool
        Both lungs, including the part behind the heart. All False if the picture is not an upright frontal chest.

    Raises
    ------
    ValueError
        If ``image`` is not one grey picture of finite values.

    Examples
    --------
    >>> from cxrprep.pipeline import read_image
    >>> image = read_image("chest.dcm")
    >>> mask = lung_mask(image)
    >>> mask.shape == image.shape, bool(0.1 < mask.mean() < 0.6)
    (True, True)
    >>> bool(lung_mask(np.zeros((64, 64))).any())
    False
    """
    from cxrprep.pipeline.resize import resize

    grey, feature = np.asarray(image), Lungs()
    if grey.ndim != 2:
        raise ValueError(f"lung_mask takes one grey picture, (rows, cols); got the shape {grey.shape}.")
    plane = resize(grey, (feature.view.size,) * 2)
    if not np.isfinite(plane).all():
        raise ValueError("lung_mask takes finite values, and the image has NaN or infinity.")
    return resize(feature.compute(plane, 0), grey.shape) > INSIDE - 0.5
