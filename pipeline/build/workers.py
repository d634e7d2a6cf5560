"""Hand a build's tasks to whatever runs them: this process, or a Dask cluster."""

import contextlib
import pickle
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

from cxrprep.pipeline.build.job import Job
from cxrprep.pipeline.build.plan import BuildPlan, batches
from cxrprep.pipeline.build.task import Task, run_task
from cxrprep.pipeline.inputs.items import Item

ProgressCallback = Callable[[int, int], None]
"""Told how many rows have been dealt with, and of how many. May be called from another thread."""


class Runner(Protocol):
    """Something that runs tasks."""

    concurrency: int
    """How many tasks it is expected to run at once."""

    def run(self, tasks: Sequence[Task], report: Callable[[int], None]) -> list[str]:
        """Return the tasks' results, joined."""


class _InProcess:
    concurrency = 1

    def run(self, tasks: Sequence[Task], report: Callable[[int], None]) -> list[str]:
        return [flags for task in tasks for flags in run_task(task, report)]


def start_workers(job: Job, rows: int) -> contextlib.AbstractContextManager[Runner]:
    """Start what ``job`` asks for, but no more local workers than ``rows`` can keep busy."""
    if job.workers == 1 and not (job.isolate or job.scheduler or job.queue):
        return contextlib.nullcontext(_InProcess())
    from cxrprep.pipeline.build.cluster import connect  # Dask is slow to import.

    return connect(job, rows)


def compute(
    runner: Runner, plan: BuildPlan, todo: Sequence[Item], keep_running_file: Path, progress: ProgressCallback
) -> list[str]:
    """Deal with ``todo`` while ``keep_running_file`` exists, and return each computed image's flags."""
    if not isinstance(runner, _InProcess):
        pickle.dumps(plan.extractors)  # Dask would bury the reason why a user's function cannot be sent.
    tasks = [
        Task(
            root=str(plan.root),
            cache=plan.job.cache.absolute(),
            dataset=plan.records.name,
            extractors=plan.extractors,
            items=batch,
            keep_running_file=keep_running_file,
            number=number,
        )
        for number, batch in enumerate(batches(todo, runner.concurrency))
    ]
    done = 0

    def report(rows: int) -> None:
        nonlocal done
        done = min(done + rows, len(todo))  # A task that is run again counts its rows again.
        progress(done, len(todo))

    report(0)
    return runner.run(tasks, report)
