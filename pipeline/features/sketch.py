"""A thumbnail and keypoints of each image, from which copies are found and shortcuts measured."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from cxrprep.cache.copies.layout import SKETCH
from cxrprep.pipeline.readers.options import View


@dataclass(frozen=True, kw_only=True)
class Sketch:
    """The bytes of one `cxrprep.cache.copies.layout.SKETCH` record."""

    revision: ClassVar[int] = 2
    dtype: ClassVar[str] = "uint8"

    @property
    def shape(self) -> tuple[int, ...]:
        return (SKETCH.itemsize,)

    @property
    def view(self) -> View:
        return View(size=224)

    def compute(self, plane: NDArray[np.float32], seed: int) -> NDArray[np.uint8]:
        from cxrprep.cache.copies.keypoints import sketch  # Imports OpenCV.

        return sketch(plane).view(np.uint8)
