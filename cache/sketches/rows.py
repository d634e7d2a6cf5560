"""The sketch: all that the copy search, the shortcuts and the audit need of one image."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cxrprep.cache.dataset import Dataset
from cxrprep.cache.recipes import SKETCH_FEATURE
from cxrprep.manifests.columns import DATASET

SIDE = 112
SLOTS = 192
"""Slot 0 describes the whole picture, and each of the others one keypoint."""

SKETCH = np.dtype(
    [
        ("thumbnail", "u1", (SIDE, SIDE)),
        ("codes", "<u8", (SLOTS, 2)),  # 128 bits a slot, all zero if it is unused.
        ("points", "u1", (SLOTS, 2)),  # x and y, in 256ths of the side.
    ]
)
"""One cached row, which is stored as its bytes.

Every revision starts with the same thumbnail, and one whose codes mean something else must have another size.
"""

FLAT = 1.0
"""The standard deviation, in grey levels of 255, below which a thumbnail shows nothing."""

BATCH = 1024
"""Rows read at a time, about 16 MB."""


class Sketches:
    """The sketches of some datasets laid end to end, read on demand.

    Each dataset may hold its own version. Of an earlier revision only the thumbnail is read, and the rest is zero.
    """

    def __init__(self, datasets: Sequence[Dataset]) -> None:
        pieces = list(_by_version(datasets))
        self._arrays = [data.array(SKETCH_FEATURE) for data, _ in pieces]
        for array in self._arrays:
            array.require_complete()
        self.keys = [array.recipe.key for array in self._arrays]
        self._array_of, self._row_of = np.empty((2, sum(map(len, self._arrays))), np.int64)
        for number, (_, positions) in enumerate(pieces):
            self._array_of[positions], self._row_of[positions] = number, np.arange(len(positions))

    def __len__(self) -> int:
        return len(self._row_of)

    def __getitem__(self, positions: ArrayLike) -> NDArray[np.void]:
        positions = np.asarray(positions, dtype=np.int64)
        rows = np.zeros((len(positions), SKETCH.itemsize), np.uint8)
        for number, array in enumerate(self._arrays):
            inside = self._array_of[positions] == number
            if inside.any():
                size = SKETCH.itemsize if array.recipe.row_bytes == SKETCH.itemsize else SIDE * SIDE
                rows[inside, :size] = array[self._row_of[positions[inside]]][:, :size]
        return rows.view(SKETCH)[:, 0]

    def facts(self) -> list[dict[str, Any]]:
        """Return how each image was read."""
        facts = [array.facts() for array in self._arrays]
        return [facts[array][row] for array, row in zip(self._array_of, self._row_of, strict=True)]

    def batches(self, positions: NDArray[np.int64] | None = None) -> Iterator[NDArray[np.void]]:
        """Yield the rows at ``positions``, or all of them, `BATCH` at a time."""
        positions = np.arange(len(self)) if positions is None else positions
        for start in range(0, len(positions), BATCH):
            yield self[positions[start : start + BATCH]]


def _by_version(datasets: Sequence[Dataset]) -> Iterator[tuple[Dataset, NDArray[np.int64]]]:
    """Yield each dataset and its rows' positions, dividing a pool whose datasets share no version of the sketch."""
    start = 0
    for data in datasets:
        if data.recipes(SKETCH_FEATURE) or len(data.records) == 1:
            yield data, start + np.arange(len(data))
        else:
            ids, names = (data.manifest[column].to_numpy() for column in ("id", DATASET))
            for record in data.records:
                own = np.flatnonzero(names == record.name)
                row_of = {id_: row for row, id_ in enumerate(record.listing.columns["id"])}
                rows = [row_of[id_] for id_ in ids[own]]
                yield Dataset(data.backend, record.name, [record], rows), start + own
        start += len(data)
