"""Contrast-limited adaptive histogram equalisation: the usual enhancement, against which MF can be judged."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from cxrprep.manifests.settings import require_range, require_whole
from cxrprep.pipeline.features.cxr import Grey, to_levels


@dataclass(frozen=True, kw_only=True)
class Clahe(Grey):
    """scikit-image's `equalize_adapthist` of the grey image at ``size`` pixels, with that function's defaults."""

    revision: ClassVar[int] = 1
    clip_limit: float = 0.01
    """The largest share of a tile's pixels that one of its 256 bins may keep. Higher gives more contrast."""
    tiles: int = 8
    """How many tiles lie along each side."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range("clip_limit", self.clip_limit, 0, 1)
        require_whole("tiles", self.tiles, 1, 64)

    def compute(self, plane: NDArray[np.float32], seed: int) -> NDArray[np.uint8]:
        """Return the equalised plane as 8-bit grey levels."""
        from skimage.exposure import equalize_adapthist

        if plane.min() == plane.max():  # scikit-image would turn its own rounding into a pattern.
            return to_levels(plane)
        tile = max(self.size // self.tiles, 1)
        return to_levels(equalize_adapthist(plane.clip(0, 1), kernel_size=tile, clip_limit=self.clip_limit))
