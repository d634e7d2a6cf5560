"""``cxrtrain test``."""

from pathlib import Path
from typing import Any

import click

from cxrprep.cli.common import json_option
from cxrprep.cli.progress import Progress
from cxrprep.cli.train.options import (
    PATH,
    datasets_option,
    device_option,
    own_model_option,
    run_argument,
    run_cache_option,
)
from cxrprep.cli.train.results import echo_results


@click.command("test")
@run_argument
@datasets_option(required=True, help="A dataset or cohort; repeat it for several test sets.")
@run_cache_option
@click.option("--training-cache", type=PATH, help="Where the training data is, if it has moved elsewhere.")
@click.option(
    "--without-training-data",
    is_flag=True,
    help="Go on if it is gone, leaving out only the patient ids and files that the run recorded.",
)
@own_model_option
@device_option
@json_option
def test_command(folder: Path, datasets: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Score a finished run on another dataset.

    Patients that it was trained on, and copies of their images, are left out.
    """
    from cxrprep.train.inference.testing import add_test

    echo_results(add_test(folder, datasets, say=Progress().say, **options), as_json)
