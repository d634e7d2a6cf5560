"""One feature of a dataset, indexed like an array, with every row checked as it is read."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from cxrprep.cache.blocks import Block, Facts, Places
from cxrprep.cache.recipes import Recipe
from cxrprep.cache.shelves import Shelf
from cxrprep.manifests.errors import CacheError

Describe = Callable[[int], dict[str, str]]
"""From a position to the row's ``dataset``, ``id``, ``path`` and the ``command`` that builds it."""


class FeatureArray:
    """Rows in the manifest's order. Reading one that is missing or damaged raises `CacheError`.

    Index it with an integer, a slice, a list or a mask, and then any further axes. It starts no threads
    and keeps no file position, so it works under a DataLoader, whether that forks or pickles it.
    """

    def __init__(self, shelf: Shelf, recipe: Recipe, identities: Sequence[str], describe: Describe) -> None:
        self.recipe = recipe
        self.shape = (len(identities), *recipe.shape)
        self.ndim = len(self.shape)
        self.dtype = np.dtype(recipe.dtype)
        self._shelf = shelf
        self._entries = recipe.entries(identities)
        self._describe = describe
        self._locate()

    def _locate(self) -> None:
        self._places = Places(self._shelf.blocks(self.recipe), self._entries)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<FeatureArray {self.recipe.key}: {self.dtype} {self.shape}>"

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return (self[position] for position in range(len(self)))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype=dtype)

    def __getitem__(self, index: Any) -> NDArray[Any]:
        first, *rest = index if isinstance(index, tuple) else (index,)
        if first is Ellipsis:
            return self[:][index]
        positions = self._positions(first)
        rows = np.empty((*positions.shape, *self.recipe.shape), self.dtype)
        buffers = rows.reshape(-1).view(np.uint8).reshape(-1, self.recipe.row_bytes)
        for position, buffer in zip(positions.ravel().tolist(), buffers, strict=True):
            place = self._places[position]
            if place is None or not place[0].read(place[1], buffer):
                self._read_again(position, buffer)
        if not rest:
            return rows
        # NumPy pairs a list of rows with lists on later axes, so the rows are indexed as they were asked for.
        if isinstance(first, slice):
            return rows[(slice(None), *rest)]
        return rows.reshape(-1, *self.recipe.shape)[
            (np.arange(positions.size).reshape(positions.shape), *rest)
        ]

    def _positions(self, index: Any) -> NDArray[np.intp]:
        if isinstance(index, slice):
            return np.arange(*index.indices(len(self)))
        positions = np.asarray(index)
        if positions.dtype == bool and positions.shape == (len(self),):
            return np.flatnonzero(positions)
        if positions.size == 0:
            return positions.astype(np.intp)
        if positions.dtype.kind not in "iu":
            raise IndexError(f"index rows with integers, a slice or a mask of length {len(self)}")
        if positions.min() < -len(self) or positions.max() >= len(self):
            raise IndexError(f"a row index is out of range for {len(self)} rows")
        return positions.astype(np.intp) % len(self)

    def _read_again(self, position: int, buffer: NDArray[np.uint8]) -> None:
        """Look for the row afresh: a build may have mended it, or gc moved it, since this array was opened."""
        self._locate()
        block, row = self._place(position)
        if not block.read(row, buffer):
            self._shelf.suspect(block)
            raise self._error(position, f"is damaged in {block.path}")

    def _place(self, position: int) -> tuple[Block, int]:
        place = self._places[position]
        if place is None:
            raise self._error(position, "is not in the cache")
        return place

    def _error(self, position: int, fault: str) -> CacheError:
        row = self._describe(position)
        return CacheError(
            f"the {self.recipe.feature} of image {row['id']!r} in {row['dataset']} {fault}.\n"
            f"Mend it with: {self.remedy([position])}"
        )

    def missing(self) -> list[int]:
        """Return the positions of rows that no build has finished, or that are known to be damaged."""
        return self._places.missing()

    def remedy(self, positions: Iterable[int]) -> str:
        """Return the command that builds these rows."""
        commands = dict.fromkeys(self._describe(position)["command"] for position in positions)
        return " && ".join(map(self._shelf.remedy, commands))

    def require_complete(self) -> None:
        """Raise `CacheError`, with the command that finishes the cache, unless every row is there."""
        if missing := self.missing():
            names = dict.fromkeys(self._describe(position)["dataset"] for position in missing)
            raise CacheError(
                f"the {self.recipe.feature} cache for {', '.join(names)} holds "
                f"{len(self) - len(missing):,} of {len(self):,} images.\nFinish it with: {self.remedy(missing)}"
            )

    def _facts(self, positions: Sequence[int]) -> list[Facts]:
        found = list(map(self._place, positions))
        if not all(os.path.exists(block.path) for block in {block for block, _ in found}):
            self._locate()  # gc has moved some rows.
            found = list(map(self._place, positions))
        receipts = {block: block.facts() for block in {block for block, _ in found}}
        return [receipts[block][row] for block, row in found]

    def facts(self) -> list[Facts]:
        """Return how each row's image was read."""
        return self._facts(range(len(self)))

    def provenance(self, position: int) -> dict[str, Any]:
        """Return where one row came from, how it was computed and where it lies."""
        (facts,) = self._facts([position])
        block, row = self._place(position)
        return {
            **self._describe(position),
            "digest": self._entries[position],
            "key": self.recipe.key,
            "settings": dict(self.recipe.settings),
            "file": block.path,
            "row": row,
            "crc32c": block.checksums[row],
            **facts,
        }
