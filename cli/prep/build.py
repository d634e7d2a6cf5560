"""``cxrprep build``."""

import dataclasses
import functools
import signal
from typing import TYPE_CHECKING, Any

import click

from cxrprep.cli.common import cache_option, echo_json, json_option
from cxrprep.cli.prep.scan import scan_options
from cxrprep.cli.prep.text import label_text, size_text
from cxrprep.cli.progress import Progress
from cxrprep.manifests.wording import counted, time_text

if TYPE_CHECKING:
    from cxrprep.pipeline.build.execution import Summary
    from cxrprep.pipeline.build.preview import Preview

_EXAMPLES = 3


@click.command()
@scan_options
@click.option("--name", help="The dataset's name in the cache.  [default: as --source]")
@cache_option
@click.option(
    "--features",
    default="cxr,mf,pzm",
    show_default=True,
    help="What to compute: cxr, mf, clahe, pzm, or your own FILE.py:NAME.",
)
@click.option(
    "--set",
    multiple=True,
    metavar="FEATURE.NAME=VALUE",
    help="One feature's setting, such as clahe.tiles=4. Repeatable.",
)
@click.option("--size", type=int, help="The side of cxr, mf, clahe and your own features.  [default: 224]")
@click.option("--order", type=int, help="The highest order of the moments.  [default: 19]")
@click.option(
    "--mapping",
    type=click.Choice(["over", "inside"]),
    help="The image lies over the moments' disc, or inside it.  [default: over]",
)
@click.option(
    "--magnitudes/--no-magnitudes", default=None, help="Rotation-invariant moments, not signed ones."
)
@click.option(
    "--crop", type=float, help="The fraction of each side to cut off for the moments.  [default: 0]"
)
@click.option(
    "--stretch/--no-stretch", default=None, help="Stretch the greys for the moments.  [default: on]"
)
@click.option("--pzm-size", type=int, help="The side at which moments are taken.  [default: 256]")
@click.option("--pzm-grid", type=float, help="The fineness of the moments' polar grid.  [default: 1]")
@click.option(
    "--augment", type=int, metavar="Q", help="Also the moments of 2(9Q + 1) variants; the paper's Q is 30."
)
@click.option("--voi", help="auto, table:N, window:N or range: which of a DICOM's windows.  [default: auto]")
@click.option("--ct-window", help="lung, CENTRE/WIDTH or file.  [default: lung]")
@click.option(
    "--reduce-jpeg2000",
    type=int,
    metavar="PIXELS",
    help="Decode JPEG 2000 to at least this side, or whole with 0.  [default: 512]",
)
@click.option(
    "--hide-lungs", type=click.Choice(["auto", "box", "masks", "none"]), help="Build the hidden-lung control."
)
@click.option(
    "--robust/--no-robust",
    default=None,
    help="Also compute each feature from the lungs alone, with tone and sharpness normalised.",
)
@click.option(
    "--sketch/--no-sketch", default=True, help="Cache what the search for copies needs.  [default: on]"
)
@click.option("--dry-run", is_flag=True, help="Say what was found and what it would cost, and write nothing.")
@click.option("--limit", type=int, metavar="N", help="Build a trial of N images.")
@click.option(
    "--workers", type=int, help="Processes here, or in each queued job.  [default: all cores; 8 a job]"
)
@click.option("--part", default="0/1", metavar="I/N", help="Do share I of N, counting from 0.")
@click.option("--scheduler", metavar="ADDRESS", help="Use the workers of a running Dask scheduler.")
@click.option("--queue", type=click.Choice(["slurm", "pbs"]), help="Start the workers as batch jobs.")
@click.option("--jobs", type=click.IntRange(1), default=4, show_default=True, help="How many batch jobs.")
@click.option("--job-memory", default="", help="Of each batch job, such as 16GB.  [default: 2GB a worker]")
@click.option("--job-time", default="01:00:00", show_default=True, help="The time limit of each batch job.")
@click.option(
    "--job-option",
    multiple=True,
    help="A line for the jobs' header, such as --partition=short.",
)
@json_option
def build(dry_run: bool, as_json: bool, **options: Any) -> None:
    """Compute a dataset's features and cache them. Only what is missing or has changed is computed."""
    from cxrprep.pipeline.build import Job, interface

    job, progress = Job.from_options(**options, isolate=True), Progress()
    scanning = functools.partial(progress.update, "Scanning")
    if dry_run:
        with progress:
            found = interface.build(job, dry_run=True, scan_progress=scanning)
        if as_json:
            echo_json(dataclasses.asdict(found))
        else:
            _print_preview(found)
        raise SystemExit(1 if found.missing else 0)

    with progress:
        summary = interface.build(job, functools.partial(progress.update, "Building"), scan_progress=scanning)
    for note in summary.notes:
        click.echo(note, err=True)
    if as_json:
        echo_json(dataclasses.asdict(summary) | {"cached": summary.cached})
    else:
        _print_summary(summary, *job.part)
    if summary.stopped_by and summary.unfinished:
        click.echo(
            f"Stopped by {signal.Signals(summary.stopped_by).name} with {counted(summary.unfinished, 'image')} to go. "
            "Run the same command again to go on.",
            err=True,
        )
        raise SystemExit(128 + summary.stopped_by)
    if summary.failed:
        raise click.ClickException(
            f"{counted(len(summary.failed), 'image')} could not be read; the rest is cached. "
            "Replace those files, or exclude them with --overrides."
        )


def _print_summary(summary: "Summary", share: int, shares: int) -> None:
    title = summary.dataset if shares == 1 else f"{summary.dataset}, share {share}/{shares}"
    click.echo(
        f"{title}: {summary.cached:,} of {counted(summary.images, 'image')} cached in {summary.cache} "
        f"({summary.computed:,} computed, {time_text(summary.seconds)})"
    )
    click.echo(f"  classes   {label_text(summary.labels, summary.findings)}")
    click.echo(f"  features  {' '.join(summary.keys)}")
    if summary.removed:
        click.echo(f"  removed   {counted(summary.removed, 'image')} that the dataset had before")
    for reason, count in summary.left_out.items():
        click.echo(f"  left out  {count:,}: {reason}")
    for flag, count in summary.flagged.items():
        click.echo(f"  flagged   {count:,}: {flag}")
    for failure in summary.failed:
        image = "" if failure["id"] in failure["path"] else f" ({failure['id']})"
        click.echo(f"  failed    {failure['path']}{image}: {failure['reason']}")


def _print_preview(found: "Preview") -> None:
    click.echo(
        f"{found.dataset}: {counted(found.images, 'image')} of {counted(found.patients, 'known patient')} "
        f"in {found.root}"
    )
    click.echo(f"  classes   {label_text(found.labels, found.findings)}")
    for reason, paths in found.left_out.items():
        click.echo(f"  left out  {len(paths):,}: {reason}, such as {', '.join(paths[:_EXAMPLES])}")
    for path in found.missing:
        click.echo(f"  missing   {path}")
    for note in found.notes:
        click.echo(f"  note      {note}")
    cost = "no sample could be read" if found.seconds is None else f"about {time_text(found.seconds)}"
    click.echo(f"  to do     {counted(found.to_read, 'image')}: {cost} on {counted(found.workers, 'worker')}")
    click.echo(f"  disk      {size_text(found.bytes)} more, with {size_text(found.free_bytes)} free")
