"""The two things that can be read from, a cache folder and a pack, behind one interface."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from cxrprep.cache import layout
from cxrprep.cache.blocks import Block
from cxrprep.cache.commands import Options, build_commands
from cxrprep.cache.packs.zarr_group import ZarrPack, is_zarr
from cxrprep.cache.recipes import Recipe
from cxrprep.cache.records import DatasetFiles, DatasetRecord
from cxrprep.cache.store import Store
from cxrprep.manifests.arguments import PathLike
from cxrprep.manifests.errors import CacheError


class Backend(Protocol):
    """A place that rows are read from. It holds no open file, so it can be pickled and used after a fork."""

    path: Path

    def names(self) -> list[str]:
        """Return the datasets' names, sorted."""

    def record(self, name: str) -> DatasetRecord:
        """Read what is known of one dataset."""

    def blocks(self, recipe: Recipe) -> list[Block]:
        """Return where the rows of one version of a feature lie."""

    def check(self, recipe: Recipe) -> tuple[set[str], list[str]]:
        """Read every row of a version. Return the entries that failed, and a sentence for each unusable file."""

    def report_damage(self, block: Block) -> None:
        """Note, if that is possible, that a row of ``block`` failed its checksum."""

    def remedy(self, *builds: Options) -> str:
        """Return what the user should run to get rows that are missing here, given the options of their builds."""


class CacheFolder:
    """A cache folder, as a `Backend`."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def names(self) -> list[str]:
        """Return the names of the datasets that a build has listed, sorted."""
        folders = sorted(layout.dataset_folder(self.path).glob("*"))
        names = [folder.name for folder in folders if layout.NAME.fullmatch(folder.name)]
        return [name for name in names if DatasetFiles(self.path, name).exists()]

    def record(self, name: str) -> DatasetRecord:
        """Read one dataset's files."""
        return DatasetFiles(self.path, name).read()

    def blocks(self, recipe: Recipe) -> list[Block]:
        """Return the shard of each sound segment of a version."""
        return [segment.block for segment in Store(self.path, recipe).segments()]

    def check(self, recipe: Recipe) -> tuple[set[str], list[str]]:
        """Read every shard of a version, as `Store.check` does."""
        return Store(self.path, recipe).check()

    def report_damage(self, block: Block) -> None:
        """Change the shard's time, because the next build checks every shard whose time has changed."""
        with contextlib.suppress(OSError):
            os.utime(block.path)

    def remedy(self, *builds: Options) -> str:
        """Return the commands that run these builds here."""
        return build_commands(self.path, builds)


def is_pack(path: Path) -> bool:
    """Say whether a path is meant as a pack, sound or not, rather than as a cache folder."""
    return path.is_file() or (is_zarr(path) and not layout.is_cache(path))


def open_backend(cache: PathLike | None) -> Backend:
    """Open a cache folder or a pack. None stands for the default cache."""
    cache = layout.cache_path(cache)
    path = cache.absolute()
    if path.is_file():
        from cxrprep.cache.packs.hdf5 import Hdf5Pack  # h5py is slow to import.

        return Hdf5Pack(path)
    if is_pack(path):
        return ZarrPack(path)
    if not layout.is_cache(path):
        raise CacheError(
            f"There is no cache at {cache}. Name yours with --cache or $CXRPREP_CACHE, "
            f"or make one with: {CacheFolder(path).remedy({'source': 'NAME'})}"
        )
    return CacheFolder(path)


def read_records(backend: Backend, names: Sequence[str] = ()) -> list[DatasetRecord]:
    """Read the named datasets, or all of them."""
    built = backend.names()
    for name in names:
        if name not in built:
            raise CacheError(
                f"{backend.path} has no dataset called {name!r}. It has: {', '.join(built) or 'none'}. "
                f"Build one with: {backend.remedy({'source': 'NAME', 'name': name})}"
            )
    return [backend.record(name) for name in dict.fromkeys(names or built)]
