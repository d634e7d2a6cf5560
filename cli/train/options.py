"""Options that several of the training commands share."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

PATH = click.Path(path_type=Path)

datasets_option = partial(click.option, "--dataset", "datasets", multiple=True, metavar="NAME")
device_option = click.option(
    "--device",
    type=click.Choice(["auto", "cpu", "cuda"]),
    default="auto",
    show_default=True,
    help="Where the model runs; auto takes a GPU if there is one.",
)
run_argument = click.argument("folder", metavar="RUN", type=PATH)
run_cache_option = click.option(
    "--cache",
    type=PATH,
    help="The cache, or a pack.  [default: the one the run was trained from]",
)
own_model_option = click.option(
    "--model",
    metavar="FILE.py:NAME",
    help="For a run of your own model, its code again: a run never imports it.",
)
fold_option = click.option(
    "--fold", type=int, help="Use this fold's model alone, instead of the mean of all folds."
)
specificity_option = click.option(
    "--specificity",
    type=float,
    metavar="SHARE",
    help="Give each class the threshold for this specificity, such as 0.95.",
)
sensitivity_option = click.option(
    "--sensitivity", type=float, metavar="SHARE", help="Give each class the threshold for this sensitivity."
)


def finding_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Give a command the options that choose findings, and the policy for their labels."""
    findings = click.option(
        "--finding",
        "findings",
        multiple=True,
        metavar="A,B|all",
        help="Findings in place of classes; one alone is set against the rest.  [default: all, without classes]",
    )
    uncertain = click.option(
        "--uncertain",
        multiple=True,
        metavar="[FINDING=]POLICY",
        help="What an uncertain finding counts as: mask, absent or present.  [default: mask]",
    )
    unstated = click.option(
        "--unstated",
        type=click.Choice(["mask", "absent"]),
        help="What a finding counts as where nothing is said of it.  [default: mask]",
    )
    return findings(uncertain(unstated(command)))
