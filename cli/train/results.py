"""Prints a run's results, for the commands that make them."""

from typing import TYPE_CHECKING

import click

from cxrprep.cli.common import echo_json

if TYPE_CHECKING:
    from cxrprep.train.runs.folder import Run


def echo_results(run: "Run", as_json: bool, fold: int | None = None) -> None:
    """Print the whole run's scores, or while other folds are still to train, those of ``fold``."""
    from cxrprep.train.runs.plan import FINAL
    from cxrprep.train.runs.results import evaluate, read_metrics
    from cxrprep.train.runs.text import as_text

    waiting = run.waiting()
    metrics = evaluate(run, fold) if waiting else read_metrics(run)
    if as_json:
        echo_json({"folder": run.path, "waiting": waiting} | metrics)
        return
    click.echo(f"{as_text(metrics)}\n\nResults: {run.path}")
    if waiting:
        click.echo(f"Folds still to train: {', '.join(map(str, waiting))}")
    if run.plan.config.final and not run.finished(FINAL):
        click.echo(f"The final model is still to train, by the job of fold {FINAL.fold}.")
