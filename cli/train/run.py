"""``cxrtrain run``."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from cxrprep.cli.common import cache_option, echo_json, json_option
from cxrprep.cli.progress import Progress
from cxrprep.cli.train.options import PATH, datasets_option, device_option, finding_options
from cxrprep.cli.train.results import echo_results
from cxrprep.train.catalogue import DEFAULT_MODEL, MODELS
from cxrprep.train.presets import PRESETS
from cxrprep.train.runs.config import DEFAULTS, OWN_SPLIT, PROTOCOLS, Config
from cxrprep.train.runs.options import resolve_config

_FILE = click.Path(path_type=Path, exists=True, dir_okay=False)


@click.command()
@datasets_option(help="A dataset or cohort; repeat it to pool several.")
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="NAME|FILE.py:NAME",
    help=f"Your own, or one of {', '.join(MODELS)}.  [default: {DEFAULT_MODEL}]",
)
@click.option(
    "--quick",
    is_flag=True,
    default=None,
    help="For a laptop: a few minutes of ResNet-18 on the X-ray, in two folds. Other options override it.",
)
@click.option(
    "--robust",
    is_flag=True,
    default=None,
    help="Show the model the normalised lungs alone, as `cxrprep build --robust` cached them.",
)
@click.option(
    "--preset",
    metavar="NAME|FILE",
    help=f"A whole experiment: {', '.join(PRESETS)}. Other options change all its runs, and --model picks some.",
)
@click.option("--config", "file", type=_FILE, help="A TOML file of options, such as a run's config.toml.")
@cache_option
@click.option("--out", type=PATH, help="The run's folder.  [default: runs/DATASET-MODEL-HASH]")
@device_option
@click.option("--folds", type=int, help=f"Folds of cross-validation.  [default: {DEFAULTS['folds']}]")
@click.option("--fold", type=int, help="Train this fold only, from 0. Such jobs can share one folder.")
@click.option("--runs", type=int, help=f"Repeats of it, each with new folds.  [default: {Config.runs}]")
@click.option("--seed", type=int, help=f"Of the folds and of training.  [default: {Config.seed}]")
@click.option(
    "--final",
    is_flag=True,
    default=None,
    help="Also train one model on all of the folds, for predict and export.",
)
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
    "--pool-test",
    is_flag=True,
    default=None,
    help="Cross-validate on a dataset's own test part too, instead of scoring it as NAME-test.",
)
@click.option(
    "--where", multiple=True, metavar="COLUMN=A,B", help="Train only on images with one of these values."
)
@finding_options
@click.option("--epochs", type=int, help="Passes over the training images; for dssae, of each stage.")
@click.option(
    "--weights", metavar="NAME|FILE|none", help="The backbone's starting weights.  [default: its own]"
)
@click.option("--backbone", metavar="NAME", help="Any of timm's, such as convnext_tiny, or resnet18.")
@click.option(
    "--inputs", metavar="A,B", help="The cached feature that each branch reads, such as cxr,clahe or cxr,cxr."
)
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
@click.option(
    "--dry-run", is_flag=True, help="Only write the folds, as folds.csv, for another program to train on."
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
    dry_run: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Train a model with cross-validation, and score it.

    Running the same command again goes on from where it stopped.
    """
    if preset and dry_run:
        raise click.UsageError("--dry-run writes the folds of one run. Give its data in place of --preset.")
    if preset:
        resolve_config(file, options)  # Refuses a mistake before torch is imported.

        from cxrprep.train.presets.experiment import run_preset

        results = run_preset(
            preset,
            cache,
            out,
            models=models,
            device=device,
            fold=fold,
            watcher=Progress(),
            config=file,
            **options,
        )
        if results and as_json:
            echo_json(asdict(results))
        elif results:
            click.echo(results.markdown())
        return
    if len(models) > 1:
        raise click.UsageError(
            "A run trains one model. Give --model once, or choose among a --preset's with it."
        )
    config = resolve_config(file, options | {"model": models[0] if models else None})

    if dry_run:
        from cxrprep.train.runs.dry_run import write_folds

        path = write_folds(config, cache, out, say=Progress().say)
        if as_json:
            echo_json({"folds": path})
        else:
            click.echo(path)
        return

    from cxrprep.train.workflow import train

    if result := train(config, cache, out, device=device, fold=fold, watcher=Progress()):
        echo_results(result, as_json, fold)
