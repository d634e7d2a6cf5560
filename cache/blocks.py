"""Rows that lie at even steps in one file, each with a checksum: a Zarr shard, or an array in a pack."""

import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import google_crc32c
import numpy as np
from numpy.typing import NDArray

Facts = dict[str, Any]
"""How one image was read: its decoder, window, inversion and so on."""


def checksum(data: bytes | NDArray[np.uint8]) -> int:
    """Return the CRC-32C, as Zarr's ``crc32c`` codec defines it."""
    return int(google_crc32c.value(data))


class _OpenFile:
    """Closes when the last reader lets go. Reads name their offset, so threads and forks can share it."""

    def __init__(self, path: str) -> None:
        self.file = open(path, "rb", buffering=0)  # noqa: SIM115
        self.descriptor = self.file.fileno()

    def __del__(self) -> None:
        if hasattr(self, "file"):
            self.file.close()


@functools.lru_cache(maxsize=128)  # Opening is slow on network file systems, and macOS allows 256 open files.
def _opened(path: str, _generation: int) -> _OpenFile:
    return _OpenFile(path)


@dataclass(frozen=True, kw_only=True, eq=False)
class Block:
    """Where a run of rows lies, and what its receipt says of them."""

    path: str
    generation: int
    """Differs when another file has taken this path."""
    start: int
    stride: int
    entries: Sequence[str]
    """What each row is filed under; empty for a row that is known to be damaged."""
    checksums: Sequence[int]
    facts: Callable[[], Sequence[Facts]]

    def read(self, row: int, out: NDArray[np.uint8]) -> bool:
        """Fill ``out`` with a row's bytes, and say whether they are the ones that the receipt promises."""
        try:
            file = _opened(self.path, self.generation)
            size = os.preadv(file.descriptor, [out.data], self.start + row * self.stride)
        except PermissionError:
            raise
        except OSError:
            return False
        return size == len(out) and checksum(out) == self.checksums[row]

    def damaged_rows(self, row_bytes: int) -> list[int]:
        """Read every row, and return those that fail their checksum."""
        buffer = np.empty(row_bytes, np.uint8)
        return [row for row in range(len(self.entries)) if not self.read(row, buffer)]


def places(blocks: Iterable[Block]) -> Iterator[tuple[str, tuple[Block, int]]]:
    """Yield each sound row's entry, with its block and its position there."""
    for block in blocks:
        for row, entry in enumerate(block.entries):
            if entry:
                yield entry, (block, row)
