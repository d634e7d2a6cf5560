"""``cxrtrain score``."""

from pathlib import Path
from typing import Any

import click

from cxrprep.cli.common import cache_option, json_option
from cxrprep.cli.train.options import PATH, datasets_option, finding_options
from cxrprep.cli.train.results import echo_results
from cxrprep.train.runs.config import PROTOCOLS, Config


@click.command()
@click.argument("predictions", metavar="FILE", type=PATH)
@datasets_option(required=True, help="The dataset or cohort that the ids are of; repeat it to pool several.")
@finding_options
@cache_option
@click.option("--out", type=PATH, help="The run's folder.  [default: runs/DATASET-imported-HASH]")
@click.option(
    "--protocol",
    type=click.Choice(list(PROTOCOLS)),
    default=Config.protocol,
    show_default=True,
    help="What the folds must keep together. The papers' video and slice inflate scores.",
)
@click.option(
    "--source-column",
    metavar="COLUMN",
    default=Config.source_column,
    show_default=True,
    help="The manifest's column that names the source.",
)
@json_option
def score(predictions: Path, datasets: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Make a run of another program's predictions.

    FILE needs an id column and a p_<class> column for each class or finding, and may number each image's test fold
    and run. evaluate, compare and report then take the folder.
    """
    from cxrprep.train import scoring

    echo_results(scoring.score(predictions, datasets, **options), as_json)
