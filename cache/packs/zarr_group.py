"""Datasets in a plain Zarr group. Chunks are not compressed, so their rows are read just as a shard's are.

zarr-python writes it but does not read it here: that would give a lost chunk as zeros, and needs threads.
"""

import functools
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cxrprep.cache import layout
from cxrprep.cache.blocks import Block, ReadFacts, checksum
from cxrprep.cache.files import read_json_gz
from cxrprep.cache.packs.pack import FORMAT_ATTRIBUTE, ORIGIN_ATTRIBUTE, Pack
from cxrprep.cache.recipes import Recipe

METADATA = "zarr.json"
ARRAYS_ATTRIBUTE = "arrays"
"""Of the top group: for each dataset, the name of each key's array."""
RECORDS = "_cxrprep"
"""The group, in each dataset's, whose arrays hold gzipped JSON."""

_CHECKSUM_BYTES = 4


def is_zarr(path: Path) -> bool:
    """Say whether a path is the folder of a Zarr v3 group or array."""
    return (path / METADATA).is_file()


class _Facts:
    """How an array's images were read. All of its chunks share one file, which is parsed once."""

    def __init__(self, pack: "ZarrPack", dataset: str, key: str) -> None:
        self._place = pack, dataset, f"facts-{key}"

    @functools.cached_property
    def _rows(self) -> list[ReadFacts]:
        return list(ZarrPack.read_json(*self._place))

    def between(self, rows: slice) -> Sequence[ReadFacts]:
        return self._rows[rows]


class ZarrPack(Pack):
    """A folder that ``cxrprep pack`` wrote, as a `Backend`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        layout.check_format(self._attribute(FORMAT_ATTRIBUTE), path)

    def _attribute(self, name: str) -> Any:
        try:
            return json.loads((self.path / METADATA).read_bytes())["attributes"][name]
        except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
            raise self._not_whole(f"its {METADATA} gives no {name}") from error

    def read_json(self, dataset: str, name: str) -> Any:
        """Read one of a dataset's `RECORDS`."""
        try:
            return read_json_gz(self.path / dataset / RECORDS / name / "c.0")
        except FileNotFoundError as error:
            raise self._not_whole(f"{error.filename} is missing") from error

    def _record_json(self, name: str) -> Any:
        return self.read_json(name, "record")

    def names(self) -> list[str]:
        """Return the names of the packed datasets, sorted."""
        return sorted(self._attribute(ARRAYS_ATTRIBUTE))

    def origin(self) -> Path:
        """Return the cache that it was packed from."""
        return Path(self._attribute(ORIGIN_ATTRIBUTE))

    def blocks(self, recipe: Recipe) -> list[Block]:
        """Return each chunk of a version. One that is lost or cut short is left out, so its rows are missing."""
        return [block for block, is_whole in self._chunks(recipe) if is_whole]

    def _chunks(self, recipe: Recipe) -> list[tuple[Block, bool]]:
        chunks = []
        for dataset, arrays in self._attribute(ARRAYS_ATTRIBUTE).items():
            if recipe.key not in arrays:
                continue
            receipt, facts = (
                self.read_json(dataset, f"receipt-{recipe.key}"),
                _Facts(self, dataset, recipe.key),
            )
            step = receipt["chunk_rows"]
            for number in range(math.ceil(len(receipt["entries"]) / step)):
                path = self.path / dataset / arrays[recipe.key] / (f"c.{number}" + ".0" * len(recipe.shape))
                rows = slice(number * step, (number + 1) * step)
                status = path.stat() if path.is_file() else None
                block = Block(
                    path=str(path),
                    generation=status.st_ctime_ns if status else 0,
                    start=0,
                    stride=recipe.row_bytes,
                    entries=receipt["entries"][rows],
                    checksums=receipt["checksums"][rows],
                    facts=functools.partial(facts.between, rows),
                )
                size = step * recipe.row_bytes + _CHECKSUM_BYTES
                chunks.append((block, status is not None and status.st_size == size))
        return chunks

    def check(self, recipe: Recipe) -> tuple[set[str], list[str]]:
        """Read every row of a version. One fails too if other Zarr readers could not get it."""
        damaged: set[str] = set()
        unusable = []
        for block, is_whole in self._chunks(recipe):
            block.facts()
            if not is_whole:
                damaged.update(block.entries)
                unusable.append(f"{block.path} is missing or has the wrong size.")
            elif rows := block.damaged_rows(recipe.row_bytes):
                damaged.update(block.entries[row] for row in rows)
            elif not _opens_in_zarr(Path(block.path), recipe):
                damaged.update(block.entries)
        return damaged, unusable


def _opens_in_zarr(chunk: Path, recipe: Recipe) -> bool:
    """Say whether a chunk's own checksum holds, and its array's metadata describes such rows."""
    try:
        array = json.loads(chunk.with_name(METADATA).read_bytes())
        described = tuple(array["shape"][1:]), array["data_type"]
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return False
    data = chunk.read_bytes()
    stored = int.from_bytes(data[-_CHECKSUM_BYTES:], "little")
    return described == (recipe.shape, recipe.dtype) and checksum(data[:-_CHECKSUM_BYTES]) == stored
