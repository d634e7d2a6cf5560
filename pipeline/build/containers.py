"""The bytes that rows are read from: plain files, or the members of an archive in the order that they lie."""

import gzip
import lzma
import os
import posixpath
import stat
import tarfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from cxrprep.manifests.errors import UnreadableImageError
from cxrprep.pipeline.build.items import Item
from cxrprep.pipeline.readers.decode import decode
from cxrprep.pipeline.readers.options import Reading

if TYPE_CHECKING:
    from cxrprep.pipeline.readers.picture import Picture

MAX_BYTES = 4 << 30


class Payload(NamedTuple):
    """The bytes that some rows share, or why there are none."""

    items: Sequence[Item]
    data: bytes = b""
    sidecar: bytes | None = None
    failure: str = ""


class Pictures:
    """A payload's pictures, one for each row in turn. After one that fails, decoding starts afresh at the next."""

    def __init__(self, payload: Payload, reading: Reading) -> None:
        self._payload, self._reading = payload, reading
        self._taken = 0
        self._decoder: Iterator[Picture] | None = None

    def next(self) -> "Picture":
        """Return the next row's picture, or raise why there is none."""
        payload, decoder = self._payload, self._decoder
        self._decoder, self._taken = None, self._taken + 1
        if payload.failure:
            raise UnreadableImageError(payload.failure)
        if decoder is None:
            requests = [item.request for item in payload.items[self._taken - 1 :]]
            decoder = decode(payload.data, requests, sidecar=payload.sidecar, reading=self._reading)
        picture = next(decoder)
        self._decoder = decoder
        return picture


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
                described = (
                    read_file(os.path.join(root, sidecar), f"its sidecar {sidecar}") if sidecar else None
                )
                yield Payload(group, read_file(path), described)
            except UnreadableImageError as error:
                yield Payload(group, failure=str(error))


def _names(group: Sequence[Item]) -> list[str]:
    return [posixpath.normpath(name) for name in (group[0].member, group[0].sidecar) if name]


def _from_archive(path: str, groups: Sequence[Sequence[Item]]) -> Iterator[Payload]:
    """Members are only ever read into memory, so their names cannot lead anywhere on disk."""
    waiting = dict(enumerate(groups))
    users: dict[str, list[int]] = defaultdict(list)
    for number, group in waiting.items():
        for name in _names(group):
            users[name].append(number)
    held: dict[str, bytes] = {}
    fault = ""
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                name = posixpath.normpath(member.name)
                if name not in users or not member.isfile() or member.size > MAX_BYTES:
                    continue
                held[name] = archive.extractfile(member).read()  # type: ignore[union-attr]
                for number in [number for number in users[name] if number in waiting]:
                    names = _names(waiting[number])
                    if all(each in held for each in names):
                        image, *sidecar = (held[each] for each in names)
                        yield Payload(waiting.pop(number), image, sidecar[0] if sidecar else None)
                        for each in names:
                            if waiting.keys().isdisjoint(users[each]):
                                del held[each]
            while archive.fileobj.read(1 << 20):  # The checksum of a compressed archive lies at its very end.
                pass
    except (gzip.BadGzipFile, zlib.error, lzma.LZMAError) as error:
        waiting = dict(enumerate(groups))  # Any of it may have come out wrong.
        fault = f"the archive is damaged ({error}); download it again"
    except (EOFError, tarfile.TarError) as error:
        fault = f"the archive is damaged or cut short ({str(error).splitlines()[0]}); download it again"
    except OSError as error:
        fault = f"the archive cannot be read: {error.strerror or error}"
    for group in waiting.values():
        absent = [name for name in _names(group) if name not in held]
        yield Payload(group, failure=fault or f"the archive holds no {' or '.join(absent)}")
