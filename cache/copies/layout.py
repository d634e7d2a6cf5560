"""The sketch: all that the copy search, the simple baselines and the audit need of one image."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    from cxrprep.cache import Dataset

SIDE = 112
SLOTS = 96
"""Slot 0 describes the whole picture, and each of the others one keypoint."""

SKETCH = np.dtype(
    [
        ("thumbnail", "u1", (SIDE, SIDE)),
        ("codes", "<u8", (SLOTS, 2)),  # 128 bits a slot, all zero if it is unused.
        ("points", "u1", (SLOTS, 2)),  # x and y, in 256ths of the side.
    ]
)
"""One cached row, which is stored as its bytes."""

FLAT = 1.0
"""The standard deviation, in grey levels of 255, below which a thumbnail shows nothing."""

BATCH = 1024
"""Rows read at a time, about 15 MB."""


class Sketches:
    """The sketches of some datasets laid end to end, read on demand."""

    def __init__(self, datasets: Sequence["Dataset"]) -> None:
        self._arrays = [data.array("sketch") for data in datasets]
        for array in self._arrays:
            array.require_complete()
        self.keys = [array.recipe.key for array in self._arrays]
        self._starts = np.cumsum([0, *map(len, self._arrays)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __getitem__(self, positions: ArrayLike) -> NDArray[np.void]:
        positions = np.asarray(positions, dtype=np.int64)
        rows = np.empty((len(positions), SKETCH.itemsize), np.uint8)
        for array, start in zip(self._arrays, self._starts, strict=False):
            inside = (positions >= start) & (positions < start + len(array))
            if inside.any():
                rows[inside] = array[positions[inside] - start]
        return rows.view(SKETCH)[:, 0]

    def batches(self, positions: NDArray[np.int64] | None = None) -> Iterator[NDArray[np.void]]:
        """Yield the rows at ``positions``, or all of them, `BATCH` at a time."""
        positions = np.arange(len(self)) if positions is None else positions
        for start in range(0, len(positions), BATCH):
            yield self[positions[start : start + BATCH]]
