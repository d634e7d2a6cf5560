"""``cxrtrain predict``, ``explain`` and ``export``: what is done with a run's members."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cxrprep.cli.common import echo_json, json_option
from cxrprep.cli.progress import Progress
from cxrprep.cli.train.options import (
    PATH,
    device_option,
    fold_option,
    own_model_option,
    run_argument,
    run_cache_option,
    sensitivity_option,
    specificity_option,
)
from cxrprep.manifests.wording import counted

if TYPE_CHECKING:
    import pandas as pd

recalibrate_option = click.option(
    "--recalibrate", is_flag=True, help="Recalibrate the probabilities, as learnt from the held-out images."
)
features_option = click.option(
    "--features",
    default="",
    metavar="FILE.py:NAME,...",
    help="Your own features' code, as the cache was built with it.",
)


@click.command()
@run_argument
@click.argument("paths", metavar="FILE_OR_FOLDER...", nargs=-1, required=True, type=PATH)
@specificity_option
@sensitivity_option
@recalibrate_option
@own_model_option
@fold_option
@device_option
@features_option
@json_option
def predict(folder: Path, paths: tuple[Path, ...], as_json: bool, **options: Any) -> None:
    """Print each class's probability for raw images, as CSV.

    They are prepared exactly as the run's training images were. Not for diagnosis.
    """
    from cxrprep import inference
    from cxrprep.manifests.tables import write_csv

    progress = Progress()
    table = inference.predict(folder, paths, note=progress.say, progress=progress, **options)
    progress.clear()
    if as_json:
        _echo_rows(table)
    else:
        write_csv(table, sys.stdout)
    _fail([f"{row.path}: {row.error}" for row in table[table["error"] != ""].itertuples()])


@click.command()
@run_argument
@click.argument("images", metavar="[ID_FILE_OR_FOLDER]...", nargs=-1)
@click.option(
    "--class",
    "--finding",
    "label",
    default="",
    metavar="NAME",
    help="The class or finding to explain.  [default: the likeliest]",
)
@click.option(
    "--count",
    type=click.IntRange(min=1),
    default=6,
    show_default=True,
    help="Right and wrong cases, if no image is given.",
)
@click.option("--out", type=PATH, help="The folder for the pictures.  [default: RUN/explain]")
@own_model_option
@fold_option
@run_cache_option
@device_option
@features_option
@json_option
def explain(folder: Path, images: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Draw each branch's Grad-CAM over an image.

    Takes ids of the run's own images, or raw files. Without any, it draws the surest right and wrong cases.
    """
    from cxrprep import inference

    table = inference.explain(folder, images, note=Progress().say, **options)
    failed = table["error"] != ""
    if as_json:
        _echo_rows(table)
    else:
        for row in table[~failed].itertuples():
            click.echo(f"{row.picture}\t{row.caption}")
    _fail(table["error"][failed].tolist())


@click.command()
@run_argument
@click.option(
    "--format",
    "formats",
    multiple=True,
    type=click.Choice(["safetensors", "onnx"]),
    default=("safetensors", "onnx"),
    help="Write only this.  [default: both]",
)
@click.option("--out", type=PATH, help="The folder to write.  [default: RUN/export]")
@specificity_option
@sensitivity_option
@recalibrate_option
@own_model_option
@fold_option
def export(folder: Path, **options: Any) -> None:
    """Write a run's trained networks as safetensors and ONNX.

    The ONNX graph takes features as they are cached, and gives the probabilities that predict does.
    """
    from cxrprep import inference

    for path in inference.export(folder, note=Progress().say, **options):
        click.echo(path)


def _echo_rows(table: "pd.DataFrame") -> None:
    echo_json(table.astype(object).where(table.notna(), None).to_dict("records"))


def _fail(errors: list[str]) -> None:
    if errors:
        more = [f"and {len(errors) - 10:,} more"] if len(errors) > 10 else []
        heading = f"{counted(len(errors), 'image')} could not be read:"
        raise click.ClickException("\n  ".join([heading, *errors[:10], *more]))
