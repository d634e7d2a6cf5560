"""Refusing a file that is damaged or past the limits, with one error that quotes nothing from its header."""

import contextlib
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from cxrprep.manifests.errors import UnreadableImageError
from cxrprep.manifests.wording import counted

T = TypeVar("T")

MAX_PIXELS = 250_000_000
"""In one frame. The largest detectors give about 30 million."""

MAX_UNPACKED = 2**31
"""Bytes that a file compressed as a whole, such as ``.nii.gz``, may unpack to."""


class _IgnoreWarnings:
    """Ignores warnings while any thread decodes. Threads that each used `catch_warnings` would undo each other."""

    def __init__(self) -> None:
        self._lock, self._threads, self._restore = threading.Lock(), 0, contextlib.ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._threads:
                self._restore.enter_context(warnings.catch_warnings(action="ignore"))
            self._threads += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._threads -= 1
            if not self._threads:
                self._restore.close()


_ignore_warnings = _IgnoreWarnings()


@contextlib.contextmanager
def decoding(name: str) -> Iterator[None]:
    """Raise `UnreadableImageError` for whatever a library raises on a damaged file of the format ``name``."""
    try:
        with _ignore_warnings:  # pydicom's warnings quote the header.
            yield
    except (UnreadableImageError, ImportError, MemoryError):
        raise
    except Exception as error:
        # A library's own words may quote the header too, so only the kind of error is passed on.
        raise UnreadableImageError(
            f"its {name} data is damaged or cut short ({type(error).__name__}); "
            "copy or download the file again"
        ) from None


def attempt(name: str, step: Callable[..., T], *arguments: Any) -> T | UnreadableImageError:
    """Return the result of a step in `decoding` one frame, or else its error."""
    try:
        with decoding(name):
            return step(*arguments)
    except UnreadableImageError as error:
        return error


def check_size(rows: int, cols: int) -> None:
    """Refuse, before it is decoded, a frame that is empty or past the limit."""
    if rows < 1 or cols < 1:
        raise UnreadableImageError(f"its header gives a size of {rows} x {cols} pixels")
    if rows * cols > MAX_PIXELS:
        raise UnreadableImageError(
            f"it has {rows:,} x {cols:,} pixels, past the limit of {MAX_PIXELS // 10**6} megapixels"
        )


def check_unpacked(size: int) -> None:
    """Refuse, before it is unpacked, a file whose header promises more than the limit."""
    if size > MAX_UNPACKED:
        raise UnreadableImageError(
            f"it would unpack to {size / 2**30:,.1f} GiB, past the limit of {MAX_UNPACKED // 2**30} GiB"
        )


def check_frame(index: int, count: int) -> None:
    """Refuse a frame that the file lacks."""
    if index >= count:
        raise UnreadableImageError(
            f"it has no frame {index}: it has {counted(count, 'frame')}, numbered from 0"
        )


def cut_short(what: str) -> UnreadableImageError:
    """Return the error for a file that ends early."""
    return UnreadableImageError(f"{what} is cut short; copy or download the file again")
