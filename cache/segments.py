"""A segment: one Zarr v3 array of one shard, with its receipt, in a folder that appears in a single rename.

No two writers ever share a segment and a published one never changes, so there is nothing to lock,
and a shard and its receipt always come from the same run.
"""

import contextlib
import functools
import json
import os
import re
import secrets
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cxrprep.cache import files
from cxrprep.cache.blocks import Block, ReadFacts, checksum
from cxrprep.cache.commands import command
from cxrprep.cache.recipes import Recipe
from cxrprep.manifests.errors import CacheError

NAME = re.compile(r"[0-9a-f]{16}")
MAX_ROWS = 1024
RECEIPT = "receipt.json.gz"
FACTS = "facts.json.gz"
"""How each row's image was read, which is slow to parse and seldom wanted. Format 1 keeps it in the receipt."""
DAMAGED = "damaged.json.gz"
_CHECKSUM_BYTES = 4


def _shard_name(recipe: Recipe) -> str:
    return "c" + ".0" * (1 + len(recipe.shape))


def _shard_index(recipe: Recipe, rows: int) -> bytes:
    stride = recipe.row_bytes + _CHECKSUM_BYTES
    offsets_and_sizes = np.stack([np.arange(rows) * stride, np.full(rows, stride)], axis=1)
    index = offsets_and_sizes.astype("<u8").tobytes()
    return index + checksum(index).to_bytes(_CHECKSUM_BYTES, "little")


def _metadata(recipe: Recipe, rows: int) -> bytes:
    codecs = [{"name": "bytes", "configuration": {"endian": "little"}}, {"name": "crc32c"}]
    sharding = {
        "chunk_shape": [1, *recipe.shape],
        "codecs": codecs,
        "index_codecs": codecs,
        "index_location": "end",
    }
    array = {
        "zarr_format": 3,
        "node_type": "array",
        "shape": [rows, *recipe.shape],
        "data_type": recipe.dtype,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [rows, *recipe.shape]}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "fill_value": 0,
        "codecs": [{"name": "sharding_indexed", "configuration": sharding}],
    }
    return json.dumps(array).encode()


class SegmentWriter:
    """Streams rows to disk, so memory stays at one row. Nothing is visible until `publish`."""

    def __init__(self, store: Path, recipe: Recipe) -> None:
        self._recipe = recipe
        self._folder = store / secrets.token_hex(8)
        self._partial = files.partial_beside(self._folder)
        self._partial.mkdir()
        self._shard = (self._partial / _shard_name(recipe)).open("wb")
        self._receipt: dict[str, Any] = {"key": recipe.key, "entries": [], "checksums": []}
        self._facts: list[ReadFacts] = []

    def __len__(self) -> int:
        return len(self._facts)

    def append(self, entry: str, row: NDArray[Any], facts: ReadFacts) -> None:
        """Add one image's result."""
        recipe = self._recipe
        if row.shape != recipe.shape or row.dtype != recipe.dtype:
            raise ValueError(f"{recipe.key} holds {recipe.dtype} {recipe.shape}, not {row.dtype} {row.shape}")
        data = np.ascontiguousarray(row).reshape(-1).view(np.uint8)
        crc = checksum(data)
        self._shard.write(data.data)
        self._shard.write(crc.to_bytes(_CHECKSUM_BYTES, "little"))
        self._receipt["entries"].append(entry)
        self._receipt["checksums"].append(crc)
        self._facts.append(facts)

    def publish(self, versions: dict[str, str]) -> None:
        """Finish the shard and make its rows exist. ``versions`` names the software that computed them."""
        self._shard.write(_shard_index(self._recipe, len(self)))
        self._shard.close()
        # A past, even second: every file system can hold it, and any later write to the shard moves it.
        modified = int(time.time()) // 2 * 2 - 10
        os.utime(self._shard.name, (modified, modified))
        (self._partial / "zarr.json").write_bytes(_metadata(self._recipe, len(self)))
        receipt = self._receipt | {"modified": modified, "versions": versions}
        (self._partial / RECEIPT).write_bytes(files.dump_json_gz(receipt))
        (self._partial / FACTS).write_bytes(files.dump_json_gz(self._facts))
        for path in (*self._partial.iterdir(), self._partial):
            files.sync(path)
        self._partial.rename(self._folder)
        files.sync(self._folder.parent)

    def discard(self) -> None:
        """Remove whatever has not been published."""
        with contextlib.suppress(OSError):  # On a full disk even closing fails.
            self._shard.close()
        shutil.rmtree(self._partial, ignore_errors=True)


