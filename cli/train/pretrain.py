"""``cxrtrain pretrain``."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import click

from cxrprep.cli.common import cache_option, echo_json, json_option
from cxrprep.cli.progress import Progress
from cxrprep.cli.train.options import PATH, device_option
from cxrprep.train.networks.settings import PretrainSettings as Defaults

option = partial(click.option, show_default=True)


@click.command()
@option("--dataset", default="chexpert", help="A built dataset with findings.")
@option(
    "--feature",
    "features",
    type=click.Choice(["cxr", "mf"]),
    multiple=True,
    default=["cxr", "mf"],
    help="The branch to pre-train; repeat for both.",
)
@option("--out", type=PATH, default="pretrained", help="The weights' folder.")
@option("--backbone", default=Defaults.backbone, help="densenet121, resnet50 or resnet18.")
@option("--weights", default=Defaults.weights, help="imagenet, none, a hub repository or a file.")
@option("--epochs", default=Defaults.epochs, help="Passes over the training images.")
@option("--batch-size", default=Defaults.batch_size, help="Images in a step, over all processes.")
@option("--learning-rate", default=Defaults.learning_rate, help="Adam's rate.")
@option("--input-size", default=Defaults.input_size, help="The side to train at; 0 is the cached one.")
@option("--precision", default=Defaults.precision, help="auto, float32, bfloat16 or float16.")
@option("--compile", default=Defaults.compile, help="auto, always, graph or never.")
@option("--seed", default=Defaults.seed, help="Of the order of the images and their augmentation.")
@cache_option
@device_option
@json_option
def pretrain(
    dataset: str, features: tuple[str, ...], out: Path, cache: Path, device: str, as_json: bool, **chosen: Any
) -> None:
    """Pre-train the branches' backbones on CheXpert, or on other findings.

    Trains on all the findings with PCAM pooling and writes OUT/cxr.safetensors and OUT/mf.safetensors. The
    same command resumes after an interruption. Then:

    \b
    cxrtrain run --model dense121-pa-vit --weights OUT/cxr.safetensors \\
        --set mf_weights=OUT/mf.safetensors
    """
    Defaults(**chosen)  # Refuses a bad value before torch is imported.

    from cxrprep.train.fitting import distributed
    from cxrprep.train.networks import pretrain as pretraining

    first = distributed.rank() == 0
    with Progress() as progress:
        show = progress if first else lambda step: None
        results = pretraining.pretrain(
            dataset, cache, out, feature=features, device=device, progress=show, **chosen
        )
    if first and as_json:
        echo_json([asdict(result) for result in results])
    elif first:
        for result in results:
            auc = "undefined" if result.validation_auc is None else f"{result.validation_auc:.3f}"
            click.echo(f"{result.path}\tepoch {result.epoch}\tvalidation AUC {auc}")
