"""Files that appear whole or not at all, and that know when they are damaged."""

import contextlib
import gc
import gzip
import json
import os
import secrets
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from cxrprep.manifests.errors import CacheError

PARTIAL = ".partial"
"""Ends the name of anything that is still being written."""


def partial_beside(path: Path) -> Path:
    """Return a name in the same folder that no other writer will use."""
    return path.with_name(f".{path.name}.{secrets.token_hex(6)}{PARTIAL}")


def sync(path: Path) -> None:
    """Make a file's bytes, or a folder's entries, survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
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


@contextlib.contextmanager
def uncollected() -> Iterator[None]:
    """Pause the garbage collector, which would walk a large table's rows again and again as they are made."""
    running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if running:
            gc.enable()


def seal(value: Any) -> bytes:
    """Return ``value`` as gzipped JSON, whose CRC-32 covers every byte of the text."""
    return gzip.compress(json.dumps(value, separators=(",", ":")).encode(), compresslevel=1, mtime=0)


def unseal(data: bytes, name: object, trim: Callable[[bytes], bytes] = bytes) -> Any:
    """Undo `seal`. ``name`` says in the error what was damaged, and ``trim`` cuts the checked text before parsing."""
    try:
        return json.loads(trim(gzip.decompress(data)))
    except (gzip.BadGzipFile, EOFError, zlib.error, ValueError) as error:
        raise CacheError(f"{name} is damaged ({error}).") from error


def write_sealed(path: Path, value: Any) -> None:
    """Replace ``path`` with sealed JSON in one step."""
    with replacing(path) as partial:
        partial.write_bytes(seal(value))


def read_sealed(path: Path) -> Any:
    """Read what `write_sealed` wrote."""
    return unseal(path.read_bytes(), path)
