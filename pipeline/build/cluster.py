"""Run a build's tasks on Dask: local processes, a running scheduler, or jobs in a Slurm or PBS queue."""

import concurrent.futures
import contextlib
import functools
import logging
import math
import os
import signal
import tempfile
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from multiprocessing import resource_tracker
from typing import Any

import dask.config
import distributed

from cxrprep.manifests.cores import thread_environment
from cxrprep.manifests.errors import CxrError
from cxrprep.pipeline.build import crash_markers, no_http, queues
from cxrprep.pipeline.build.job import Job
from cxrprep.pipeline.build.task import Task, run_task

_ROWS_FOR_A_WORKER = 8
"""Fewer than these do not repay the start of one more process."""
_POLL_SECONDS = 1
_UNEXPLAINED_DEATHS = 5
"""How often a task's worker may die while it is busy with no image."""

_WORKER_ENVIRONMENT = {
    **thread_environment(1),
    # Dask's default hands memory back after every image, and each page must then be faulted in again.
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    # A worker has one busy thread. A second arena aligns its buffers so that AMD processors copy slowly.
    "MALLOC_ARENA_MAX": "1",
    "PYTHONSAFEPATH": "1",  # Python would import from the working folder, which may be a download.
    "DASK_DISTRIBUTED__WORKER__HTTP__ROUTES": "[]",
}

_CONFIG = {
    "distributed.nanny.pre-spawn-environ": _WORKER_ENVIRONMENT,
    # Dask's watching of itself takes a few percent of a core from each process, and the build shows none of it.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.scheduler.work-stealing": False,
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.scheduler.allowed-failures": 0,  # The build retries, and knows which image to blame.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.multiprocessing-method": "spawn",
}


def _send_progress(topic: str, rows: int) -> None:
    distributed.get_worker().log_event(topic, rows)


def _on_worker(task: Task) -> list[str]:
    if not task.cache.is_dir() or not os.path.isdir(task.root):
        raise CxrError(
            f"A worker cannot see {task.root} and {task.cache}. Both must be on a shared file system."
        )
    return run_task(task, functools.partial(_send_progress, str(task.keep_running_file)))


class _DaskRunner:
    """A `workers.Runner` on a Dask client. ``check`` is called while there are no workers, and may raise."""

    def __init__(
        self, client: distributed.Client, concurrency: int, check: Callable[[], None] = lambda: None
    ) -> None:
        self._client = client
        self._check = check
        self.concurrency = concurrency

    def run(self, tasks: Sequence[Task], report: Callable[[int], None]) -> list[str]:
        """Keep one task on each thread, so that the large ones start first and a crash touches no other."""
        client, keep_running_file = self._client, tasks[0].keep_running_file
        client.subscribe_topic(str(keep_running_file), lambda event: report(event[1]))
        waiting = deque(tasks)
        running: dict[distributed.Future, Task] = {}
        deaths: Counter[int] = Counter()
        woken = threading.Event()
        computed: list[str] = []
        try:
            while running or (waiting and keep_running_file.exists()):
                threads = sum(client.nthreads().values())
                if not threads:
                    if not keep_running_file.exists():
                        break
                    self._check()
                while waiting and len(running) < threads and keep_running_file.exists():
                    task = waiting.popleft()
                    future = client.submit(_on_worker, task, pure=False)
                    running[future] = task
                    future.add_done_callback(lambda _: woken.set())
                woken.wait(_POLL_SECONDS)
                woken.clear()
                for future in [future for future in running if future.done()]:
                    task = running.pop(future)
                    try:
                        computed += future.result()
                    except distributed.KilledWorker as error:
                        deaths[task.number] += 1
                        explained = crash_markers.count_crashes(task.marker_prefix).total()
                        if deaths[task.number] > explained + _UNEXPLAINED_DEATHS:
                            raise CxrError(
                                "Workers keep dying between images. Is there enough memory?"
                            ) from error
                        waiting.appendleft(task)
        except concurrent.futures.CancelledError as error:
            raise CxrError("The Dask scheduler went away. Build again: what was finished is kept.") from error
        finally:
            # After an error, the other workers publish what they have.
            keep_running_file.unlink(missing_ok=True)
        return computed


@contextlib.contextmanager
def connect(job: Job, rows: int) -> Iterator[_DaskRunner]:
    """Yield a runner on the cluster that ``job`` names, and take down whatever was started for it."""
    with contextlib.ExitStack() as stack:
        if job.scheduler:
            client = stack.enter_context(_client(job.scheduler))
            yield _DaskRunner(client, max(2, sum(client.nthreads().values())))
            return
        # Dask imports from its scratch folder, which by default lies in one that all users share.
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="cxrprep-"))
        stack.enter_context(dask.config.set(_CONFIG | {"temporary-directory": scratch}))
        cores = job.processes()
        if job.queue:
            logs = job.cache.absolute() / "logs"
            cluster = stack.enter_context(queues.submit(job.queue, cores, logs, _WORKER_ENVIRONMENT))
            watch = queues.JobWatcher(cluster, job.queue, logs)
            yield _DaskRunner(stack.enter_context(_client(cluster)), cores * job.queue.jobs, watch)
            return
        concurrency = min(cores, math.ceil(rows / _ROWS_FOR_A_WORKER))
        yield _DaskRunner(
            stack.enter_context(_client(stack.enter_context(_local_cluster(concurrency)))), concurrency
        )


def _client(where: Any) -> distributed.Client:
    try:
        return distributed.Client(where, set_as_default=False, timeout=20)
    except (OSError, ValueError) as error:
        raise CxrError(f"No Dask scheduler answers at {where}: {error}") from error


@contextlib.contextmanager
def _local_cluster(workers: int) -> Iterator[distributed.LocalCluster]:
    with _worker_environment():
        with _signals_blocked():
            cluster = distributed.LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                processes=True,
                memory_limit=0,
                host="127.0.0.1",
                security=True,  # Loopback is open to every user of the machine, and Dask runs what it is sent.
                dashboard_address=None,
                scheduler_kwargs=no_http.SCHEDULER_OPTIONS,
                preload=[no_http.__name__, *dask.config.get("distributed.worker.preload")],
                silence_logs=logging.CRITICAL,
            )
        with cluster:
            yield cluster


@contextlib.contextmanager
def _worker_environment() -> Iterator[None]:
    """Set the variables that workers inherit, and afterwards undo them and those that Dask sets."""
    before = dict(os.environ)
    os.environ.update(_WORKER_ENVIRONMENT)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


@contextlib.contextmanager
def _signals_blocked() -> Iterator[None]:
    """Slurm and the terminal signal every process of a job. Workers leave it to the build to tell them to stop.

    Dask's threads inherit the blocking from this block, and so does each worker that they ever start.
    """
    resource_tracker.ensure_running()  # Starting it later would unblock them.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM))
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
