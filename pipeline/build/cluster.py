"""Run a build's tasks on Dask: local processes, a running scheduler, or jobs in a Slurm or PBS queue."""

import concurrent.futures
import contextlib
import functools
import logging
import math
import os
import tempfile
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import dask.config
import distributed

from cxrprep.manifests.errors import CxrError
from cxrprep.pipeline.build import crumbs, queues
from cxrprep.pipeline.build.job import Job
from cxrprep.pipeline.build.parent import WORKER_ENVIRONMENT, environment
from cxrprep.pipeline.build.task import Task, run_task

_ROWS_FOR_A_WORKER = 8
_POLL_SECONDS = 1
_UNEXPLAINED_DEATHS = 5

_CONFIG = {
    "distributed.nanny.pre-spawn-environ": WORKER_ENVIRONMENT,
    # Dask's watching of itself takes a few percent of a core from each process, and the build shows none of it.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.scheduler.work-stealing": False,
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.scheduler.allowed-failures": 0,  # The build retries, and knows which image to blame.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}
# Slurm and the terminal signal every process of a job. Workers leave it to the build to tell them to stop.
_IGNORE_SIGNALS = """
import signal
signal.signal(signal.SIGINT, signal.SIG_IGN)
signal.signal(signal.SIGTERM, signal.SIG_IGN)
"""


def _tell(topic: str, rows: int) -> None:
    distributed.get_worker().log_event(topic, rows)


def _on_worker(task: Task) -> list[str]:
    if not task.cache.is_dir() or not os.path.isdir(task.root):
        raise CxrError(
            f"a worker cannot see {task.root} and {task.cache}. Both must be on a shared file system."
        )
    return run_task(task, functools.partial(_tell, str(task.go)))


class _OnDask:
    def __init__(
        self, client: distributed.Client, width: int, check: Callable[[], None] = lambda: None
    ) -> None:
        self._client = client
        self._check = check
        self.width = width

    def run(self, tasks: Sequence[Task], report: Callable[[int], None]) -> list[str]:
        """Keep one task on each thread, so that the large ones start first and a crash touches no other."""
        client, go = self._client, tasks[0].go
        client.subscribe_topic(str(go), lambda event: report(event[1]))
        waiting = deque(tasks)
        running: dict[distributed.Future, Task] = {}
        deaths: Counter[int] = Counter()
        woken = threading.Event()
        computed: list[str] = []
        try:
            while running or (waiting and go.exists()):
                threads = sum(client.nthreads().values())
                if not threads:
                    if not go.exists():
                        break
                    self._check()
                while waiting and len(running) < threads and go.exists():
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
                        if deaths[task.number] > crumbs.deaths(task.trail).total() + _UNEXPLAINED_DEATHS:
                            raise CxrError(
                                "workers keep dying between images. Is there enough memory?"
                            ) from error
                        waiting.appendleft(task)
        except concurrent.futures.CancelledError as error:
            raise CxrError("the Dask scheduler went away. Build again: what was finished is kept.") from error
        finally:
            go.unlink(missing_ok=True)  # After an error, the other workers publish what they have.
        return computed


@contextlib.contextmanager
def connect(job: Job, rows: int, start_method: str) -> Iterator[_OnDask]:
    """Yield a runner on the cluster that ``job`` names, and take down whatever was started for it."""
    with contextlib.ExitStack() as stack:
        if job.scheduler:
            client = stack.enter_context(_client(job.scheduler))
            yield _OnDask(client, max(2, sum(client.nthreads().values())))
            return
        stack.enter_context(dask.config.set(_CONFIG))
        if job.queue:
            logs = job.cache.absolute() / "logs"
            cluster = stack.enter_context(queues.submit(job.queue, job.processes(), logs, WORKER_ENVIRONMENT))
            watch = queues.Watch(cluster, job.queue, logs)
            yield _OnDask(stack.enter_context(_client(cluster)), job.processes() * job.queue.jobs, watch)
            return
        width = min(job.processes(), math.ceil(rows / _ROWS_FOR_A_WORKER))
        stack.enter_context(environment({}))  # Dask passes variables to its workers by setting them here.
        stack.enter_context(dask.config.set({"distributed.worker.multiprocessing-method": start_method}))
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="cxrprep-"))
        yield _OnDask(
            stack.enter_context(_client(stack.enter_context(_local_cluster(width, scratch)))), width
        )


def _client(where: Any) -> distributed.Client:
    try:
        return distributed.Client(where, set_as_default=False, timeout=20)
    except (OSError, ValueError) as error:
        raise CxrError(f"no Dask scheduler answers at {where}: {error}") from error


def _local_cluster(workers: int, scratch: str) -> distributed.LocalCluster:
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=True,
        memory_limit=0,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # Dask opens this port even with no dashboard.
        worker_dashboard_address="127.0.0.1:0",
        local_directory=scratch,
        preload=[_IGNORE_SIGNALS, *dask.config.get("distributed.worker.preload")],
        silence_logs=logging.CRITICAL,
    )
