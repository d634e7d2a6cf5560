"""Hand a build's tasks to whatever runs them: this process, or a Dask cluster."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Protocol

from cxrprep.pipeline.build.items import Item
from cxrprep.pipeline.build.job import Job
from cxrprep.pipeline.build.parent import warm_parent
from cxrprep.pipeline.build.plan import Plan, batches
from cxrprep.pipeline.build.task import Task, run_task

Progress = Callable[[int, int], None]
"""Told how many rows have been dealt with, and of how many. May be called from another thread."""


class Runner(Protocol):
    """Something that runs tasks."""

    width: int
    """How many tasks it is expected to run at once."""

    def run(self, tasks: Sequence[Task], report: Callable[[int], None]) -> list[str]:
        """Return the tasks' results, joined."""


class _InProcess:
    width = 1

    def run(self, tasks: Sequence[Task], report: Callable[[int], None]) -> list[str]:
        return [flags for task in tasks for flags in run_task(task, report)]


StartWorkers = Callable[[int], contextlib.AbstractContextManager[Runner]]
"""Starts what a job asks for, but no more local workers than the given number of rows can keep busy."""


@contextlib.contextmanager
def expect_workers(job: Job) -> Iterator[StartWorkers]:
    """Begin the slow part of starting local workers, before it is known whether any are needed."""
    remote = job.scheduler or job.queue
    if job.workers == 1 and not (job.isolate or remote):
        yield lambda rows: contextlib.nullcontext(_InProcess())
        return
    with contextlib.nullcontext("spawn") if remote else warm_parent() as start_method:

        def start(rows: int) -> contextlib.AbstractContextManager[Runner]:
            from cxrprep.pipeline.build.cluster import connect  # Dask is slow to import.

            return connect(job, rows, start_method)

        yield start


def compute(runner: Runner, plan: Plan, todo: Sequence[Item], go: Path, progress: Progress) -> list[str]:
    """Deal with ``todo`` for as long as the file ``go`` exists, and return each computed image's flags."""
    tasks = [
        Task(
            root=str(plan.root),
            cache=plan.job.cache.absolute(),
            dataset=plan.records.name,
            extractors=plan.extractors,
            items=batch,
            go=go,
            number=number,
        )
        for number, batch in enumerate(batches(todo, runner.width))
    ]
    done = 0

    def report(rows: int) -> None:
        nonlocal done
        done = min(done + rows, len(todo))  # A task that is run again counts its rows again.
        progress(done, len(todo))

    report(0)
    return runner.run(tasks, report)
