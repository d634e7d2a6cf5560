"""``cxrtrain predict``, ``explain`` and ``export``: what is done with a run's models."""

import sys
from pathlib import Path

import click

from cxrprep.cli.common import echo_json, json_option
from cxrprep.cli.train.options import device_option, fold_option, run_argument, run_cache_option
from cxrprep.cli.train.progress import Progress


@click.command()
@run_argument
@click.argument(
    "paths", metavar="FILE_OR_FOLDER...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@fold_option
@device_option
@json_option
def predict(folder: Path, paths: tuple[Path, ...], fold: int | None, device: str, as_json: bool) -> None:
    """Print each class's probability for raw images, as CSV.

    They are prepared exactly as the run's training images were. Not for diagnosis.
    """
    from cxrprep.manifests.tables import write_csv
    from cxrprep.pipeline.raw import features_from_files
    from cxrprep.train.runs import prediction
    from cxrprep.train.runs.folder import Run
    from cxrprep.train.runs.models import Models

    progress = Progress()
    table = prediction.predict(Models(Run.open(folder), device, fold), paths, features_from_files, progress)
    progress.clear()
    if as_json:
        echo_json(table.astype(object).where(table.notna(), None).to_dict("records"))
    else:
        write_csv(table, sys.stdout)
    _fail([f"{row.path}: {row.error}" for row in table[table["error"] != ""].itertuples()])


@click.command()
@run_argument
@click.argument("images", metavar="[ID_FILE_OR_FOLDER]...", nargs=-1)
@click.option(
    "--class",
    "target",
    default="",
    metavar="NAME",
    help="The class to explain.  [default: the predicted one]",
)
@click.option(
    "--count",
    type=click.IntRange(min=1),
    default=6,
    show_default=True,
    help="Right and wrong cases, if no image is given.",
)
@click.option(
    "--out", type=click.Path(path_type=Path), help="The folder for the pictures.  [default: RUN/explain]"
)
@fold_option
@run_cache_option
@device_option
def explain(
    folder: Path,
    images: tuple[str, ...],
    target: str,
    count: int,
    out: Path | None,
    fold: int | None,
    cache: Path | None,
    device: str,
) -> None:
    """Draw each branch's Grad-CAM over an image.

    Takes ids of the run's own images, or raw files. Without any, it draws the surest right and wrong cases.
    """
    from cxrprep.pipeline.raw import features_from_files
    from cxrprep.train.runs import explanation
    from cxrprep.train.runs.folder import Run
    from cxrprep.train.runs.models import Models

    models, errors = Models(Run.open(folder), device, fold), []
    for number, case in enumerate(
        explanation.explain(models, images, features_from_files, cache, target, count)
    ):
        if isinstance(case, explanation.Case):
            click.echo(f"{explanation.save_case(case, out or folder / 'explain', number)}\t{case.caption}")
        else:
            errors.append(str(case))
    _fail(errors)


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
@click.option("--out", type=click.Path(path_type=Path), help="The folder to write.  [default: RUN/export]")
@fold_option
def export(folder: Path, formats: tuple[str, ...], out: Path | None, fold: int | None) -> None:
    """Write a run's models as safetensors and ONNX.

    The ONNX graph takes features as they are cached, and gives the probabilities that predict does.
    """
    from cxrprep.train.runs.export import export
    from cxrprep.train.runs.folder import Run
    from cxrprep.train.runs.models import Models

    for path in export(Models(Run.open(folder), "cpu", fold), out or folder / "export", formats):
        click.echo(path)


def _fail(errors: list[str]) -> None:
    if errors:
        more = [f"and {len(errors) - 10:,} more"] if len(errors) > 10 else []
        raise click.ClickException("\n  ".join([f"{len(errors):,} could not be read:", *errors[:10], *more]))
