"""Run the benchmarks and print one Markdown table."""

import importlib
import multiprocessing
import os
import platform
from pathlib import Path

import click

from benchmarks.timing import Result

NAMES = (
    "features",
    "reading",
    "build",
    "jpeg2000",
    "archives",
    "store",
    "scale",
    "manifests",
    "copies",
    "lungs",
    "networks",
    "dssae",
    "runs",
    "findings",
    "results",
    "use",
)


def _time(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds >= 10:
        return f"{seconds:,.1f} s"
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def row(result: Result) -> str:
    ratio = f"{result.baseline_seconds / result.seconds:.2f}x" if result.baseline_seconds else ""
    baseline = f"{result.baseline}: {_time(result.baseline_seconds)}" if result.baseline else ""
    return (
        f"| {' | '.join((result.work, _time(result.seconds), baseline, ratio, result.target, result.note))} |"
    )


def _print_rows(name: str, quick: bool) -> None:
    for result in importlib.import_module(f"benchmarks.{name}").run(quick):
        click.echo(row(result))


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    names = [line for line in info.read_text().splitlines() if "model name" in line] if info.exists() else []
    return names[0].partition(": ")[2] if names else platform.processor()


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
@click.option("--quick", is_flag=True, help="Small inputs only.")
def main(names: tuple[str, ...], quick: bool) -> None:
    """Measure each piece of work beside its baseline. Without names, run them all."""
    click.echo(f"{_processor()}, {os.cpu_count()} cores, Python {platform.python_version()}\n")
    click.echo("| Work | Time | Baseline | Ratio | Target | Note |\n|---|---|---|---|---|---|")
    failed = []
    for name in names or NAMES:
        # A process each, so that no benchmark inherits another's thread limits or warm caches.
        process = multiprocessing.get_context("spawn").Process(target=_print_rows, args=(name, quick))
        process.start()
        process.join()
        failed += [name] if process.exitcode else []
    if failed:
        raise click.ClickException(f"These did not finish: {', '.join(failed)}")
