"""What a host says of its files, and whether a file on disk is one of them."""

import hashlib
import zlib
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Protocol

from cxrprep.manifests.errors import DownloadError
from cxrprep.manifests.wording import counted

BLOCK_BYTES = 1 << 18


@dataclass(frozen=True, kw_only=True)
class RemoteFile:
    """A file on a host, or a DICOM series, which is a folder that is fetched and placed whole."""

    path: str
    """Where it belongs, below the root."""
    key: str
    """What the host calls it."""
    size: int
    exact: bool = True
    """If not, the size is an estimate, or 0."""
    checksum: tuple[str, str] | None = None
    """``crc32``, ``sha1`` or ``git``, and the value in hexadecimal."""
    instances: int = 0
    """How many files a series has."""
    is_image: bool = True
    """It holds images, so a trial may go without it."""

    def __post_init__(self) -> None:
        if not self.path.isprintable() or any(part[:1] in ("", ".") for part in self.path.split("/")):
            raise DownloadError(
                f"The host lists {self.path[:200]!r}, which is not a plain path inside the root. Nothing was fetched."
            )

    def difference(self, path: Path) -> str:
        """Return how what lies at ``path`` differs from this file, or nothing if it is the same."""
        if not (path.is_dir() if self.instances else path.is_file()):
            return f"it is not a {'folder' if self.instances else 'file'}"
        files = list(path.glob("*.dcm")) if self.instances else [path]
        if self.instances and len(files) != self.instances:
            return f"it has {counted(len(files), 'image')}, not {self.instances}"
        if self.exact and (size := sum(file.stat().st_size for file in files)) != self.size:
            return f"it has {counted(size, 'byte')}, not {self.size:,}"
        if self.checksum and _checksum(self.checksum[0], path) != self.checksum[1]:
            return "it fails its checksum"
        return ""


Arrivals = Generator[tuple[RemoteFile, str], None, None]
"""Each file as its transfer ends, with the reason if it failed."""
Advance = Callable[[RemoteFile, int], None]
"""Told how many bytes of a file are on disk."""


@dataclass(frozen=True)
class Listing:
    """A host's files, and the function that copies some of them to their paths in a folder."""

    files: list[RemoteFile]
    fetch: Callable[[list[RemoteFile], Path, Advance], Arrivals]
    part: str = ""
    """Tells apart the shares of one source that may go into one root."""


@dataclass(frozen=True, kw_only=True)
class Request:
    """What the user said that bears on a listing."""

    all_images: bool = False
    link: str = ""

    def __repr__(self) -> str:
        return f"Request(all_images={self.all_images})"  # The link is a credential.


class Host(Protocol):
    """One place from which a dataset's files come."""

    offline: ClassVar[bool]
    """It is listed without the network."""

    @property
    def origin(self) -> str:
        """The place and version in words, with no credential."""

    @property
    def size(self) -> int:
        """About how many bytes it gives, or 0 if only its listing can say."""

    def open(self, request: Request) -> AbstractContextManager[Listing]:
        """List the files. They can be fetched until the block ends."""


def _checksum(kind: str, path: Path) -> str:
    with path.open("rb") as file:
        if kind == "crc32":
            value = 0
            while block := file.read(BLOCK_BYTES):
                value = zlib.crc32(block, value)
            return f"{value:08x}"
        header = b"blob %d\0" % path.stat().st_size if kind == "git" else b""
        return hashlib.file_digest(file, lambda: hashlib.sha1(header, usedforsecurity=False)).hexdigest()
