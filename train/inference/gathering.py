"""Writes a finished run's predictions, metrics and report, while other jobs may be adding to it."""

from dataclasses import replace
from pathlib import Path

from cxrprep.train.inference.loading import LoadedRun, load_run
from cxrprep.train.inference.report import write_report
from cxrprep.train.runs.folder import Run
from cxrprep.train.runs.own_models import Code
from cxrprep.train.runs.plan import FINAL
from cxrprep.train.runs.results import evaluate


def gather(
    path: Path, cache: Path | None = None, device: str = "auto", code: Code | None = None
) -> LoadedRun:
    """Write the results, and again for as long as another job adds a test set or the final model meanwhile."""
    written = None
    while (contents := _contents(run := replace(load_run(path), code=code))) != written:
        evaluate(run)
        write_report(run, cache, device)
        written = contents
    return run


def _contents(run: Run) -> tuple[list[str], bool]:
    return [test.key for test in run.added], run.finished(FINAL)
