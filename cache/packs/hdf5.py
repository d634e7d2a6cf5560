"""Datasets in one HDF5 file. Arrays are contiguous, so they are read just as shards are, without h5py."""

import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import h5py

from cxrprep.cache import layout
from cxrprep.cache.blocks import Block, ReadFacts
from cxrprep.cache.files import load_json_gz
from cxrprep.cache.packs.pack import FORMAT_ATTRIBUTE, ORIGIN_ATTRIBUTE, Pack
from cxrprep.cache.recipes import Recipe


class Hdf5Pack(Pack):
    """A file that ``cxrprep pack`` wrote, as a `Backend`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        layout.check_format(self._read(lambda file: file.attrs[FORMAT_ATTRIBUTE]), path)

    def _read(self, read: Callable[[h5py.File], Any]) -> Any:
        try:
            with h5py.File(self.path, "r", locking=False) as file:
                return read(file)
        except PermissionError:
            raise
        except (OSError, KeyError, RuntimeError) as error:
            raise self._not_whole(error) from error

    def _read_json(self, name: str) -> Any:
        return load_json_gz(self._read(lambda file: file[name][:].tobytes()), f"{name} in {self.path}")

    def names(self) -> list[str]:
        """Return the names of the packed datasets, sorted."""
        return sorted(self._read(lambda file: list(file["datasets"])))

    def _record_json(self, name: str) -> Any:
        return self._read_json(f"datasets/{name}/record")

    def _facts(self, key: str) -> Sequence[ReadFacts]:
        return list(self._read_json(f"features/{key}/facts"))

    def blocks(self, recipe: Recipe) -> list[Block]:
        """Return the one array that holds every row of a version."""
        receipt = self._read_json(f"features/{recipe.key}/receipt")
        block = Block(
            path=str(self.path),
            generation=self.path.stat().st_ctime_ns,
            start=self._read(lambda file: file[f"features/{recipe.key}/data"].id.get_offset()),
            stride=recipe.row_bytes,
            entries=receipt["entries"],
            checksums=receipt["checksums"],
            facts=functools.partial(self._facts, recipe.key),
        )
        return [block]

    def check(self, recipe: Recipe) -> tuple[set[str], list[str]]:
        """Read every row of a version, and return the entries that fail. Damaged read facts are an error."""
        (block,) = self.blocks(recipe)
        block.facts()
        return {block.entries[row] for row in block.damaged_rows(recipe.row_bytes)}, []

    def origin(self) -> Path:
        """Return the cache that it was packed from; for a pack that does not say, the default cache."""
        stored = self._read(lambda file: file.attrs.get(ORIGIN_ATTRIBUTE))
        return layout.cache_path(None if stored is None else os.fsdecode(stored.tobytes()))
