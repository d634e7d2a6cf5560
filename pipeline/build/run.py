"""Carry out a build."""

import contextlib
import errno
import os
import secrets
import signal
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from cxrprep.cache import layout, leases
from cxrprep.cache.records import Outcome
from cxrprep.manifests.errors import CacheError, CxrError
from cxrprep.pipeline.build.items import Item
from cxrprep.pipeline.build.job import Job
from cxrprep.pipeline.build.plan import Plan, make_plan
from cxrprep.pipeline.build.workers import Progress, Runner, StartWorkers, compute, expect_workers

_PASSES = 4
"""Rows whose files change while they are read are tried again, up to this often in all."""


@dataclass(frozen=True, kw_only=True)
class Summary:
    """What a build did. Counts are of its own part."""

    dataset: str
    cache: Path
    keys: Sequence[str]
    images: int
    labels: Mapping[str, int]
    """Of the whole dataset."""
    computed: int
    flagged: Mapping[str, int]
    """How many of the computed images the reader had each doubt about."""
    removed: int
    """Rows that the dataset had before this build, and no longer has."""
    left_out: Mapping[str, int]
    """How many files each reason kept out of the dataset."""
    notes: Sequence[str]
    failed: Sequence[Mapping[str, str]]
    unfinished: int
    stopped_by: int | None
    """The signal that ended the build early."""
    seconds: float

    @property
    def cached(self) -> int:
        """The images that now have every feature."""
        return self.images - len(self.failed) - self.unfinished


class _Stop:
    """Turns SIGTERM and Ctrl-C into a request to publish what is finished. A second Ctrl-C acts as usual."""

    def __init__(self) -> None:
        self.signal: int | None = None
        self.go: Path | None = None

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        numbers = (
            (signal.SIGTERM, signal.SIGINT) if threading.current_thread() is threading.main_thread() else ()
        )
        usual = {number: signal.getsignal(number) for number in numbers}

        def stop(number: int, _frame: object) -> None:
            self.signal = number
            signal.signal(signal.SIGINT, usual[signal.SIGINT])
            if self.go:
                self.go.unlink(missing_ok=True)

        for number in usual:
            signal.signal(number, stop)
        try:
            yield
        finally:
            for number, handler in usual.items():
                signal.signal(number, handler)


def build(job: Job, progress: Progress = lambda done, total: None) -> Summary:
    """Bring one dataset's cache up to date with its files, computing only what is missing.

    An image that cannot be read fails alone, and is listed in the summary.
    """
    with expect_workers(job) as start_workers:
        return _build(job, start_workers, progress)


def _build(job: Job, start_workers: StartWorkers, progress: Progress) -> Summary:
    started = time.monotonic()
    plan = make_plan(job)
    cache = job.cache.absolute()
    stop = _Stop()
    try:
        computed, failed, unfinished = _fill(plan, cache, stop, start_workers, progress)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            remedy = "Free some space and run the same command again: what was finished is kept."
        elif error.errno in (errno.EROFS, errno.EACCES, errno.EPERM):
            remedy = "Make it writable, or give another --cache."
        else:
            raise
        raise CacheError(f"cannot write to the cache {cache}: {error.strerror}. {remedy}") from error
    ids = plan.columns["id"]
    return Summary(
        dataset=plan.records.name,
        cache=job.cache,
        keys=[store.recipe.key for store in plan.stores],
        images=len(plan.own_rows()),
        labels=plan.labels(),
        computed=len(computed),
        flagged=dict(Counter(flag for flags in computed if flags for flag in flags.split("; "))),
        removed=len(set(plan.previous.columns["id"]).difference(ids)) if plan.previous else 0,
        left_out=plan.reasons(),
        notes=plan.notes,
        failed=[{"id": ids[row], "path": plan.items[row].path, "reason": why} for row, why in failed.items()],
        unfinished=unfinished,
        stopped_by=stop.signal,
        seconds=time.monotonic() - started,
    )


def _fill(
    plan: Plan, cache: Path, stop: _Stop, start_workers: StartWorkers, progress: Progress
) -> tuple[list[str], dict[int, str], int]:
    """Return each computed image's flags, the rows that failed with their reasons, and the number not reached."""
    layout.create(cache)
    with contextlib.ExitStack() as stack:
        # A read-only cache cannot be collected either, and with nothing to do it needs no writing.
        writable = os.access(cache, os.W_OK)
        lease = stack.enter_context(leases.hold(cache, "build")) if writable else None
        for store in plan.stores:
            store.create()
        plan.records.make_latest([store.recipe for store in plan.stores], plan.job.feature_options())
        listed = plan.previous
        workers: Runner | None = None
        attempts: dict[str, int] = {}
        computed: list[str] = []
        for passes in range(_PASSES + 1):
            if (listing := plan.listing()) != listed:
                plan.records.write_listing(listed := listing)
            failed, todo = _sort_out(plan, plan.unfinished(inspect=passes == 0), attempts)
            if not todo or stop.signal:
                break
            if passes == _PASSES:
                raise CxrError(
                    f"{plan.root / todo[0].path} keeps changing. Build again once it has been written."
                )
            if lease is None:
                raise OSError(errno.EROFS, "it is read-only")
            attempts |= {item.stamp: item.attempt for item in todo}
            stop.go = lease / secrets.token_hex(4)
            stop.go.touch()
            if workers is None:
                stack.enter_context(stop.listening())
                workers = stack.enter_context(start_workers(len(todo)))
            computed += compute(workers, plan, todo, stop.go, progress)
            plan.restamp()
        if workers and not stop.signal:
            plan.records.tidy_outcomes()
        return computed, failed, len(todo)


def _sort_out(
    plan: Plan, unfinished: Mapping[int, Outcome], attempts: Mapping[str, int]
) -> tuple[dict[int, str], list[Item]]:
    """Split rows into those that failed in this build, and those to try. An earlier build's failure may be mended."""
    failed, todo = {}, []
    for row, outcome in unfinished.items():
        item = plan.items[row]
        if outcome.failure and outcome.attempt >= attempts.get(item.stamp, outcome.attempt + 1):
            failed[row] = outcome.failure
        else:
            todo.append(item._replace(attempt=outcome.attempt + 1))
    return failed, todo
