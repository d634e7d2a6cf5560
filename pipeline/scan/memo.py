"""Reading many files' headers in parallel, once for as long as the files stay the same."""

import contextlib
import hashlib
import os
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from cxrprep.cache.files import read_json_gz, write_json_gz
from cxrprep.manifests.cores import usable_cores
from cxrprep.manifests.errors import CacheError
from cxrprep.pipeline.scan.files import stat_file
from cxrprep.pipeline.scan.options import ScanOptions

T = TypeVar("T")

MEMO_FORMAT = 5
"""Raise it when any reader's answers change."""
_SAVE_SECONDS = 30.0
_POOL_SECONDS = 2.0
"""The work below which starting processes costs more than it saves."""
TEXT_SECONDS, HEADER_SECONDS, DECODE_SECONDS = 1e-4, 1e-3, 0.05
"""The order of magnitude of each kind of read."""


def remembered(
    topic: str,
    read: Callable[[Path], T],
    root: Path,
    paths: Iterable[str],
    options: ScanOptions,
    *,
    seconds_each: float = HEADER_SECONDS,
) -> dict[str, T | None]:
    """Read each file, unless it is unchanged since an earlier scan read it.

    Answers are saved as they come, so that an interrupted scan goes on where it stopped.

    Parameters
    ----------
    topic : str
        Names the file in ``options.memo`` that keeps the answers.
    read : callable
        Takes a file's path and returns a JSON value.
    root : Path
        The folder that ``paths`` are relative to.
    paths : iterable of str
        The files to read.
    options : ScanOptions
        Gives the memo's folder, the number of workers and the progress callback.
    seconds_each : float
        Roughly what one read takes, which decides whether processes are started.

    Returns
    -------
    dict
        Each path's answer, or None for a file that cannot be opened.
    """
    seen = ((path, stat_file(str(root), path)) for path in paths)
    stamps = {path: [*state, inode] if state else None for path, (state, inode) in seen}
    root_hash = hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
    file = options.memo / f"{topic}-{MEMO_FORMAT}-{root_hash}.json.gz" if options.memo and stamps else None
    known: dict[str, Any] = {}
    with contextlib.suppress(OSError, CacheError):  # A lost or damaged memo only costs time.
        known = read_json_gz(file) if file else {}

    def save() -> None:
        if file:
            with contextlib.suppress(OSError):
                write_json_gz(file, known)

    fresh = [path for path, stamp in stamps.items() if stamp and known.get(path, [None])[0] != stamp]
    worth_a_pool = len(fresh) > 1 and len(fresh) * seconds_each > _POOL_SECONDS
    answers = _read_all(read, [root / path for path in fresh], options.workers if worth_a_pool else 1)
    saved = time.monotonic()
    for done, (path, answer) in enumerate(zip(fresh, answers, strict=True), 1):
        if options.progress:
            options.progress(done, len(fresh))
        known[path] = [stamps[path] if answer else None, answer[0] if answer else None]
        if time.monotonic() - saved > _SAVE_SECONDS:
            save()
            saved = time.monotonic()
    if fresh:
        save()
    return {path: known[path][1] if stamp else None for path, stamp in stamps.items()}


def _try_read(read: Callable[[Path], T], path: Path) -> list[T]:
    """Return the answer in a list, which is empty if the file cannot be opened."""
    try:
        return [read(path)]
    except OSError:
        return []


def _read_all(read: Callable[[Path], T], paths: Sequence[Path], workers: int | None) -> Iterable[list[T]]:
    if workers == 1:
        return (_try_read(read, path) for path in paths)
    import joblib

    pool = joblib.Parallel(workers or usable_cores(), return_as="generator")
    return pool(joblib.delayed(_try_read)(read, path) for path in paths)
