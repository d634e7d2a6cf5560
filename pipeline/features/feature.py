"""What the build asks of a feature."""

from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from cxrprep.pipeline.readers.options import View


class Feature(Protocol):
    """A frozen dataclass whose fields, all plain scalars with defaults, are everything that changes its output."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    revision: ClassVar[int]
    """Part of the key: raise it when the numbers change."""

    @property
    def dtype(self) -> str:
        """NumPy's name for the type of its values."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one image's result."""

    @property
    def view(self) -> View:
        """The plane that `compute` is given."""

    def compute(self, plane: NDArray[np.float32], seed: int) -> NDArray[Any]:
        """Return one image's result, leaving ``plane`` as it is. ``seed`` depends on the image alone."""
