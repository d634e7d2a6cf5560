"""A file that names the image which a worker is busy with. It outlives a crash, and so names the cause."""

import contextlib
import os
import secrets
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

MAX_CRASHES = 2
"""An image fails once this many workers have died on it. One death may be chance."""

_STAMP_LENGTH = 32


def count_crashes(prefix: Path) -> Counter[str]:
    """Return how many workers died on each stamp of the task whose markers begin with ``prefix``."""
    stamps = (path.read_text().strip() for path in prefix.parent.glob(f"{prefix.name}.*"))
    return Counter(filter(None, stamps))


@contextlib.contextmanager
def open_marker(prefix: Path) -> Iterator[Callable[[str], None]]:
    """Yield a function that writes a stamp to a new marker, or with an empty string that no image is in hand."""
    path = prefix.with_name(f"{prefix.name}.{secrets.token_hex(4)}")
    with path.open("wb", buffering=0) as file:

        def mark(stamp: str) -> None:
            os.pwrite(file.fileno(), stamp.ljust(_STAMP_LENGTH).encode(), 0)

        try:
            yield mark
        finally:
            path.unlink(missing_ok=True)
