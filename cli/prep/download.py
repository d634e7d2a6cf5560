"""``cxrprep download``."""

import dataclasses
import functools
import itertools
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cxrprep.cli.common import echo_json, json_option
from cxrprep.cli.prep.text import size_text
from cxrprep.cli.progress import Progress
from cxrprep.manifests.wording import counted

if TYPE_CHECKING:
    from cxrprep.pipeline.download.interface import Download

_LISTED = 5


@click.command()
@click.argument("source")
@click.option(
    "--root",
    type=click.Path(path_type=Path),
    help="Where it goes.  [default: $CXRPREP_DATA/SOURCE, else data/SOURCE]",
)
@click.option("--limit", type=int, metavar="N", help="Fetch a trial of N images, videos or archives.")
@click.option("--dry-run", is_flag=True, help="Say what would be fetched, without using the network.")
@click.option("--all-images", is_flag=True, help="Also fetch what build leaves out, such as laterals.")
@click.option("--link", metavar="URL", help="For bimcv, the link to the share.  [default: $CXRPREP_LINK]")
@json_option
def download(as_json: bool, **options: Any) -> None:
    """Fetch a public dataset to where build expects it. Run it again to resume or verify.

    SOURCE is ar, ricord, sbu, covidx, rsna, kermany, ir, pocus or bimcv. For chexpert, mimic, padchest, vindr and
    nih, it says what to fetch by hand.
    """
    from cxrprep.pipeline.download import interface
    from cxrprep.pipeline.inputs.downloads import command

    with Progress() as progress:
        announce = functools.partial(_print_plan, err=True)
        found = interface.download(**options, announce=announce, progress=progress.update)
    if as_json:
        echo_json(dataclasses.asdict(found))
    elif options["dry_run"]:
        _print_plan(found, err=False)
        for path, size in itertools.islice((found.files or {}).items(), _LISTED):
            click.echo(f"  {size_text(size):9} {path}")
        if (more := len(found.files or ()) - _LISTED) > 0:
            click.echo(f"  and {more:,} more, which --json lists")
    else:
        files = counted(len(found.files or ()), "file")
        click.echo(
            f"{found.source}: {files} verified in {found.root} ({size_text(found.fetched_bytes)} fetched)"
        )
        build = command("build --source", found.source, options["root"])
        click.echo(f"Next: {build}{' --all-images' * options['all_images']}")


def _print_plan(plan: "Download", err: bool) -> None:
    size = f"{'about ' * plan.estimated}{size_text(plan.bytes)}"
    if not plan.bytes:
        size = "not known before the host is asked" if plan.files is None else "not stated by the host"
    lines = [f"{plan.source}, into {plan.root}", f"  licence   {plan.licence}"]
    lines += [f"  from      {origin}" for origin in plan.origins]
    lines.append(f"  size      {size}" + (f", {counted(len(plan.files), 'file')}" if plan.files else ""))
    if plan.present:
        lines.append(
            f"  present   {counted(plan.present, 'file')}, leaving {size_text(plan.needed_bytes)} to fetch"
        )
    short = ", which is not enough" * (plan.needed_bytes > plan.free_bytes)
    click.echo("\n".join([*lines, f"  disk      {size_text(plan.free_bytes)} free{short}"]), err=err)
