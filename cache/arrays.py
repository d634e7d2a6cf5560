"""One feature of a dataset, indexed like an array, with every row checked as it is read."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from cxrprep.cache.backends import Backend, CacheFolder
from cxrprep.cache.blocks import Block, ReadFacts, RowIndex
from cxrprep.cache.commands import Options, command
from cxrprep.cache.recipes import Recipe
from cxrprep.cache.records import DatasetRecord
from cxrprep.manifests.errors import CacheError
from cxrprep.manifests.wording import counted

FindRecord = Callable[[int], tuple[DatasetRecord, int]]
"""From a position to the row's dataset, and its number there."""


class FeatureArray:
    """Rows in the manifest's order. Reading one that is missing or damaged raises `CacheError`.

    Index it with an integer, a slice, a list or a mask, and then any further axes. It starts no threads
    and keeps no file position, so it works under a DataLoader, whether that forks or pickles it.

    Get one from a `Dataset`.

    Attributes
    ----------
    recipe : Recipe
        The version of the feature.
    shape, ndim, dtype
        As a NumPy array's. The first axis runs over the images.

    Examples
    --------
    >>> from cxrprep.cache import open_dataset
    >>> mf = open_dataset("cxr-cache", "demo")["mf"]
    >>> mf[0].shape, mf[[3, 1], 0].shape
    ((3, 224, 224), (2, 224, 224))
    """

    def __init__(self, backend: Backend, recipe: Recipe, identities: Sequence[str], find: FindRecord) -> None:
        self.recipe = recipe
        self.shape = (len(identities), *recipe.shape)
        self.ndim = len(self.shape)
        self.dtype = np.dtype(recipe.dtype)
        self._backend = backend
        self._entries = recipe.entries(identities)
        self._find_record = find
        self._locate()

    def _locate(self) -> None:
        self._index = RowIndex(self._backend.blocks(self.recipe), self._entries)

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
            place = self._index[position]
            if place is None or not place[0].read(place[1], buffer):
                self._read_again(position, buffer)
        if not rest:
            return rows
        # NumPy pairs a list of rows with lists on later axes, so the rows are indexed as they were asked for.
        if isinstance(first, slice):
            return rows[(slice(None), *rest)]
        numbers = np.arange(positions.size).reshape(positions.shape)
        return rows.reshape(-1, *self.recipe.shape)[(numbers, *rest)]

    def _positions(self, index: Any) -> NDArray[np.intp]:
        if isinstance(index, slice):
            return np.arange(*index.indices(len(self)))
        if type(index) is int and 0 <= index < len(self):  # As a DataLoader asks, for every image.
            return np.asarray(index)
        positions = np.asarray(index)
        if positions.dtype == bool and positions.shape == (len(self),):
            return np.flatnonzero(positions)
        if positions.size == 0:
            return positions.astype(np.intp)
        if positions.dtype.kind not in "iu":
            raise IndexError(f"Index rows with integers, a slice or a mask of length {len(self)}.")
        if positions.min() < -len(self) or positions.max() >= len(self):
            raise IndexError(f"A row index is out of range for {counted(len(self), 'row')}.")
        return positions.astype(np.intp) % len(self)

    def _read_again(self, position: int, buffer: NDArray[np.uint8]) -> None:
        """Look for the row afresh: a build may have mended it, or gc moved it, since this array was opened."""
        self._locate()
        block, row = self._require_row(position)
        if not block.read(row, buffer):
            self._backend.report_damage(block)
            raise self._error(position, f"is damaged in {block.path}")

    def _require_row(self, position: int) -> tuple[Block, int]:
        if (place := self._index[position]) is None:
            raise self._error(position, "is not in the cache")
        return place

    def _error(self, position: int, fault: str) -> CacheError:
        record, row = self._find_record(position)
        subject = f"The {self.recipe.feature} of image {record.column('id')[row]!r} in {record.name}"
        return CacheError(f"{subject} {fault}.\n{self.advice([position], 'Mend')}")

    def missing(self) -> list[int]:
        """Return the positions of rows that no build has finished, or that are known to be damaged.

        Returns
        -------
        list of int
            Ascending.
        """
        return self._index.missing()

    def _records(self, positions: Iterable[int]) -> list[DatasetRecord]:
        records = (self._find_record(position)[0] for position in positions)
        return list({record.name: record for record in records}.values())

    def _build_options(self, record: DatasetRecord) -> Options:
        (version,) = (version for version in record.versions if version.recipe.key == self.recipe.key)
        return {**record.listing.options, **version.options}

    def _outdated(self, records: Sequence[DatasetRecord]) -> list[str]:
        """Return the datasets in which no build can add to this version. A pack's rows can be packed again."""
        return [
            r.name for r in records if r.successor(self.recipe) and isinstance(self._backend, CacheFolder)
        ]

    def remedy(self, positions: Iterable[int]) -> str:
        """Return the command that builds these rows, or that removes a version which a later one has replaced.

        Parameters
        ----------
        positions : iterable of int
            Rows that are missing or damaged.

        Returns
        -------
        str
            A line for a shell; empty if there are no positions.
        """
        records = self._records(positions)
        if outdated := self._outdated(records):
            return command("cxrprep gc", {"forget": self.recipe.key, "cache": self._backend.path}, outdated)
        return self._backend.remedy(*map(self._build_options, records)) if records else ""

    def advice(self, positions: Sequence[int], verb: str = "Finish") -> str:
        """Return the `remedy` in a sentence.

        Parameters
        ----------
        positions : sequence of int
            Rows that are missing or damaged.
        verb : str
            The sentence's first word.

        Returns
        -------
        str
        """
        if self._outdated(self._records(positions)):
            return (
                f"An earlier cxrprep computed {self.recipe.key}, and a newer version has taken its place. "
                f"Remove it with: {self.remedy(positions)}"
            )
        return f"{verb} it with: {self.remedy(positions)}"

    def require_complete(self) -> None:
        """Raise `CacheError`, with the command that finishes the cache, unless every row is there."""
        if missing := self.missing():
            names = ", ".join(record.name for record in self._records(missing))
            raise CacheError(
                f"The {self.recipe.feature} cache for {names} holds "
                f"{len(self) - len(missing):,} of {counted(len(self), 'image')}.\n{self.advice(missing)}"
            )

    def _facts(self, positions: Sequence[int]) -> list[ReadFacts]:
        found = list(map(self._require_row, positions))
        if not all(os.path.exists(block.path) for block in {block for block, _ in found}):
            self._locate()  # gc has moved some rows.
            found = list(map(self._require_row, positions))
        receipts = {block: block.facts() for block in {block for block, _ in found}}
        return [receipts[block][row] for block, row in found]

    def facts(self) -> list[ReadFacts]:
        """Return how each row's image was read.

        Returns
        -------
        list of dict
            For each row: the file's format and size, the decoder, the window, the software's versions and so on.
        """
        return self._facts(range(len(self)))

    def provenance(self, position: int) -> dict[str, Any]:
        """Return where one row came from, how it was computed and where it lies.

        Parameters
        ----------
        position : int
            The row.

        Returns
        -------
        dict
            Its dataset, id, path and digest; the build's command, key and settings; its file, row and
            checksum in the cache; and its `facts`.
        """
        (facts,) = self._facts([position])
        block, row = self._require_row(position)
        record, listed = self._find_record(position)
        return {
            "dataset": record.name,
            **record.id_and_path(listed),
            "command": command("cxrprep build", self._build_options(record)),
            "digest": self._entries[position],
            "key": self.recipe.key,
            "settings": dict(self.recipe.settings),
            "file": block.path,
            "row": row,
            "crc32c": block.checksums[row],
            **facts,
        }
