"""What ``--robust`` shows a feature in place of the picture: the lungs alone, with nothing left of how it was made.

`marks` paints out letters, `framing` cuts the lungs out, and `normalise` gives them one histogram and one spectrum.
That comes before MF and the moments, so that no frame or marker can spread into the lungs or set their contrast.
`variant` makes a second picture for training, which differs from the first by what a habit leaves.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from cxrprep.pipeline.readers.options import View

if TYPE_CHECKING:
    from cxrprep.pipeline.readers.picture import Picture

REVISION = 3
"""Part of the key: raise it when the numbers change."""
VIEW = View(size=448)
"""The plane that the lungs are cut from."""
SIDE = 128
"""They are kept at this size. Finer detail is mostly that of the detector, the compression and the resampling."""


class LungsAlone:
    """The normalised lungs of a picture, as squares of `SIDE` pixels in [0, 1].

    Parameters
    ----------
    plane
        The whole picture, as `VIEW` gives it.
    masks
        The user's lung masks. Without any, the segmenter finds the lungs.
    seed
        For the `variant`.
    """

    def __init__(self, plane: NDArray[np.float32], masks: Sequence["Picture"] = (), seed: int = 0) -> None:
        from cxrprep.pipeline.features.robust.framing import cut_out  # Those modules import OpenCV and numba.

        self._image, self._weight = cut_out(plane, masks, SIDE)
        self._seed = seed

    @cached_property
    def original(self) -> NDArray[np.float32]:
        """The lungs of the picture as it is."""
        from cxrprep.pipeline.features.robust.normalise import normalise

        return normalise(self._image, self._weight)

    @cached_property
    def variant(self) -> NDArray[np.float32]:
        """The same pixels, had the picture been made with another habit."""
        from cxrprep.pipeline.features.robust.normalise import normalise
        from cxrprep.pipeline.features.robust.variant import with_random_habit

        return normalise(with_random_habit(self._image, self._seed), self._weight)


def enlarged(lungs: NDArray[np.float32], view: View) -> NDArray[np.float32]:
    """Return `LungsAlone` at a feature's size. They have been cropped and stretched already."""
    from cxrprep.pipeline.resize import resize

    return resize(lungs, (view.size, view.size)).clip(0, 1)
