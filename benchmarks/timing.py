"""What every benchmark returns, and how short calls are timed."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Result:
    """One row of the table. Times are seconds for the same amount of work, taken in the same run."""

    work: str
    seconds: float
    baseline: str = ""
    baseline_seconds: float | None = None
    target: str = ""
    note: str = ""
    """Such as a rate, an error, or the floor that the hardware sets."""


def median_seconds(
    *calls: Callable[[], object], repeats: int = 9, clock: Callable[[], float] = time.process_time
) -> list[float]:
    """Return each call's median time after a warm-up. Calls take turns, so drift hits all alike."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(repeats + 1):
        for call, taken in zip(calls, times, strict=True):
            start = clock()
            call()
            taken.append(clock() - start)
    return [statistics.median(taken[1:]) for taken in times]
