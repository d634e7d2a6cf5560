"""A manifest's rows as units of work, each stamped with the state of its files."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import xxhash

from cxrprep.manifests.columns import FRAME, INVERT, MASK, MASK_SEPARATOR, MEMBER, ROTATE, SIDECAR, WINDOW
from cxrprep.pipeline.readers.options import FrameRequest, parse_window
from cxrprep.pipeline.scan.files import FileState, stat_file


class Item(NamedTuple):
    """One row. Paths are relative to the root."""

    path: str
    member: str
    sidecar: str
    mask: str
    frame: str
    invert: str
    rotate: str
    window: str
    states: tuple[FileState, ...] = ()
    """Of `files`, when the build was planned."""
    stamp: str = ""
    """The same for two builds only if nothing that the row is read from has been touched in between."""
    attempt: int = 1

    @property
    def files(self) -> list[str]:
        """The files that the row is read from."""
        return [path for path in (self.path, "" if self.member else self.sidecar, *self.masks) if path]

    @property
    def masks(self) -> list[str]:
        """The files that together show the lungs."""
        return self.mask.split(MASK_SEPARATOR) if self.mask else []

    @property
    def request(self) -> FrameRequest:
        """What the reader is asked for."""
        return FrameRequest(
            frame=int(self.frame) if self.frame else None,
            invert=self.invert == "1",
            rotate=int(self.rotate or 0),
            window=parse_window(self.window) if self.window else None,
        )

    def digest(self, content: bytes) -> str:
        """Return the row's digest, given a hash of its bytes. Where the file lies plays no part."""
        request = self.request
        choices = (request.frame, request.invert, request.rotate, request.window)
        return xxhash.xxh3_128_hexdigest(content + repr(choices).encode())


_HASH_BYTES = 16
_COLUMNS = ("path", MEMBER, SIDECAR, MASK, FRAME, INVERT, ROTATE, WINDOW)
"""The manifest's columns that are the first fields of an `Item`."""


def original_digest(content: bytes) -> str:
    """Return the digest that a file has with no frame, sidecar or override, given `Payload.content`."""
    return Item("", "", "", "", "", "", "", "").digest(content[:_HASH_BYTES])


def list_items(manifest: Mapping[str, Sequence[str]]) -> list[Item]:
    """Return an item, not yet stamped, for each row."""
    blank = [""] * len(manifest["path"])
    return [Item(*cells) for cells in zip(*(manifest.get(name, blank) for name in _COLUMNS), strict=True)]


def stamp(root: str, items: Sequence[Item]) -> list[Item]:
    """Stamp each item that has no stamp yet, or whose files have changed since it got one.

    The inode number tells apart files of one size and age that have swapped places. FAT and FUSE mounts
    make theirs up afresh, so a new number alone is not taken for a change while a build runs.
    """
    stat = functools.cache(functools.partial(stat_file, root))  # The rows of an archive share its file.
    stamped = []
    for item in items:
        found = list(map(stat, item.files))
        states = tuple([state for state, _ in found])
        if states != item.states:
            cells = item[: len(_COLUMNS)]
            mark = xxhash.xxh3_128_hexdigest(ascii((cells, found)).encode())
            item = Item._make((*cells, states, mark, item.attempt))
        stamped.append(item)
    return stamped


def by_path(items: Iterable[Item]) -> list[list[Item]]:
    """Group the rows of each file or archive, so that it is read once."""
    groups: dict[str, list[Item]] = {}
    for item in items:
        groups.setdefault(item.path, []).append(item)
    return list(groups.values())
