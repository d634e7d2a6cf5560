"""A name builds a model."""

import importlib
from os import PathLike
from typing import Any

from torch import nn

from cxrprep.train.models.attention import ParallelAttention
from cxrprep.train.models.backbones import Backbone
from cxrprep.train.models.classifier import Classifier
from cxrprep.train.models.designs import (
    DESIGNS,
    SMALLEST_INPUT,
    Design,
    Variant,
    require_choice,
    require_range,
)
from cxrprep.train.models.heads import CrossHead, LateHead, MidHead, VitHead
from cxrprep.train.models.weights import load_backbone

Weights = str | PathLike[str] | None


def assemble(design: Design, variant: Variant, classes: int, input_size: int) -> Classifier:
    """Return a model with random weights."""
    require_range("num_classes", classes, 1, 100_000)
    require_range("input_size", input_size, SMALLEST_INPUT, 4096)
    name = variant.backbone or design.backbone
    backbones = [Backbone(name, final_norm=variant.final_norm) for _ in design.features]
    *early, last = backbones[0].channels
    side = backbones[0].output_side(input_size)
    heads = {
        "late": lambda: LateHead(last, classes, len(backbones)),
        "mid": lambda: MidHead(last, classes),
        "vit": lambda: VitHead(last, classes, side),
        "cross": lambda: CrossHead(
            last, classes, side, blocks=variant.cross_blocks, heads=variant.cross_heads
        ),
    }
    fusions = [
        ParallelAttention(channels, scale=variant.attention_scale, norm=variant.attention_norm)
        for channels in (early if design.parallel_attention else [])
    ]
    return Classifier(backbones, heads[design.head](), fusions)


def branch_weights(design: Design, weights: Weights, mf_weights: Weights) -> list[str]:
    """Return the start of each branch: ``mf_weights`` for MF if it is given, and otherwise ``weights``."""
    return [str((feature == "mf" and mf_weights) or weights or "none") for feature in design.features]


def build_model(
    name: str, num_classes: int = 3, weights: Weights = None, *, mf_weights: Weights = None, **options: Any
) -> nn.Module:
    """Return one of the ten models of the PA-ViT paper, or ``dssae``.

    The ten take one normalised (B, 3, H, W) batch a branch, the X-ray before MF, and return logits.

    Parameters
    ----------
    weights
        The backbones' start: None for random, ``"imagenet"``, a hub repository or a file.
    mf_weights
        Another start for the MF branch.
    **options
        ``input_size`` (224) and the fields of `Variant`, such as ``backbone="resnet18"``.
        For ``dssae``, the arguments of `Dssae`.

    Examples
    --------
    >>> model = build_model("res50-pa-vit", num_classes=3, weights=None)
    >>> sum(parameter.numel() for parameter in model.parameters())
    58740870
    """
    require_choice("The model", name, [*DESIGNS, "dssae"])
    if name == "dssae":
        require_choice("The weights of dssae", str(weights or mf_weights or "none"), ["none"])
        return importlib.import_module("cxrprep.train.dssae.model").Dssae(num_classes=num_classes, **options)
    design = DESIGNS[name]
    input_size = options.pop("input_size", 224)
    model = assemble(design, Variant(**options), num_classes, input_size)
    for backbone, start in zip(model.backbones, branch_weights(design, weights, mf_weights), strict=True):
        load_backbone(backbone, start)
    return model
