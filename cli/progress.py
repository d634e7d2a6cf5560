"""Progress on stderr: a bar in a terminal, and a line now and then in a job's log."""

import datetime
import sys
import time
from typing import TYPE_CHECKING, Any, Self

import click

if TYPE_CHECKING:
    import rich.progress

_LOG_SECONDS = 15


class Progress:
    """Shows how far one stage of work has come, and the time that is left in it.

    The bar goes on `clear`, on leaving a ``with`` block, and when the command ends, even by an error.
    """

    def __init__(self) -> None:
        self._bar: rich.progress.Progress | None = None
        self._start: tuple[str, int, float] | None = None  # The stage, and its first count and time.
        self._next_log = 0.0
        if command := click.get_current_context(silent=True):
            command.call_on_close(self.clear)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.clear()

    def __call__(self, step: Any) -> None:
        """Show a training step, which has ``stage``, ``done``, ``total``, ``loss`` and ``images_per_second``."""
        details = []
        if step.loss is not None:
            details.append(f"loss {step.loss:.4f}")
        if step.images_per_second:
            details.append(f"{step.images_per_second:,.0f} images/s")
        self.update(step.stage, step.done, step.total, *details)

    def update(self, stage: str, done: int, total: int, *details: str) -> None:
        """Show that ``done`` of ``total`` are finished. A total of 0 is one that is not known."""
        now = time.monotonic()
        if self._start is None or self._start[0] != stage or done < self._start[1]:
            self._start = (stage, done, now)  # A resumed stage does not start from 0.
            self._next_log = self._next_log or now + _LOG_SECONDS
        _, first, since = self._start
        phrases = [f"{stage} {done:,}" + (f"/{total:,}" if total else ""), *details]
        if first < done <= total:
            left = (now - since) / (done - first) * (total - done)
            phrases.append(f"{datetime.timedelta(seconds=round(left))} left")
        line = "  " + ", ".join(phrases)
        if sys.stderr.isatty():
            self._bar = self._bar or _start_bar()
            self._bar.update(self._bar.task_ids[0], description=line, completed=done, total=total or None)
        elif now >= self._next_log:
            self._next_log = now + _LOG_SECONDS
            click.echo(line, err=True)

    def say(self, message: str) -> None:
        """Print a line that stays."""
        self.clear()
        click.echo(message, err=True)

    def clear(self) -> None:
        """Take the bar away."""
        if self._bar:
            self._bar.stop()
        self._bar = self._start = None


def _start_bar() -> "rich.progress.Progress":
    from rich.console import Console  # Slow to import, and of no use to a log.
    from rich.progress import BarColumn, Progress, TextColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn()
    # rich would otherwise send the results on stdout to its own stream.
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    bar.add_task("", total=None)
    bar.start()
    return bar
