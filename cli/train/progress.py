"""Training progress on stderr: one live line in a terminal, and a line now and then in a log."""

import datetime
import shutil
import sys
import time
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from cxrprep.train.learner import Step

_SECONDS_BETWEEN = {True: 0.1, False: 15.0}
"""By whether stderr is a terminal."""


class Progress:
    """Shows each `Step` that it is called with: its loss, its rate and the time left in its stage."""

    def __init__(self) -> None:
        self._live = sys.stderr.isatty()
        self._start: tuple[str, int, float] | None = None
        self._shown = float("-inf")

    def __call__(self, step: "Step") -> None:
        now = time.monotonic()
        if self._start is None or self._start[0] != step.stage or step.done < self._start[1]:
            self._start = (step.stage, step.done, now)  # A resumed stage does not start from 0.
        if now - self._shown < _SECONDS_BETWEEN[self._live]:
            return
        _, first, since = self._start
        if step.done == first and not self._live:
            return  # The next step will have a time left.
        self._shown = now
        parts = [f"{step.stage} {step.done:,}" + (f"/{step.total:,}" if step.total else "")]
        if step.loss is not None:
            parts.append(f"loss {step.loss:.4f}")
        if step.images_per_second:
            parts.append(f"{step.images_per_second:,.0f} images/s")
        if first < step.done <= step.total:
            left = (now - since) / (step.done - first) * (step.total - step.done)
            parts.append(f"{datetime.timedelta(seconds=round(left))} left")
        line = "  " + ", ".join(parts)
        if self._live:
            click.echo(f"\r\x1b[K{line[: shutil.get_terminal_size().columns - 1]}", err=True, nl=False)
        else:
            click.echo(line, err=True)

    def say(self, message: str) -> None:
        """Print a line that stays."""
        self.clear()
        click.echo(message, err=True)

    def clear(self) -> None:
        """Take the live line away."""
        self._start = None
        if self._live:
            click.echo("\r\x1b[K", err=True, nl=False)
