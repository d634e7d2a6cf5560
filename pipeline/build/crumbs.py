"""A note of the image that a worker is busy with. It outlives a crash, and so names the culprit."""

import contextlib
import os
import secrets
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

CRASHES = 2
"""An image fails once this many workers have died on it. One death may be chance."""

_WIDTH = 32


def deaths(task: Path) -> Counter[str]:
    """Return how many workers died on each stamp of a task."""
    stamps = (path.read_text().strip() for path in task.parent.glob(f"{task.name}.*"))
    return Counter(filter(None, stamps))


@contextlib.contextmanager
def trail(task: Path) -> Iterator[Callable[[str], None]]:
    """Yield a function that notes a stamp, or with an empty string that no image is in hand."""
    path = task.with_name(f"{task.name}.{secrets.token_hex(4)}")
    with path.open("wb", buffering=0) as file:

        def note(stamp: str) -> None:
            os.pwrite(file.fileno(), stamp.ljust(_WIDTH).encode(), 0)

        try:
            yield note
        finally:
            path.unlink(missing_ok=True)
