"""``cxrprep build``."""

import dataclasses
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cxrprep.cli.common import cache_option, echo_json, json_option
from cxrprep.cli.prep.scan import scan_options
from cxrprep.cli.prep.text import counted, label_text, progress_bar, size_text, time_text
from cxrprep.pipeline.sources.options import ScanOptions

if TYPE_CHECKING:
    from cxrprep.pipeline.build.preview import Preview
    from cxrprep.pipeline.build.run import Summary

_EXAMPLES = 3


def _part(ctx: click.Context, param: click.Parameter, value: str) -> tuple[int, int]:
    index, _, count = value.partition("/")
    if not (index.isdecimal() and count.isdecimal()):
        raise click.BadParameter("write I/N, such as 0/8")
    return int(index), int(count)


@click.command()
@scan_options
@click.option("--name", help="The dataset's name in the cache.  [default: the source's]")
@cache_option
@click.option("--features", default="cxr,mf,pzm", show_default=True, help="What to compute.")
@click.option("--size", type=int, help="The side of cxr and mf.  [default: 224]")
@click.option("--order", type=int, help="The highest order of the moments.  [default: 19]")
@click.option(
    "--mapping",
    type=click.Choice(["over", "inside"]),
    help="The image lies over the moments' disc, or inside it.  [default: over]",
)
@click.option(
    "--magnitudes/--no-magnitudes", default=None, help="Rotation-invariant moments, not signed ones."
)
@click.option("--crop", type=float, help="The share of each side to cut off for the moments.  [default: 0]")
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
    "--reduce-jpeg2000", type=int, metavar="PIXELS", help="Decode JPEG 2000 at no less than this side."
)
@click.option(
    "--hide-lungs", type=click.Choice(["box", "masks", "none"]), help="Build the hidden-lung control."
)
@click.option(
    "--sketch/--no-sketch", default=True, help="Cache what the search for copies needs.  [default: on]"
)
@click.option("--dry-run", is_flag=True, help="Say what was found and what it would cost, and write nothing.")
@click.option("--limit", type=int, metavar="N", help="Build a trial of N images.")
@click.option(
    "--workers", type=int, help="Processes here, or in each queued job.  [default: all cores; 8 a job]"
)
@click.option(
    "--part", default="0/1", callback=_part, metavar="I/N", help="Do share I of N, counting from 0."
)
@click.option("--scheduler", metavar="ADDRESS", help="Use the workers of a running Dask scheduler.")
@click.option("--queue", type=click.Choice(["slurm", "pbs"]), help="Start the workers as batch jobs.")
@click.option("--jobs", type=click.IntRange(1), default=4, show_default=True, help="How many batch jobs.")
@click.option("--job-memory", default="", help="Of each batch job, such as 16GB.  [default: 2GB a worker]")
@click.option("--job-time", default="01:00:00", show_default=True, help="The time limit of each batch job.")
@click.option("--job-option", multiple=True, help="A line for the jobs' header, such as --partition=short.")
@json_option
def build(
    *,
    source: str,
    root: Path | None,
    scan: ScanOptions,
    name: str | None,
    cache: Path,
    features: str,
    sketch: bool,
    dry_run: bool,
    limit: int | None,
    workers: int | None,
    part: tuple[int, int],
    scheduler: str | None,
    queue: str | None,
    jobs: int,
    job_memory: str,
    job_time: str,
    job_option: tuple[str, ...],
    as_json: bool,
    **settings: Any,
) -> None:
    """Compute a dataset's features and cache them. Only what is missing or has changed is computed."""
    from cxrprep.pipeline.build.job import Job, Queue

    job = Job(
        source=source,
        root=root,
        cache=cache,
        name=name,
        scan=scan,
        limit=limit,
        features=features.lower().replace(",", " ").split(),
        settings={setting: value for setting, value in settings.items() if value is not None},
        sketch=sketch,
        part=part,
        workers=workers,
        isolate=True,
        scheduler=scheduler,
        queue=Queue(system=queue, jobs=jobs, memory=job_memory, walltime=job_time, directives=job_option)
        if queue
        else None,
    )
    if dry_run:
        from cxrprep.pipeline.build.preview import preview

        found = preview(job)
        echo_json(dataclasses.asdict(found)) if as_json else _print_preview(found)
        raise SystemExit(1 if found.missing else 0)

    from cxrprep.pipeline.build import run

    with progress_bar("Building") as progress:
        summary = run.build(job, progress)
    for note in summary.notes:
        click.echo(note, err=True)
    echo_json(dataclasses.asdict(summary) | {"cached": summary.cached}) if as_json else _print_summary(
        summary, part
    )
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


def _print_summary(summary: "Summary", part: tuple[int, int]) -> None:
    title = summary.dataset if part[1] == 1 else f"{summary.dataset}, part {part[0]}/{part[1]}"
    click.echo(
        f"{title}: {summary.cached:,} of {counted(summary.images, 'image')} cached in {summary.cache} "
        f"({summary.computed:,} computed, {time_text(summary.seconds)})"
    )
    click.echo(f"  classes   {label_text(summary.labels)}")
    click.echo(f"  features  {' '.join(summary.keys)}")
    if summary.removed:
        click.echo(f"  removed   {counted(summary.removed, 'image')} that the dataset had before")
    for reason, count in summary.left_out.items():
        click.echo(f"  left out  {count:,}: {reason}")
    for flag, count in summary.flagged.items():
        click.echo(f"  flagged   {count:,}: {flag}")
    for failure in summary.failed:
        where = (
            failure["path"] if failure["id"] in failure["path"] else f"{failure['path']} ({failure['id']})"
        )
        click.echo(f"  failed    {where}: {failure['reason']}")


def _print_preview(found: "Preview") -> None:
    click.echo(
        f"{found.dataset}: {counted(found.images, 'image')} of {counted(found.patients, 'known patient')} "
        f"in {found.root}"
    )
    click.echo(f"  classes   {label_text(found.labels)}")
    for reason, paths in found.left_out.items():
        click.echo(f"  left out  {len(paths):,}: {reason}, such as {', '.join(paths[:_EXAMPLES])}")
    for path in found.missing:
        click.echo(f"  missing   {path}")
    for note in found.notes:
        click.echo(f"  note      {note}")
    cost = (
        "none of those tried could be read" if found.seconds is None else f"about {time_text(found.seconds)}"
    )
    click.echo(f"  to do     {counted(found.to_read, 'image')}: {cost} on {counted(found.workers, 'worker')}")
    click.echo(f"  disk      {size_text(found.bytes)} more, with {size_text(found.free_bytes)} free")
