"""``cxrprep scan``, and the options with which every command names a source."""

import dataclasses
import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from cxrprep.cli.common import cache_option
from cxrprep.pipeline.sources import ALIASES, SOURCES
from cxrprep.pipeline.sources.options import ScanOptions


def _label_pairs(
    ctx: click.Context, param: click.Parameter, values: tuple[str, ...]
) -> tuple[tuple[str, str], ...]:
    pairs = [pair.partition("=") for value in values for pair in value.split(",")]
    if not all(equals for _, equals, _ in pairs):
        raise click.BadParameter("write FOUND=CLASS, such as 0=normal,1=covid19")
    return tuple((found, meant) for found, _, meant in pairs)


_PATH = click.Path(path_type=Path)
_COLUMNS = {
    "path": "files",
    "id": "image ids",
    "label": "classes",
    "patient": "patient ids",
    "view": "views",
    "source": "hospitals or collections",
    "mask": "lung masks",
}
_OPTIONS = (
    click.option(
        "--source",
        required=True,
        type=click.Choice([*SOURCES, *ALIASES], case_sensitive=False),
        help="A public dataset, or folder or table for your own images.",
    ),
    click.option(
        "--root",
        type=_PATH,
        help="Where the images are.  [default: $CXRPREP_DATA/SOURCE, else data/SOURCE; for a table, its folder]",
    ),
    click.option(
        "--manifest", type=_PATH, help="Your CSV, TSV or xlsx table, or a public source's list of images."
    ),
    click.option(
        "--overrides", type=_PATH, help="A table that excludes, inverts, rotates or re-windows images."
    ),
    click.option("--masks", type=_PATH, help="A folder of lung masks, named like the images."),
    click.option(
        "--all-images", is_flag=True, help="Keep laterals and all else that a source's rules leave out."
    ),
    click.option("--unlabelled", is_flag=True, help="The folder's sub-folders are not classes."),
    click.option(
        "--label-map",
        multiple=True,
        callback=_label_pairs,
        metavar="FOUND=CLASS,...",
        help="Rename or merge classes, as in 0=normal,1=covid19.",
    ),
    click.option(
        "--patient-pattern", metavar="REGEX", help="Its first group finds the patient id in a path."
    ),
    *(
        click.option(f"--{role}-column", metavar="NAME", help=f"Your table's column of {holds}.")
        for role, holds in _COLUMNS.items()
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
    """Add the options that find a dataset. The command gets ``source``, ``root`` and ``scan: ScanOptions``."""
    names = {field.name for field in dataclasses.fields(ScanOptions)} - {"memo", "workers"}

    @functools.wraps(command)
    def gathered(*args: Any, **values: Any) -> Any:
        options = ScanOptions(**{name: values.pop(name) for name in names})
        return command(*args, scan=options, **values)

    return functools.reduce(lambda function, option: option(function), reversed(_OPTIONS), gathered)


@click.command()
@scan_options
@cache_option
@click.option("--left-out", is_flag=True, help="List what was left out and why, in place of the manifest.")
def scan(source: str, root: Path | None, scan: ScanOptions, cache: Path, left_out: bool) -> None:
    """Print a source's manifest as CSV, without building anything.

    If the cache exists, headers and archives that were read are remembered there.
    """
    from cxrprep.cache.layout import memo_folder
    from cxrprep.manifests.tables import write_csv
    from cxrprep.pipeline.sources.scan import scan_source

    memo = memo_folder(cache, "scans") if cache.is_dir() else None
    found = scan_source(source, root, dataclasses.replace(scan, memo=memo))
    write_csv(found.left_out if left_out else found.manifest, sys.stdout)
    for line in (
        *found.notes,
        f"{len(found.manifest):,} images found, {len(found.left_out):,} paths left out.",
    ):
        click.echo(line, err=True)
