"""A thumbnail and keypoints of each image, from which copies are found and shortcuts measured."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from cxrprep.cache.sketches.rows import SKETCH
from cxrprep.pipeline.readers.options import View


@dataclass(frozen=True, kw_only=True)
class Sketch:
    """The bytes of one `cxrprep.cache.sketches.rows.SKETCH` record."""

    revision: ClassVar[int] = 3
    dtype: ClassVar[str] = "uint8"

    @property
    def shape(self) -> tuple[int, ...]:
        """The record's length in bytes."""
        return (SKETCH.itemsize,)

    @property
    def view(self) -> View:
        """The whole picture, at the size that keypoints are found in."""
        return View(size=224)

    def compute(self, plane: NDArray[np.float32], seed: int) -> NDArray[np.uint8]:
        """Return the plane's record as bytes."""
        from cxrprep.cache.sketches.keypoints import sketch  # Imports OpenCV.

        return sketch(plane).view(np.uint8)