def _read_facts(folder: Path) -> Sequence[ReadFacts]:
    receipt = files.read_json_gz(folder / RECEIPT)
    try:
        facts = receipt["facts"] if "facts" in receipt else files.read_json_gz(folder / FACTS)
    except (CacheError, FileNotFoundError) as error:
        verify = command("cxrprep verify", {"cache": folder.parents[2]})
        raise CacheError(f"{folder / FACTS} is missing or damaged. See what to do with: {verify}") from error
    return [row | {"versions": receipt["versions"]} for row in facts]


class Segment:
    """A published segment. Opening one whose receipt or shard is lost or cut short raises `CacheError`."""

    def __init__(self, folder: Path, recipe: Recipe) -> None:
        self.folder = folder
        self._recipe = recipe
        self._shard = folder / _shard_name(recipe)
        try:
            receipt = files.read_json_gz(folder / RECEIPT)
            status = self._shard.stat()
        except FileNotFoundError as error:
            raise CacheError(f"{error.filename} is missing.") from error
        self.versions: dict[str, str] = receipt["versions"]
        self._entries: list[str] = receipt["entries"]
        self._modified: int = receipt["modified"]
        self._has_facts_file = "facts" not in receipt
        self.touched = status.st_mtime != self._modified
        """Whether the shard was written to, copied, or found faulty by a reader since it was last checked."""
        stride = recipe.row_bytes + _CHECKSUM_BYTES
        size = len(self._entries) * (stride + 16) + _CHECKSUM_BYTES  # The index has 16 bytes a row.
        if receipt["key"] != recipe.key or status.st_size != size:
            raise CacheError(f"{self._shard} is not the file that its receipt describes.")
        self._visible = list(self._entries)
        self.block = Block(
            path=str(self._shard),
            generation=status.st_ctime_ns,
            start=0,
            stride=stride,
            entries=self._visible,
            checksums=receipt["checksums"],
            facts=functools.partial(_read_facts, folder),
        )
        try:
            self._hide(files.read_json_gz(folder / DAMAGED))
        except FileNotFoundError:
            pass
        except CacheError:
            self.touched = True

    def _hide(self, damaged: Sequence[int]) -> None:
        self._visible[:] = self._entries
        for row in damaged:
            self._visible[row] = ""

    def has_sound_facts(self) -> bool:
        """Say whether the record of how each image was read passes its checksum."""
        return not self._has_facts_file or files.is_sound_gz(self.folder / FACTS)

    def check(self) -> list[str]:
        """Read the whole shard, hide its damaged rows from readers and builds, and return their entries."""
        rows = len(self._entries)
        index = _shard_index(self._recipe, rows)
        damaged = self.block.damaged_rows(self._recipe.row_bytes)
        with self._shard.open("rb", buffering=0) as shard:
            if os.pread(shard.fileno(), len(index), rows * self.block.stride) != index:
                damaged = list(range(rows))  # Other Zarr readers can find none of them.
        if not self.has_sound_facts():
            damaged = list(range(rows))  # Only reading the images again can tell how they were read.
        self._hide(damaged)
        with contextlib.suppress(OSError):  # A read-only cache can be checked, though not marked.
            if damaged:
                files.write_json_gz(self.folder / DAMAGED, damaged)
            else:
                (self.folder / DAMAGED).unlink(missing_ok=True)
            os.utime(self._shard, (self._modified, self._modified))
        return [self._entries[row] for row in damaged]

    def restore_metadata(self) -> None:
        """Write ``zarr.json`` again if it is not what the receipt implies."""
        restore(self.folder / "zarr.json", _metadata(self._recipe, len(self._entries)))


def restore(path: Path, content: bytes, *equivalents: bytes) -> None:
    """Make ``path`` hold ``content``, writing nothing if it holds that or an equivalent already."""
    if not path.is_file() or path.read_bytes() not in (content, *equivalents):
        with files.atomic_write(path) as partial:
            partial.write_bytes(content)
