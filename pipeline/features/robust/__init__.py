"""What ``--robust`` shows a feature in place of the picture: the lungs alone, with nothing left of how it was made.

`framing` cuts the lungs out, and `normalise` gives them one histogram and one spectrum. It comes before MF and the
moments, so that no frame or marker can spread into the lungs or set their contrast.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from cxrprep.pipeline.readers.options import View

if TYPE_CHECKING:
    from cxrprep.pipeline.readers.picture import Picture

REVISION = 2
"""Part of the key: raise it when the numbers change."""
VIEW = View(size=448)
"""The plane that the lungs are cut from."""
SIDE = 128
"""They are kept at this size. Finer detail is mostly that of the detector, the compression and the resampling."""


def lungs_alone(plane: NDArray[np.float32], masks: Sequence["Picture"] = ()) -> NDArray[np.float32]:
    """Return the normalised lungs of a plane of `VIEW`, as a square of `SIDE` pixels in [0, 1].

    Parameters
    ----------
    plane
        The whole picture.
    masks
        The user's lung masks. Without any, the segmenter finds the lungs.
    """
    from cxrprep.pipeline.features.robust.framing import cut_out  # These import OpenCV and numba.
    from cxrprep.pipeline.features.robust.normalise import normalise

    return normalise(*cut_out(plane, masks, SIDE))


def enlarged(lungs: NDArray[np.float32], view: View) -> NDArray[np.float32]:
    """Return `lungs_alone` at a feature's size. They have been cropped and stretched already."""
    from cxrprep.pipeline.resize import resize

    return resize(lungs, (view.size, view.size)).clip(0, 1)
