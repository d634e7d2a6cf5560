"""``cxrtrain check``."""

import itertools
from typing import Any

import click

from cxrprep.cli.common import echo_json, json_option
from cxrprep.cli.train.options import device_option


@click.command()
@click.option(
    "--model", default="res50-pa-vit", show_default=True, help="A network, or your own FILE.py:NAME."
)
@click.option("--backbone", help="As for run.")
@click.option("--inputs", help="As for run.")
@click.option("--batch-size", type=int, help="Images in a step.  [default: the model's on a GPU, 8 on a CPU]")
@click.option("--input-size", default=224, show_default=True, help="The side of the images.")
@device_option
@json_option
def check(as_json: bool, **options: Any) -> None:
    """Try each way to train on this machine, and time it.

    Run it before a long job, and paste it into a bug report. It takes a few minutes, on synthetic images, and needs
    no cache or download. The exit status is 1 if a path fails or a GPU cannot be used.
    """
    from cxrprep.train import checking
    from cxrprep.train.evaluation.tables import MISSING, Table

    result = checking.check(say=lambda message: click.echo(message, err=True), **options)
    if as_json:
        echo_json(result)
    else:
        width = max(map(len, result["found"]))
        for name, value in result["found"].items():
            click.echo(f"{name.replace('_', ' '):{width}}  {'none' if value is None else value}")
        for work, rows in itertools.groupby(result["paths"], lambda row: row["work"]):
            cells = [
                [
                    row["path"],
                    "passed",
                    _speed(row["images_per_second"]),
                    _times(row["speed_up"]) or MISSING,
                ]
                if row["passed"]
                else [row["path"], "FAILED", MISSING, MISSING]
                for row in rows
            ]
            click.echo(f"\n{Table(work, ['Path', 'Check', 'Images/s', 'Against plain'], cells).text()}")
        for row in result["paths"]:
            if row["problem"]:
                click.echo(f"\n{row['path'].lstrip('+ ')} failed for {row['work']}: {row['problem']}.")
    if "problem" in result["found"]:
        raise click.ClickException("No GPU can be used, so only the CPU was tried.")
    if not result["passed"]:
        raise click.ClickException("Not every path works here. A run finds the same, and does without those.")


def _speed(rate: float) -> str:
    return f"{rate:,.0f}" if rate >= 100 else f"{rate:.2f}"


def _times(ratio: float | None) -> str:
    return f"{ratio:.2f}x" if ratio else ""
