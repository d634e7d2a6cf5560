"""Options that several of the training commands share."""

from pathlib import Path

import click

device_option = click.option(
    "--device",
    type=click.Choice(["auto", "cpu", "cuda"]),
    default="auto",
    show_default=True,
    help="Where the model runs; auto takes a GPU if there is one.",
)
run_argument = click.argument("folder", metavar="RUN", type=click.Path(path_type=Path))
run_cache_option = click.option(
    "--cache",
    type=click.Path(path_type=Path),
    help="The cache, or a pack.  [default: the one the run was trained from]",
)
fold_option = click.option(
    "--fold", type=int, help="Use this fold's model alone, instead of the mean of all folds."
)
