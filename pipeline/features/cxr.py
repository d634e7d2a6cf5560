"""The grey image itself, at the network's size."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from cxrprep.manifests.settings import require_whole
from cxrprep.pipeline.readers.options import MAX_SIZE, View


def to_levels(image: NDArray[np.float32]) -> NDArray[np.uint8]:
    """Return the 8-bit form, ``floor(255 * image + 0.5)``, of values in [0, 1]."""
    levels = image * np.float32(255)
    levels += np.float32(0.5)
    return levels.clip(0, 255, out=levels).astype(np.uint8)


@dataclass(frozen=True, kw_only=True)
class Grey:
    """The picture with bone bright, resized to a square of ``size`` pixels."""

    revision: ClassVar[int] = 1
    dtype: ClassVar[str] = "uint8"
    size: int = 224

    def __post_init__(self) -> None:
        require_whole("size", self.size, 1, MAX_SIZE)

    @property
    def shape(self) -> tuple[int, ...]:
        """Rows and columns."""
        return (self.size, self.size)

    @property
    def view(self) -> View:
        """The whole picture, at the cached size."""
        return View(size=self.size)

    def compute(self, plane: NDArray[np.float32], seed: int) -> NDArray[np.uint8]:
        """Return the plane as 8-bit grey levels."""
        return to_levels(plane)
