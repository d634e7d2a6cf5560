"""``cxrprep scan``, and the options with which every command names a dataset."""

import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from cxrprep.cli.common import cache_option
from cxrprep.cli.progress import Progress
from cxrprep.manifests.wording import counted
from cxrprep.pipeline.sources import SOURCES

_PATH = click.Path(path_type=Path)
_COLUMNS = {
    "path": "files",
    "id": "image ids",
    "label": "classes",
    "patient": "patient ids",
    "view": "views",
    "source": "hospitals or collections",
    "mask": "lung masks",
    "reader": "readers, who vote on each image's findings",
}
_OPTIONS = (
    click.option(
        "--source",
        required=True,
        metavar="NAME",
        help=f"One of {', '.join(SOURCES)}; or your own FILE.py:NAME. folder and table take any images.",
    ),
    click.option(
        "--root",
        type=_PATH,
        help="Where the images are.  [default: $CXRPREP_DATA/SOURCE, else data/SOURCE; for a table, its folder]",
    ),
    click.option(
        "--manifest", type=_PATH, help="Your CSV, TSV or xlsx table, or a public dataset's list of images."
    ),
    click.option(
        "--overrides", type=_PATH, help="A table that excludes, inverts, rotates or re-windows images."
    ),
    click.option("--masks", type=_PATH, help="A folder of lung masks, named like the images."),
    click.option(
        "--all-images", is_flag=True, help="Keep laterals and all else that a dataset's rules leave out."
    ),
    click.option("--unlabelled", is_flag=True, help="The folder's sub-folders are not classes."),
    click.option(
        "--label-map",
        multiple=True,
        metavar="FOUND=CLASS,...",
        help="Rename or merge classes or findings, as in 0=normal,1=covid19.",
    ),
    click.option(
        "--patient-pattern", metavar="REGEX", help="Its first group finds the patient id in a path."
    ),
    click.option(
        "--given-ids-only", is_flag=True, help="Trust your own patient ids, and ignore the DICOM headers'."
    ),
    click.option(
        "--source-name",
        metavar="NAME",
        help="The hospital or collection. Equal ids in two sources stay apart.",
    ),
    *(
        click.option(f"--{role}-column", metavar="NAME", help=f"Your table's column of {holds}.")
        for role, holds in _COLUMNS.items()
    ),
    click.option(
        "--finding-column",
        multiple=True,
        metavar="NAME",
        help="A column of one finding's 1, 0 and -1, or of findings' names. Repeatable.",
    ),
    click.option(
        "--keep-column",
        "keep_columns",
        multiple=True,
        metavar="NAME",
        help="Copy this column too. Repeatable.",
    ),
)


def scan_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options that find a dataset."""
    return functools.reduce(lambda function, option: option(function), reversed(_OPTIONS), command)


@click.command()
@scan_options
@cache_option
@click.option("--left-out", is_flag=True, help="List what was left out and why, in place of the manifest.")
def scan(left_out: bool, **options: Any) -> None:
    """Print a dataset's manifest as CSV, without building anything.

    If the cache exists, headers and archives that were read are remembered there.
    """
    from cxrprep.manifests.tables import write_csv
    from cxrprep.pipeline.inputs import datasets

    with Progress() as progress:
        found = datasets.scan(**options, progress=functools.partial(progress.update, "Scanning"))
    write_csv(found.left_out if left_out else found.manifest, sys.stdout)
    counts = (
        f"{counted(len(found.manifest), 'image')} found, {counted(len(found.left_out), 'path')} left out."
    )
    click.echo("\n".join([*found.notes, counts]), err=True)
