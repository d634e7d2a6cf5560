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

from cxrprep.cache import leases, ownership
from cxrprep.cache.outputs import CACHE
from cxrprep.cache.records import Outcome
from cxrprep.manifests.errors import CacheError, CxrError
from cxrprep.manifests.vocabulary import findings_among
from cxrprep.pipeline.build.job import Job
from cxrprep.pipeline.build.plan import BuildPlan, make_plan
from cxrprep.pipeline.build.workers import ProgressCallback, Runner, compute, start_workers
from cxrprep.pipeline.inputs.items import Item

_MAX_ATTEMPTS = 4
"""Rows whose files change while they are read are tried again, up to this often in all."""


@dataclass(frozen=True, kw_only=True)
class Summary:
    """What a build did. The counts are of its own share, unless they say otherwise.

    Attributes
    ----------
    dataset : str
        The dataset's name in the cache.
    cache : Path
        The cache's folder.
    keys : sequence of str
        The key of each feature.
    images : int
        How many images there are.
    labels : mapping of str to int
        The size of each class in the whole dataset.
    findings : sequence of str
        The findings that it has columns for.
    computed : int
        The images that this build computed.
    flagged : mapping of str to int
        How many of those the reader gave each flag.
    removed : int
        Rows that the whole dataset had before this build, and no longer has.
    left_out : mapping of str to int
        How many files each reason kept out of the whole dataset.
    notes : sequence of str
        What the user should know about the scan.
    failed : sequence of mapping
        The ``id``, ``path`` and ``reason`` of each image that could not be read.
    unfinished : int
        The images that were not reached.
    stopped_by : int or None
        The signal that ended the build early.
    seconds : float
        How long it took.

    Examples
    --------
    >>> import cxrprep
    >>> summary = cxrprep.build("demo", workers=1)
    >>> summary.dataset, summary.images, summary.failed
    ('demo', 180, [])
    """

    dataset: str
    cache: Path
    keys: Sequence[str]
    images: int
    labels: Mapping[str, int]
    findings: Sequence[str]
    computed: int
    flagged: Mapping[str, int]
    removed: int
    left_out: Mapping[str, int]
    notes: Sequence[str]
    failed: Sequence[Mapping[str, str]]
    unfinished: int
    stopped_by: int | None
    seconds: float

    @property
    def cached(self) -> int:
        """The images that now have every feature."""
        return self.images - len(self.failed) - self.unfinished


class _StopRequest:
    """Turns SIGTERM and Ctrl-C into a request to publish what is finished. A second Ctrl-C acts as usual."""

    def __init__(self) -> None:
        self.signal: int | None = None
        self.keep_running_file: Path | None = None

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        is_main = threading.current_thread() is threading.main_thread()  # No other may set handlers.
        usual = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT) if is_main}

        def stop(number: int, _frame: object) -> None:
            self.signal = number
            signal.signal(signal.SIGINT, usual[signal.SIGINT])
            if self.keep_running_file:
                self.keep_running_file.unlink(missing_ok=True)

        for number in usual:
            signal.signal(number, stop)
        try:
            yield
        finally:
            for number, handler in usual.items():
                signal.signal(number, handler)


def build(job: Job, progress: ProgressCallback = lambda done, total: None) -> Summary:
    """Carry out a job. An image that cannot be read fails alone, and is listed in the result."""
    started = time.monotonic()
    plan = make_plan(job)
    cache = job.cache.absolute()
    stop = _StopRequest()
    try:
        computed, failed, unfinished = _fill_cache(plan, cache, stop, progress)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            remedy = "Free some space and run the same command again: what was finished is kept."
        elif error.errno in (errno.EROFS, errno.EACCES, errno.EPERM):
            remedy = "Make it writable, or give another --cache."
        else:
            raise
        raise CacheError(f"Cannot write to the cache {cache}: {error.strerror}. {remedy}") from error
    ids = plan.columns["id"]
    return Summary(
        dataset=plan.records.name,
        cache=job.cache,
        keys=[store.recipe.key for store in plan.stores],
        images=len(plan.own_rows()),
        labels=plan.labels(),
        findings=findings_among(plan.columns),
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


def _fill_cache(
    plan: BuildPlan, cache: Path, stop: _StopRequest, progress: ProgressCallback
) -> tuple[list[str], dict[int, str], int]:
    """Return each computed image's flags, the rows that failed with their reasons, and the number not reached."""
    ownership.mark(cache, CACHE)  # The plan found it free, and the scan may have written in it since.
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
        for attempt in range(_MAX_ATTEMPTS + 1):
            if (listing := plan.listing()) != listed:
                plan.records.write_listing(listed := listing)
            failed, todo = _split_failed(plan, plan.unfinished(inspect=attempt == 0), attempts)
            if not todo or stop.signal:
                break
            if attempt == _MAX_ATTEMPTS:
                raise CxrError(
                    f"{plan.root / todo[0].path} keeps changing. Build again once it has been written."
                )
            if lease is None:
                raise OSError(errno.EROFS, "it is read-only")
            attempts |= {item.stamp: item.attempt for item in todo}
            stop.keep_running_file = lease / secrets.token_hex(4)
            stop.keep_running_file.touch()
            if workers is None:
                stack.enter_context(stop.listening())
                workers = stack.enter_context(start_workers(plan.job, len(todo)))
            computed += compute(workers, plan, todo, stop.keep_running_file, progress)
            plan.restamp()
        if workers and not stop.signal:
            plan.records.tidy_outcomes()
        return computed, failed, len(todo)


def _split_failed(
    plan: BuildPlan, unfinished: Mapping[int, Outcome], attempts: Mapping[str, int]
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
