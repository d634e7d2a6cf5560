"""The multi-feature image MF = (LwPA, LPE, ELEA) of Qi et al. (2021), reconstructed.

`enhance` runs the steps: local phase and energy (`monogenic`), then the attenuation (`transmission`, with its `kirsch`
filters). The compiled code is imported on first use, so that settings cost nothing to make.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cxrprep.manifests.errors import InputError
from cxrprep.pipeline.features.checks import real_array
from cxrprep.pipeline.features.cxr import Grey, to_levels
from cxrprep.pipeline.readers.options import View

WORKING_SIZE = 512


def multi_feature(image: ArrayLike) -> NDArray[np.float32]:
    """Return the local-phase enhancement of one grey image with bone bright, at the image's own size.

    The channels are the local weighted mean phase angle (LwPA), the weighted local phase energy (LPE) and the
    enhanced local energy attenuation (ELEA). The filters' wavelengths scale with the image. Gain and offset
    change nothing, and a flat image gives zeros. For a picture, show ``mf[[2, 0, 1]]`` as red, green and blue.

    Parameters
    ----------
    image : (H, W) array
        Finite numbers, with H and W at least 3.

    Returns
    -------
    (3, H, W) float32 array
        LwPA, LPE and ELEA, each in [0, 1].

    Raises
    ------
    InputError
        If ``image`` is not one grey plane of finite numbers.

    References
    ----------
    Qi, Brown, Foran, Nosher and Hacihaliloglu (2021), IJCARS, arXiv:2011.03585.

    Examples
    --------
    >>> multi_feature(np.eye(48, 64)).shape
    (3, 48, 64)
    """
    plane = real_array("image", image)
    if plane.ndim != 2 or min(plane.shape) < 3:
        raise InputError(
            f"image must be one grey plane of at least 3 x 3 pixels, got shape {plane.shape}. "
            "Make a colour image grey, and pass a stack one image at a time."
        )
    from cxrprep.pipeline.features.mf.enhance import enhance

    return enhance(plane)


@dataclass(frozen=True, kw_only=True)
class MultiFeature(Grey):
    """MF computed at 512 x 512 and resized to a square of ``size`` pixels."""

    revision: ClassVar[int] = 1

    @property
    def shape(self) -> tuple[int, ...]:
        """Channels (LwPA, LPE, ELEA), rows and columns."""
        return (3, self.size, self.size)

    @property
    def view(self) -> View:
        """The whole picture, at the size that MF is computed at."""
        return View(size=WORKING_SIZE)

    def compute(self, plane: NDArray[np.float32], seed: int) -> NDArray[np.uint8]:
        """Return the plane's MF, resized, as 8-bit levels."""
        from cxrprep.pipeline.resize import resize

        return to_levels(resize(multi_feature(plane), (self.size, self.size)))
