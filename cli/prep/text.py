"""Numbers as people read them, and a progress bar."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator, Mapping

_LOG_SECONDS = 30


def size_text(size: float) -> str:
    """Return bytes such as ``1.4 GB``."""
    from rich.filesize import decimal

    return decimal(int(size))


def time_text(seconds: float) -> str:
    """Return a duration such as ``3.2 s`` or ``14 min``."""
    if seconds < 100:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def counted(number: int, noun: str) -> str:
    """Return ``1 image`` or ``1,200 images``."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def label_text(labels: Mapping[str, int]) -> str:
    """Return the count of each class."""
    return ", ".join(f"{label or 'unlabelled'} {count:,}" for label, count in labels.items())


@contextlib.contextmanager
def progress_bar(title: str, unit: str = "images") -> Iterator[Callable[[int, int], None]]:
    """Yield a function of ``done`` and ``total``: a bar on a terminal, and a line now and then in a job's log."""
    if not sys.stderr.isatty():
        logged = time.monotonic()

        def log(done: int, total: int) -> None:
            nonlocal logged
            if time.monotonic() - logged > _LOG_SECONDS:
                logged = time.monotonic()
                print(f"{title}: {done:,} of {total:,} {unit}", file=sys.stderr, flush=True)

        yield log
        return

    from rich import progress
    from rich.console import Console

    amount = progress.DownloadColumn() if unit == "bytes" else progress.MofNCompleteColumn()
    columns = (progress.TextColumn(title), progress.BarColumn(), amount, progress.TimeRemainingColumn())
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
