"""``cxrtrain compare``."""

from pathlib import Path

import click

from cxrprep.cli.common import echo_json, json_option
from cxrprep.cli.train.options import PATH


@click.command()
@click.argument("folders", metavar="RUN RUN...", nargs=-1, required=True, type=PATH)
@click.option(
    "--measure",
    metavar="NAME",
    help="top1_accuracy, balanced_accuracy, ovr_accuracy, auc, f1, brier or ece; of findings, auc, "
    "average_precision or brier. By default the runs' headline.",
)
@click.option(
    "--class",
    "--finding",
    "label",
    metavar="NAME",
    help="Compare this class against the rest: its sensitivity, or a --measure such as specificity or auc.",
)
@click.option(
    "--test-dataset",
    default="",
    metavar="NAME",
    help="Compare on this external data, not the held-out folds.",
)
@click.option("--first-only", is_flag=True, help="Test the first run against each other one, not every pair.")
@click.option(
    "--t-tests", is_flag=True, help="Also print the PA-ViT paper's t-test over folds, and its correction."
)
@json_option
def compare(
    folders: tuple[Path, ...],
    measure: str | None,
    label: str | None,
    test_dataset: str,
    first_only: bool,
    t_tests: bool,
    as_json: bool,
) -> None:
    """Test whether runs on the same splits differ.

    Gives each difference with its 95% interval, a p-value that suits the runs' design, and a conclusion.
    """
    from cxrprep.train.runs import comparison

    result = comparison.compare(folders, measure, test_dataset, label=label, first_only=first_only)
    if as_json:
        echo_json(result)
    else:
        click.echo(comparison.comparison_text(result, paper=t_tests))
