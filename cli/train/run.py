"""``cxrtrain run``."""

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from cxrprep.cli.common import cache_option, echo_json, json_option
from cxrprep.cli.train.options import device_option
from cxrprep.cli.train.progress import Progress
from cxrprep.train.catalogue import DEFAULT_MODEL, MODELS
from cxrprep.train.presets import PRESETS
from cxrprep.train.runs.config import OWN_SPLIT, PROTOCOLS, Config, make_config, merge, read_toml

_SETTINGS = ("epochs", "weights", "backbone", "input_size", "batch_size", "learning_rate")
_FILE = click.Path(path_type=Path, exists=True, dir_okay=False)


@click.command()
@click.option(
    "--dataset",
    "datasets",
    multiple=True,
    metavar="NAME",
    help="A dataset or cohort; repeat it to pool several.",
)
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="NAME",
    help=f"One of {', '.join(MODELS)}.  [default: {DEFAULT_MODEL}]",
)
@click.option(
    "--preset",
    metavar="NAME|FILE",
    help=f"A whole experiment: {', '.join(PRESETS)}. Other options change all its runs, and --model picks some.",
)
@click.option("--config", "file", type=_FILE, help="A TOML file of options, such as a run's config.toml.")
@cache_option
@click.option(
    "--out", type=click.Path(path_type=Path), help="The run's folder.  [default: runs/DATASET-MODEL-HASH]"
)
@device_option
@click.option("--folds", type=int, help=f"Folds of cross-validation.  [default: {Config.folds}]")
@click.option("--fold", type=int, help="Train this fold only, from 0. Such jobs can share one folder.")
@click.option("--runs", type=int, help=f"Repeats of it, each with new folds.  [default: {Config.runs}]")
@click.option("--seed", type=int, help=f"Of the folds and of training.  [default: {Config.seed}]")
@click.option(
    "--protocol",
    type=click.Choice(list(PROTOCOLS)),
    help="What a split keeps together. The papers' video and slice inflate scores.  [default: patient]",
)
@click.option(
    "--splits",
    metavar="PATH",
    help=f"Given splits: a table, a folder of lists, or '{OWN_SPLIT}' for the data's own.",
)
@click.option(
    "--test-dataset",
    "test_datasets",
    multiple=True,
    metavar="NAME",
    help="External data for each fold's model to score.",
)
@click.option(
    "--where", multiple=True, metavar="COLUMN=A,B", help="Train only on images with one of these values."
)
@click.option("--epochs", type=int, help="Passes over the training images; for dssae, of each stage.")
@click.option(
    "--weights", metavar="NAME|FILE|none", help="The backbone's starting weights.  [default: ImageNet]"
)
@click.option("--backbone", metavar="NAME", help="Another backbone, such as resnet18 for a laptop.")
@click.option("--input-size", type=int, help="The side that images are resized to for the network.")
@click.option("--batch-size", type=int, help="Images in a step.")
@click.option("--learning-rate", type=float, help="The optimiser's largest step size.")
@click.option(
    "--set", "settings", multiple=True, metavar="NAME=VALUE", help="Any other setting of the model."
)
@click.option(
    "--feature",
    "features",
    multiple=True,
    metavar="NAME=VALUE|KEY",
    help="Use the cached version with this build setting or key, instead of the latest.",
)
@click.option("--permute-labels", is_flag=True, default=None, help="Control: permute the labels by patient.")
@click.option(
    "--hide-lungs",
    type=click.Choice(["box", "masks"]),
    is_flag=False,
    flag_value="box",
    help="Control: use features built with the lungs hidden; alone, it means box.",
)
@click.option(
    "--leave-source-out",
    is_flag=True,
    default=None,
    help="Control: test on each source after training on the others.",
)
@click.option(
    "--source-column",
    metavar="COLUMN",
    help="The manifest's column that names the source.  [default: source]",
)
@json_option
def run(
    models: tuple[str, ...],
    preset: str | None,
    file: Path | None,
    cache: Path,
    out: Path | None,
    device: str,
    fold: int | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Train a model with cross-validation, and score it.

    Running the same command again goes on from where it stopped.
    """
    values = merge(read_toml(file) if file else {}, _given(options))
    if preset:
        _run_preset(preset, values, models, cache, out, device, fold, as_json)
        return
    if len(models) > 1:
        raise click.UsageError(
            "A run trains one model. Give --model once, or choose among a --preset's with it."
        )
    config = make_config(values, {"model": models[0]} if models else {})

    from cxrprep.train.runs.results import as_text, evaluate, read_metrics
    from cxrprep.train.runs.workflow import train

    result = train(config, cache, out, device=device, fold=fold, watcher=Progress())
    if result is None:
        return
    waiting = result.waiting()
    metrics = evaluate(result, fold) if waiting else read_metrics(result)
    if as_json:
        echo_json({"folder": result.path, "waiting": waiting} | metrics)
    else:
        rest = f"\nFolds still to train: {', '.join(map(str, waiting))}" if waiting else ""
        click.echo(f"{as_text(metrics)}\n\nResults: {result.path}{rest}")


def _run_preset(
    name: str,
    values: dict[str, Any],
    only: tuple[str, ...],
    cache: Path,
    out: Path | None,
    device: str,
    fold: int | None,
    as_json: bool,
) -> None:
    from cxrprep.train.presets.experiment import run_preset
    from cxrprep.train.presets.preset import read_preset

    preset = read_preset(name)
    out = out or Path("runs", preset.name)
    results = run_preset(preset, values, cache, out, only=only, device=device, fold=fold, watcher=Progress())
    if results:
        if as_json:
            echo_json(asdict(results))
        else:
            click.echo(results.markdown())


def _given(options: dict[str, Any]) -> dict[str, Any]:
    """Return the options that were typed, arranged as a configuration file has them."""
    given = {name: value for name, value in options.items() if value not in (None, ())}
    settings = _pairs("--set", given.pop("settings", ()))
    settings |= {name: given.pop(name) for name in _SETTINGS if name in given}
    versions = given.pop("features", ())
    features = _pairs("--feature", [version for version in versions if "=" in version])
    features |= {"hide_lungs": given.pop("hide_lungs")} if "hide_lungs" in given else {}
    keys = [version for version in versions if "=" not in version]
    # Asking for another version takes the place of the keys that a run's config.toml records.
    return (
        given
        | {"settings": settings, "features": features}
        | ({"feature_keys": keys} if keys or features else {})
    )


def _pairs(option: str, texts: Iterable[str]) -> dict[str, Any]:
    pairs = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals:
            raise click.UsageError(f"{option} takes NAME=VALUE, got {text!r}.")
        pairs[name.strip().replace("-", "_")] = value.strip()
    return pairs
