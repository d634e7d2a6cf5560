"""``cxrprep show``: look at what was cached."""

import functools
from pathlib import Path
from typing import Any

import click

import cxrprep
from cxrprep.cli.common import cache_option, echo_json, json_option
from cxrprep.cli.prep.store import datasets_argument


@click.command()
@datasets_argument
@cache_option
@click.option(
    "--out",
    "-o",
    type=click.Path(file_okay=False, path_type=Path),
    default="cxr-sheets",
    show_default=True,
    help="The folder for the pictures.",
)
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Draw N images, spread over the classes.")
@click.option("--all", is_flag=True, help="Draw every image.")
@click.option("--id", multiple=True, help="Only the image with this id or path. May be repeated.")
@click.option("--label", multiple=True, help="Only this class. May be repeated.")
@click.option("--flagged", is_flag=True, help="Only images that were flagged when they were read.")
@click.option("--variants", is_flag=True, help="Draw an image's augmentation variants.")
@click.option("--moments", is_flag=True, help="Draw images rebuilt from their moments at rising orders.")
@click.option("--basis", is_flag=True, help="Draw the pseudo-Zernike functions of low order.")
@click.option(
    "--hide-lungs", type=click.Choice(["auto", "box", "masks"]), help="Draw this hidden-lung control."
)
@click.option("--robust", is_flag=True, help="Draw what a run with --robust sees.")
@json_option
def show(datasets: tuple[str, ...], cache: Path, as_json: bool, **options: Any) -> None:
    """Write contact sheets of X-ray beside MF and other pictures, and print their paths."""
    note = functools.partial(click.echo, err=True)
    if as_json:
        echo_json(cxrprep.show(cache, datasets, note=note, **options))
    else:
        cxrprep.show(cache, datasets, note=note, written=click.echo, **options)
