"""Reading many files' headers in parallel, once for as long as the files stay the same."""

import contextlib
import hashlib
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from cxrprep.cache.files import read_sealed, write_sealed
from cxrprep.manifests.errors import CacheError
from cxrprep.pipeline.sources.files import look_at
from cxrprep.pipeline.sources.options import ScanOptions

T = TypeVar("T")

FORMAT = 1
"""Raise it when any reader's answers change."""
_SAVE_SECONDS = 30.0
_WORTH_PROCESSES = 2.0
"""Seconds of work left, below which starting processes costs more than it saves."""


def remembered(
    topic: str,
    read: Callable[[Path], T],
    root: Path,
    paths: Iterable[str],
    options: ScanOptions,
    *,
    slow: bool = False,
) -> dict[str, T | None]:
    """Return ``read(root / path)``, a JSON value, for each path; None for a file that cannot be opened.

    Answers are kept in ``options.memo`` with each file's state and inode, and saved as they come, so that an
    interrupted scan goes on where it stopped. ``slow`` says that each file is worth a process.
    """
    seen = ((path, look_at(str(root), path)) for path in paths)
    stamps = {path: [*state, inode] if state else None for path, (state, inode) in seen}
    place = hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
    file = options.memo / f"{topic}-{FORMAT}-{place}.json.gz" if options.memo and stamps else None
    known: dict[str, Any] = {}
    with contextlib.suppress(OSError, CacheError):  # A lost or damaged memo only costs time.
        known = read_sealed(file) if file else {}

    def save() -> None:
        if file:
            with contextlib.suppress(OSError):
                write_sealed(file, known)

    fresh = [path for path, stamp in stamps.items() if stamp and known.get(path, [None])[0] != stamp]
    saved = time.monotonic()
    for path, answer in zip(
        fresh, _read_all(read, [root / p for p in fresh], options.workers, slow), strict=True
    ):
        known[path] = [stamps[path] if answer else None, answer[0] if answer else None]
        if time.monotonic() - saved > _SAVE_SECONDS:
            save()
            saved = time.monotonic()
    if fresh:
        save()
    return {path: known[path][1] if stamp else None for path, stamp in stamps.items()}


def _attempt(read: Callable[[Path], T], path: Path) -> list[T]:
    try:
        return [read(path)]
    except OSError:
        return []


def _read_all(
    read: Callable[[Path], T], paths: Sequence[Path], workers: int | None, slow: bool
) -> Iterator[list[T]]:
    """Read in this process until the pace shows that the rest is worth sharing out."""
    done, start = 0, 0.0
    while done < len(paths):
        spent = time.monotonic() - start
        left = len(paths) - done
        worth = slow or (done > 1 and spent > 0.1 and spent / (done - 1) * left > _WORTH_PROCESSES)
        if worth and workers != 1 and left > 1:
            import joblib
            from rich.console import Console
            from rich.progress import track

            pool = joblib.Parallel(workers or -1, return_as="generator")
            answers = pool(joblib.delayed(_attempt)(read, path) for path in paths[done:])
            console = Console(stderr=True)
            yield from track(
                answers, "Scanning", left, console=console, transient=True, disable=not console.is_terminal
            )
            return
        yield _attempt(read, paths[done])
        done += 1
        if done == 1:  # The first file also paid for the imports.
            start = time.monotonic()
