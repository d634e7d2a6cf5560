"""``cxrprep status``, ``verify``, ``pack`` and ``gc``: looking after a cache."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

import cxrprep
from cxrprep.cli.common import cache_option, echo_json, json_option
from cxrprep.cli.prep.text import label_text, size_text
from cxrprep.cli.progress import Progress
from cxrprep.manifests.wording import counted

if TYPE_CHECKING:
    from cxrprep.cache.maintenance.gc import Garbage
    from cxrprep.cache.maintenance.status import DatasetStatus

datasets_argument = click.argument("datasets", nargs=-1)

_FAILURES_SHOWN = 10


@click.command()
@datasets_argument
@cache_option
@json_option
def status(datasets: tuple[str, ...], cache: Path, as_json: bool) -> None:
    """Show how much of each dataset is cached. A cohort's counts are shown beside the paper's."""
    found = cxrprep.status(cache, datasets)
    if as_json:
        echo_json([dataclasses.asdict(data) for data in found])
        return
    for data in found:
        _print_status(data)
    if not found:
        click.echo(f"{cache} has no datasets yet.")


def _print_status(data: "DatasetStatus") -> None:
    patients = counted(data.patients, "patient") if data.patients else "no patient ids"
    title = f"{data.name} (a trial)" if data.trial else data.name
    click.echo(
        f"{title}: {counted(data.images, 'image')}, {patients}; {label_text(data.labels, data.findings)}"
    )
    width = max((len(feature.key) for feature in data.features), default=0)
    for feature in data.features:
        special = "  (for --robust)" if feature.settings.get("robust") else "  (control: lungs hidden)"
        remark = "" if feature.latest else special if feature.control else "  (earlier)"
        click.echo(
            f"  {feature.key:<{width}} {f'{feature.done:,}/{data.images:,}':>15} {size_text(feature.bytes):>9}  "
            f"{feature.summary}{remark}"
        )
    for row in data.published:
        click.echo(
            f"  {row['label']} from {row['source']}: {row['found']} found, {row['published']} published"
        )
    for failure in data.failed[:_FAILURES_SHOWN]:
        click.echo(f"  failed: {failure['path']}: {failure['reason']}")
    if len(data.failed) > _FAILURES_SHOWN:
        click.echo(f"  and {len(data.failed) - _FAILURES_SHOWN:,} more failed; --json lists them all")
    for advice in dict.fromkeys(feature.advice for feature in data.features if feature.advice):
        click.echo(f"  Unfinished. {advice}")


@click.command()
@datasets_argument
@cache_option
@json_option
def verify(datasets: tuple[str, ...], cache: Path, as_json: bool) -> None:
    """Check every row's checksum, and name the damaged ones. The next build computes them again."""
    verdict = cxrprep.verify(cache, datasets, announce=lambda key: click.echo(f"Checking {key}", err=True))
    if as_json:
        echo_json(dataclasses.asdict(verdict))
    else:
        for fault in verdict.faults:
            click.echo(f"{fault.fault}\t{fault.dataset}\t{fault.key}\t{fault.id}")
        for reason in verdict.unusable:
            click.echo(f"unusable\t{reason}")
        sound = verdict.rows - len(verdict.faults)
        click.echo(
            f"{sound:,} of {counted(verdict.rows, 'row')} are sound ({size_text(verdict.bytes)} in all)."
        )
    if verdict.faults:
        remedies = "".join(f"\nMend it with: {remedy}" for remedy in verdict.remedies)
        raise click.ClickException(f"{counted(len(verdict.faults), 'row')} damaged or missing.{remedies}")


@click.command()
@datasets_argument
@cache_option
@click.option(
    "--out",
    "-o",
    type=click.Path(path_type=Path),
    default="cxr-cache.h5",
    show_default=True,
    help="FILE.h5 for HDF5, or FOLDER.zarr for plain Zarr.",
)
@click.option("--features", default="", help="Only these features or keys, such as cxr,mf.  [default: all]")
@json_option
def pack(datasets: tuple[str, ...], cache: Path, out: Path, features: str, as_json: bool) -> None:
    """Write datasets to one checksummed HDF5 file or plain Zarr group, which can be given as --cache."""
    from cxrprep.cache.ownership import files_below

    def report(done: int, total: int) -> None:
        progress.update("Packing (MB)", done // 10**6, total // 10**6)

    with Progress() as progress:
        packed = cxrprep.pack(cache, datasets, out=out, features=features, progress=report)
    size = sum(path.stat().st_size for path in files_below(out) or [out])
    images = {data.name: len(data) for data in packed}
    if as_json:
        echo_json({"pack": out, "bytes": size, "datasets": images})
    else:
        held = ", ".join(f"{name} ({counted(count, 'image')})" for name, count in images.items())
        click.echo(f"{out}: {held}; {size_text(size)}")


@click.command()
@datasets_argument
@cache_option
@click.option(
    "--forget", multiple=True, metavar="NAME", help="A dataset, or a feature's key, to remove as well."
)
@click.option("--dry-run", is_flag=True, help="Only show what would be removed.")
@json_option
def gc(datasets: tuple[str, ...], cache: Path, forget: tuple[str, ...], dry_run: bool, as_json: bool) -> None:
    """Show, then remove, superseded rows and the leftovers of killed jobs."""

    def show(found: Sequence["Garbage"]) -> None:
        for garbage in () if as_json else found:
            click.echo(f"{size_text(garbage.bytes):>10}  {garbage.path}: {garbage.what}")

    found = cxrprep.gc(cache, datasets, forget=forget, dry_run=dry_run, show=show)
    freed = sum(garbage.bytes for garbage in found)
    if as_json:
        items = [{"path": garbage.path, "what": garbage.what, "bytes": garbage.bytes} for garbage in found]
        echo_json({"removed": not dry_run, "bytes": freed, "items": items})
    elif any(garbage.remove for garbage in found):
        click.echo(f"{'Would free' if dry_run else 'Freed'} {size_text(freed)}.")
    else:
        click.echo("Nothing to remove.")
