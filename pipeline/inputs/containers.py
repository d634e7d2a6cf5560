"""The bytes that rows are read from: plain files, or the members of an archive in the order that they lie."""

import os
import posixpath
import stat
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import xxhash

from cxrprep.manifests.errors import UnreadableImageError
from cxrprep.manifests.wording import one_of
from cxrprep.pipeline.inputs.items import Item
from cxrprep.pipeline.scan.archives import CorruptArchiveError, DamagedArchiveError, open_archive

MAX_BYTES = 4 << 30


class Payload(NamedTuple):
    """The bytes that some rows share, or why there are none."""

    items: Sequence[Item]
    data: bytes = b""
    sidecar: bytes | None = None
    failure: str = ""

    def content(self) -> bytes:
        """Return the hash of these bytes that `Item.digest` takes."""
        files = (self.data,) if self.sidecar is None else (self.data, self.sidecar)
        return b"".join(map(xxhash.xxh3_128_digest, files))


def read_file(path: str | os.PathLike[str], role: str = "the file") -> bytes:
    """Return a file's bytes, or raise `UnreadableImageError`."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise UnreadableImageError(f"{role} is a folder or a device")
        if status.st_size > MAX_BYTES:
            raise UnreadableImageError(f"{role} is larger than the limit of {MAX_BYTES >> 30} GiB")
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except FileNotFoundError:
        raise UnreadableImageError(f"{role} is missing") from None
    except OSError as error:
        raise UnreadableImageError(f"{role} cannot be read: {error.strerror}") from error


def payloads(root: str, items: Sequence[Item]) -> Iterator[Payload]:
    """Read the rows of one path. A later failure for a row takes back its earlier payload."""
    groups: dict[tuple[str, str], list[Item]] = defaultdict(list)
    for item in sorted(items, key=lambda item: int(item.frame or 0)):
        groups[item.member, item.sidecar].append(item)
    path = os.path.join(root, items[0].path)
    if archived := [group for (member, _), group in groups.items() if member]:
        yield from _from_archive(path, archived)
    for (member, sidecar), group in groups.items():
        if not member:
            try:
                tags = read_file(os.path.join(root, sidecar), f"its sidecar {sidecar}") if sidecar else None
                yield Payload(group, read_file(path), tags)
            except UnreadableImageError as error:
                yield Payload(group, failure=str(error))


def _member_names(group: Sequence[Item]) -> list[str]:
    return [posixpath.normpath(name) for name in (group[0].member, group[0].sidecar) if name]


def _from_archive(path: str, groups: Sequence[Sequence[Item]]) -> Iterator[Payload]:
    """Yield each group of rows once its members are read.

    Members are only read into memory, so their names cannot lead anywhere on disk.
    """
    waiting = dict(enumerate(groups))
    users: dict[str, list[int]] = defaultdict(list)
    for number, group in waiting.items():
        for name in _member_names(group):
            users[name].append(number)
    held: dict[str, bytes] = {}
    fault = ""
    try:
        with open_archive(path) as members:
            for name, size, stream in members:
                if name not in users or size > MAX_BYTES:
                    continue
                held[name] = stream.read()
                for number in [number for number in users[name] if number in waiting]:
                    names = _member_names(waiting[number])
                    if all(each in held for each in names):
                        image, *sidecar = (held[each] for each in names)
                        yield Payload(waiting.pop(number), image, sidecar[0] if sidecar else None)
                        for each in names:
                            if waiting.keys().isdisjoint(users[each]):
                                del held[each]
    except DamagedArchiveError as error:
        if isinstance(error, CorruptArchiveError):
            waiting = dict(enumerate(groups))
        fault = f"the archive is damaged ({error}); download it again"
    except OSError as error:
        fault = f"the archive cannot be read: {error.strerror or error}"
    for group in waiting.values():
        absent = [name for name in _member_names(group) if name not in held]
        yield Payload(group, failure=fault or f"the archive holds no {one_of(absent)}")
