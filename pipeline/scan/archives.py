"""Reading a tar archive once, in order and to its end, where a compressed one keeps its checksum."""

import contextlib
import gzip
import lzma
import os
import posixpath
import tarfile
from collections.abc import Iterator
from typing import IO

from isal import igzip, isal_zlib

from cxrprep.manifests.errors import InputError
from cxrprep.pipeline.readers.formats import GZIP

_BLOCK_BYTES = 1 << 20


class DamagedArchiveError(InputError):
    """An archive that cannot be read to its end. The members before the fault are sound."""


class CorruptArchiveError(DamagedArchiveError):
    """An archive that fails its checksum, so that any name or byte from it may be wrong."""


@contextlib.contextmanager
def _inflated(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Open a file, through ISA-L if it is gzipped: on packed images that is five times as fast as `gzip`."""
    with open(path, "rb") as file:
        yield igzip.open(file) if file.peek(len(GZIP)).startswith(GZIP) else file


@contextlib.contextmanager
def open_archive(path: str | os.PathLike[str]) -> Iterator[Iterator[tuple[str, int, IO[bytes]]]]:
    """Yield the name, size and stream of each file in turn. Leaving the block after the last checks the archive."""
    try:
        with _inflated(path) as file, tarfile.open(fileobj=file) as archive:
            yield (
                (posixpath.normpath(member.name), member.size, stream)
                for member in archive
                if member.isfile() and (stream := archive.extractfile(member))
            )
            # tarfile takes a broken header for the end. The true end is padded with zeros.
            rest = iter(lambda: archive.fileobj.read(_BLOCK_BYTES), b"")
            if {not block.strip(b"\0") for block in rest} != {True}:
                raise DamagedArchiveError("it breaks off before its end")
    except (gzip.BadGzipFile, isal_zlib.error, lzma.LZMAError) as error:  # type: ignore[misc]
        raise CorruptArchiveError(str(error)) from error
    except (EOFError, tarfile.TarError) as error:
        raise DamagedArchiveError("it is cut short, or is no tar archive") from error
