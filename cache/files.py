"""Atomic writes, and gzipped JSON files, whose checksum shows any damage."""

import contextlib
import errno
import gzip
import json
import os
import re
import secrets
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cxrprep.manifests.errors import CacheError

PARTIAL = ".partial"
"""Ends the name of anything that is still being written."""

_GZIP_ERRORS = (gzip.BadGzipFile, EOFError, zlib.error)


def partial_beside(path: Path) -> Path:
    """Return a name in the same folder that no other writer will use."""
    return path.with_name(f".{path.name}.{secrets.token_hex(6)}{PARTIAL}")


def final_name(name: str) -> str:
    """Return the name that a partial file or folder was to be given; any other name as it is."""
    while found := re.fullmatch(rf"\.(.+)\.[0-9a-f]+{re.escape(PARTIAL)}", name):
        name = found[1]
    return name


def sync(path: Path) -> None:
    """Make a file's bytes, or a folder's entries, survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some network and FUSE file systems cannot sync a folder, which says nothing against what was written.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP) or not path.is_dir():
            raise
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a path to write, which replaces ``path`` in one step if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_beside(path)
    try:
        yield partial
        sync(partial)
        partial.replace(path)
        sync(path.parent)
    finally:
        partial.unlink(missing_ok=True)


def printable(text: str) -> str:
    """Return text that UTF-8 can hold: the stray bytes of a file name in another encoding become escapes."""
    return text.encode(errors="backslashreplace").decode()


def dump_json_gz(value: Any) -> bytes:
    """Return ``value`` as gzipped JSON, whose CRC-32 covers every byte of the text."""
    return gzip.compress(json.dumps(value, separators=(",", ":")).encode(), compresslevel=1, mtime=0)


def load_json_gz(data: bytes, name: object) -> Any:
    """Undo `dump_json_gz`. ``name`` says in the error what was damaged."""
    try:
        return json.loads(gzip.decompress(data))
    except (*_GZIP_ERRORS, ValueError) as error:
        raise CacheError(f"{name} is damaged ({error}).") from error


def write_json_gz(path: Path, value: Any) -> None:
    """Replace ``path`` with gzipped JSON in one step."""
    with atomic_write(path) as partial:
        partial.write_bytes(dump_json_gz(value))


def read_json_gz(path: Path) -> Any:
    """Read what `write_json_gz` wrote."""
    return load_json_gz(path.read_bytes(), path)


def is_sound_gz(path: Path) -> bool:
    """Say whether a gzipped file is there and passes its checksum, which is quicker than parsing it."""
    try:
        return bool(gzip.decompress(path.read_bytes()))
    except (*_GZIP_ERRORS, FileNotFoundError):
        return False
