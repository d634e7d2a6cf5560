"""The two things that can be read from, a cache folder and a pack, behind one interface."""

import contextlib
import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from cxrprep.cache import layout
from cxrprep.cache.blocks import Block
from cxrprep.cache.recipes import Recipe
from cxrprep.cache.records import Record, Records
from cxrprep.cache.store import Store
from cxrprep.manifests.errors import CacheError


class Shelf(Protocol):
    """Holds no open file, so it can be pickled and used after a fork."""

    path: Path

    def names(self) -> list[str]:
        """Return the datasets' names, sorted."""

    def record(self, name: str) -> Record:
        """Read what is known of one dataset."""

    def blocks(self, recipe: Recipe) -> list[Block]:
        """Return where the rows of one version of a feature lie."""

    def check(self, recipe: Recipe) -> tuple[set[str], list[str]]:
        """Read every row of a version. Return the entries that failed, and a sentence for each unusable file."""

    def suspect(self, block: Block) -> None:
        """Note, if that is possible, that a row of ``block`` failed its checksum."""

    def remedy(self, command: str) -> str:
        """Return what the user should run to get rows that are missing here, given their build command."""


class Folder:
    """A cache folder."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def names(self) -> list[str]:
        folders = sorted(layout.dataset_folder(self.path).glob("*"))
        names = [folder.name for folder in folders if layout.NAME.fullmatch(folder.name)]
        return [name for name in names if Records(self.path, name).exists()]

    def record(self, name: str) -> Record:
        return Records(self.path, name).read()

    def blocks(self, recipe: Recipe) -> list[Block]:
        return [segment.block for segment in Store(self.path, recipe).segments()]

    def check(self, recipe: Recipe) -> tuple[set[str], list[str]]:
        return Store(self.path, recipe).check()

    def suspect(self, block: Block) -> None:
        with contextlib.suppress(OSError):
            os.utime(block.path)  # The next build checks every shard that has been touched.

    def remedy(self, command: str) -> str:
        return f"{command} --cache {shlex.quote(str(self.path))}"


def open_shelf(cache: str | os.PathLike[str]) -> Shelf:
    """Open a cache folder or a pack."""
    path = Path(cache).absolute()
    if path.is_file():
        from cxrprep.cache.packs import Pack  # h5py is slow to import.

        return Pack(path)
    if not layout.is_cache(path):
        raise CacheError(
            f"there is no cache at {cache}. Name yours with --cache or $CXRPREP_CACHE, "
            "or make one with: cxrprep build --source NAME"
        )
    return Folder(path)


def open_folder(cache: str | os.PathLike[str]) -> Folder:
    """Open a cache folder, for work that a pack does not allow."""
    shelf = open_shelf(cache)
    if not isinstance(shelf, Folder):
        raise CacheError(f"{cache} is a pack, which cannot be changed. Give a cache folder.")
    return shelf


def read_records(shelf: Shelf, names: Sequence[str] = ()) -> list[Record]:
    """Read the named datasets, or all of them."""
    built = shelf.names()
    for name in names:
        if name not in built:
            raise CacheError(
                f"{shelf.path} has no dataset called {name!r}. It has: {', '.join(built) or 'none'}. "
                "Build one with: cxrprep build --source NAME"
            )
    return [shelf.record(name) for name in dict.fromkeys(names or built)]
