"""``cxrprep show``: look at what was cached."""

from pathlib import Path

import click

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
@click.option("--all", "everything", is_flag=True, help="Draw every image.")
@click.option("--id", "ids", multiple=True, help="Only the image with this id or path. May be repeated.")
@click.option("--label", "labels", multiple=True, help="Only this class. May be repeated.")
@click.option("--flagged", is_flag=True, help="Only images that were flagged when they were read.")
@click.option("--variants", is_flag=True, help="Draw an image's augmentation variants.")
@click.option("--moments", is_flag=True, help="Draw images rebuilt from their moments at rising orders.")
@json_option
def show(
    datasets: tuple[str, ...],
    cache: Path,
    out: Path,
    limit: int | None,
    everything: bool,
    ids: tuple[str, ...],
    labels: tuple[str, ...],
    flagged: bool,
    variants: bool,
    moments: bool,
    as_json: bool,
) -> None:
    """Write contact sheets of X-ray beside MF, and print their paths."""
    from cxrprep.pipeline import show as drawing

    if limit and everything:
        raise click.UsageError("Give --limit or --all, not both.")
    if out.suffix.lower() == ".png":
        raise click.UsageError(f"--out is a folder, since there may be several sheets. Try --out {out.stem}.")
    choice = drawing.Choice(ids=ids, labels=labels, flagged=flagged, limit=limit, everything=everything)
    kinds = ["variants"] * variants + ["moments"] * moments or ["sheet"]
    paths = drawing.show(cache, datasets, out, choice, kinds, lambda text: click.echo(text, err=True))
    if as_json:
        echo_json(list(paths))
        return
    for path in paths:
        click.echo(path)
