"""Hand a build's tasks to whatever runs them: this process, or a Dask cluster."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Protocol

from cxrprep.pipeline.build.items import Item
from cxrprep.pipeline.build.job import Job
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


@contextlib.contextmanager
def start_workers(job: Job, rows: int) -> Iterator[Runner]:
    """Start what ``job`` asks for, but no more local workers than ``rows`` can keep busy."""
    if job.workers == 1 and not (job.isolate or job.scheduler or job.queue):
        yield _InProcess()
    else:
        from cxrprep.pipeline.build.cluster import connect  # Dask takes a second to import.

        with connect(job, rows) as runner:
            yield runner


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
