"""``cxrtrain evaluate``."""

from pathlib import Path
from typing import Any

import click

from cxrprep.cli.common import echo_json, json_option
from cxrprep.cli.train.options import run_argument, run_cache_option, sensitivity_option, specificity_option


@click.command()
@run_argument
@specificity_option
@sensitivity_option
@click.option("--recalibrate", is_flag=True, help="Show what recalibration does, even without thresholds.")
@click.option("--by", multiple=True, metavar="COLUMN", help="Score this column's subgroups. May be repeated.")
@click.option("--reset", is_flag=True, help="Forget the thresholds and subgroups that were asked for before.")
@click.option("--fold", type=int, help="Score this fold alone; the others may be unfinished.")
@run_cache_option
@json_option
def evaluate(folder: Path, as_json: bool, **options: Any) -> None:
    """Score a finished run, overall and by class, source and fold.

    Writes its predictions.csv and metrics.json again, with any thresholds and subgroups asked for now or before.
    The cache is needed only for a column that the run did not keep.
    """
    from cxrprep.train.runs import results, text

    metrics = results.evaluate(folder, **options)
    if as_json:
        echo_json(metrics)
    else:
        click.echo(text.as_text(metrics, details=True))
