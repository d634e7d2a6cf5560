"""Rows that lie at even steps in one file, each with a checksum: a Zarr shard, or an array in a pack."""

import bisect
import functools
import itertools
import os
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from fastcrc import crc32
from numpy.typing import NDArray

ReadFacts = dict[str, Any]
"""How one image was read: its decoder, window, inversion and so on."""

_READ_BYTES = 1 << 20


def checksum(data: bytes | NDArray[np.uint8]) -> int:
    """Return the CRC-32C, as Zarr's ``crc32c`` codec defines it. fastcrc takes half the time of Zarr's own."""
    return crc32.iscsi(data)  # type: ignore[arg-type]  # NumPy's stubs are no buffers before Python 3.12.


def row_checksums(rows: NDArray[Any]) -> list[int]:
    """Return the `checksum` of each row of an array."""
    return list(map(checksum, rows.reshape(len(rows), -1).view(np.uint8)))


class _OpenFile:
    """Closes when the last reader lets go. Reads name their offset, so threads and forks can share it."""

    def __init__(self, path: str) -> None:
        self.descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self.descriptor).atexit = False


@functools.lru_cache(maxsize=128)  # Opening is slow on network file systems, and macOS allows 256 open files.
def _open_shared(path: str, _generation: int) -> _OpenFile:
    return _OpenFile(path)


@dataclass(frozen=True, kw_only=True, eq=False)
class Block:
    """Where consecutive rows lie, and what its receipt says of them."""

    path: str
    generation: int
    """Differs when another file has taken this path."""
    start: int
    stride: int
    entries: Sequence[str]
    """What each row is filed under; empty for a row that is known to be damaged."""
    checksums: Sequence[int]
    facts: Callable[[], Sequence[ReadFacts]]

    def _fill(self, row: int, out: NDArray[np.uint8]) -> bool:
        try:
            file = _open_shared(self.path, self.generation)
            return os.preadv(file.descriptor, [out.data], self.start + row * self.stride) == out.size
        except PermissionError:
            raise
        except OSError:
            return False

    def read(self, row: int, out: NDArray[np.uint8]) -> bool:
        """Fill ``out`` with a row's bytes, and say whether they are the ones that the receipt records."""
        return self._fill(row, out) and checksum(out) == self.checksums[row]

    def damaged_rows(self, row_bytes: int) -> list[int]:
        """Read every row, and return those that fail their checksum."""
        step = max(1, _READ_BYTES // self.stride)
        buffer = np.empty((step, self.stride), np.uint8)
        damaged: list[int] = []
        for first in range(0, len(self.entries), step):
            expected = np.array(self.checksums[first : first + step], "<u4")
            rows = buffer[: len(expected)]
            sound = self._fill(first, rows) & (expected == [checksum(row) for row in rows[:, :row_bytes]])
            if self.stride > row_bytes:  # A shard keeps each checksum after its row, for other Zarr readers.
                sound &= expected == rows[:, row_bytes:].view("<u4")[:, 0]
            damaged += (first + np.flatnonzero(~sound)).tolist()
        return damaged


class RowIndex:
    """The block and row of each of some entries. Of two rows of one image, the later is taken."""

    def __init__(self, blocks: Sequence[Block], entries: Sequence[str]) -> None:
        self._blocks = blocks
        self._starts = [0, *itertools.accumulate(len(block.entries) for block in blocks)]
        number_of = dict(zip(itertools.chain(*(block.entries for block in blocks)), itertools.count()))
        number_of.pop("", None)
        self._numbers = np.fromiter(map(number_of.get, entries, itertools.repeat(-1)), np.int64, len(entries))

    def __getitem__(self, position: int) -> tuple[Block, int] | None:
        """Return an entry's block and its row there, or None if it has no sound row."""
        if (number := self._numbers.item(position)) < 0:
            return None
        index = bisect.bisect(self._starts, number) - 1
        return self._blocks[index], number - self._starts[index]

    def missing(self) -> list[int]:
        """Return the positions of the entries that have no sound row."""
        return np.flatnonzero(self._numbers < 0).tolist()
