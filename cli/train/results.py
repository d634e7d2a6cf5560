"""``cxrtrain evaluate``, ``compare`` and ``report``: what is made from a run's scores."""

from pathlib import Path

import click

from cxrprep.cli.common import echo_json, json_option
from cxrprep.cli.train.options import device_option, run_argument, run_cache_option


@click.command()
@run_argument
@click.option("--fold", type=int, help="Score this fold alone; the others may be unfinished.")
@json_option
def evaluate(folder: Path, fold: int | None, as_json: bool) -> None:
    """Score a finished run, overall and by class, source and fold.

    Writes its predictions.csv and metrics.json again. The cache is not needed.
    """
    from cxrprep.train.runs import results
    from cxrprep.train.runs.folder import Run

    metrics = results.evaluate(Run.open(folder), fold)
    if as_json:
        echo_json(metrics)
    else:
        click.echo(results.as_text(metrics, details=True))


@click.command()
@click.argument("folders", metavar="RUN RUN...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--measure",
    default="top1_accuracy",
    show_default=True,
    metavar="NAME",
    help="Or ovr_accuracy, balanced_accuracy, auc, f1, brier or ece.",
)
@click.option(
    "--test-dataset",
    default="",
    metavar="NAME",
    help="Compare on this external data, not the held-out folds.",
)
@click.option("--first-only", is_flag=True, help="Test the first run against each other one, not every pair.")
@json_option
def compare(
    folders: tuple[Path, ...], measure: str, test_dataset: str, first_only: bool, as_json: bool
) -> None:
    """Test whether runs on the same splits differ.

    Gives the paired t-test over folds, its Nadeau-Bengio correction and a bootstrap over patients.
    """
    from cxrprep.train.runs import comparison
    from cxrprep.train.runs.folder import Run

    distinct = len({folder.name for folder in folders}) == len(folders)
    runs = {folder.name if distinct and folder.name else str(folder): Run.open(folder) for folder in folders}
    result = comparison.compare(runs, measure, test_dataset, first_only=first_only)
    if as_json:
        echo_json(result)
    else:
        click.echo("\n\n".join(table.text() for table in comparison.comparison_tables(result)))


@click.command()
@run_argument
@run_cache_option
@device_option
def report(folder: Path, cache: Path | None, device: str) -> None:
    """Write a run's report.html again.

    The page holds its tables, curves, ROC, calibration and Grad-CAM, and needs no other file.
    """
    from cxrprep.train.runs.folder import Run
    from cxrprep.train.runs.report import write_report

    click.echo(write_report(Run.open(folder), cache, device))
