"""``cxrtrain evaluate``."""

from pathlib import Path

import click

from cxrprep.cli.common import echo_json, json_option
from cxrprep.cli.train.options import run_argument


@click.command()
@run_argument
@json_option
def evaluate(folder: Path, as_json: bool) -> None:
    """Score a finished run, overall and by class, source and fold.

    Writes its predictions.csv and metrics.json again. The cache is not needed.
    """
    from cxrprep.train.runs import results
    from cxrprep.train.runs.folder import Run

    metrics = results.evaluate(Run.open(folder))
    if as_json:
        echo_json(metrics)
    else:
        click.echo(results.as_text(metrics, details=True))
