"""Tells a user without a GPU how long the whole run will take, from its first steps."""

import time
from collections.abc import Callable

from cxrprep.manifests.wording import time_text
from cxrprep.train.learner import Step

WATCHED_SECONDS = 3.0
"""How long the steps are timed for."""
LONG_SECONDS = 15 * 60


class Forecast:
    """Is told of each `Step`, and speaks once: after a few seconds, or when the first fold is done.

    Parameters
    ----------
    say : callable
        Shows a message.
    folds : int
        How many are to be trained.
    stages : float or None
        A fold's time as a multiple of that of its first stage, if it is known.
    remedy : str
        What to add if the run is long.
    """

    def __init__(self, say: Callable[[str], None], folds: int, stages: float | None, remedy: str) -> None:
        self._say, self._folds, self._stages, self._remedy = say, folds, stages, remedy
        self._first: tuple[Step, float] | None = None
        self._said = False

    def __call__(self, step: Step) -> None:
        """Time a step. The first is left out, as it also makes ready."""
        now = time.monotonic()
        first, since = self._first = self._first or (step, now)
        if (
            step.stage == first.stage
            and first.done < step.done <= step.total
            and now - since >= WATCHED_SECONDS
        ):
            stage = (now - since) / (step.done - first.done) * step.total
            self._tell(stage * (self._stages or 1), "about" if self._stages else "probably over")

    def fold_took(self, seconds: float) -> None:
        """Speak now, if the steps were too quick to go by."""
        self._tell(seconds, "about")

    def _tell(self, fold_seconds: float, how: str) -> None:
        if not self._said:
            whole = self._folds * fold_seconds
            remedy = self._remedy if whole > LONG_SECONDS else ""
            self._say(f"Expected time on this CPU: {how} {time_text(whole)} in all. {remedy}".strip())
        self._said = True
