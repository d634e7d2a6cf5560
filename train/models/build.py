"""Builds a model's network from its name."""

from os import PathLike
from typing import Any

from torch import nn

from cxrprep.manifests.errors import InputError
from cxrprep.manifests.settings import make_settings, require_choice, require_range
from cxrprep.train.models.attention import ParallelAttention
from cxrprep.train.models.backbones import Backbone
from cxrprep.train.models.classifier import Classifier
from cxrprep.train.models.designs import DESIGNS, IMAGENET, Design
from cxrprep.train.models.dssae import Dssae
from cxrprep.train.models.heads import CrossHead, LateHead, MidHead, VitHead
from cxrprep.train.models.options import SMALLEST_INPUT, ModelOptions
from cxrprep.train.models.timm_backbone import TimmBackbone
from cxrprep.train.models.weights import load_backbone

Weights = str | PathLike[str] | None


def assemble(design: Design, options: ModelOptions, classes: int, input_size: int) -> Classifier:
    """Return the network of a design that ``options`` has varied, with random weights."""
    require_range("num_classes", classes, 1, 100_000)
    require_range("input_size", input_size, SMALLEST_INPUT, 4096)
    backbones = [_backbone(design, options, input_size) for _ in design.features]
    if design.pools_only:
        return Classifier(backbones, LateHead(backbones[0].width, classes, len(backbones)))
    *early, last = backbones[0].channels
    side = backbones[0].output_side(input_size)
    heads = {
        "late": lambda: LateHead(backbones[0].width, classes, len(backbones)),
        "mid": lambda: MidHead(last, classes),
        "vit": lambda: VitHead(last, classes, side),
        "cross": lambda: CrossHead(
            last, classes, side, blocks=options.cross_blocks, heads=options.cross_heads
        ),
    }
    fusions = [
        ParallelAttention(channels, scale=options.attention_scale, norm=options.attention_norm)
        for channels in (early if design.parallel_attention else [])
    ]
    return Classifier(backbones, heads[design.head](), fusions)


def _backbone(design: Design, options: ModelOptions, input_size: int) -> Backbone | TimmBackbone:
    if design.backbone in IMAGENET:
        return Backbone(design.backbone, final_norm=options.final_norm, depth=options.stages)
    backbone = TimmBackbone(design.backbone, input_size, final_norm=options.final_norm)
    if not (design.pools_only or backbone.has_stages):
        part = "Parallel attention joins" if design.parallel_attention else "This model's head reads"
        raise InputError(
            f"{part} the feature maps of a backbone's four convolutional stages, which are known for ResNets, "
            f"DenseNets and ConvNeXts, and {design.backbone} is of the family {type(backbone.net).__name__}. "
            "Give --model res50-cxr for one input, or --model res50-late for late fusion."
        )
    if design.head != "late":
        backbone.drop_pooling()
    return backbone


def branch_weights(design: Design, weights: Weights, mf_weights: Weights) -> list[str]:
    """Return each branch's starting weights: ``mf_weights`` for MF if it is given, and otherwise ``weights``."""
    return [str((feature == "mf" and mf_weights) or weights or "none") for feature in design.features]


def build_model(
    name: str, num_classes: int = 3, weights: Weights = None, *, mf_weights: Weights = None, **options: Any
) -> nn.Module:
    """Build the network of one of the ten models of the PA-ViT paper, or of ``dssae``.

    Parameters
    ----------
    name : str
        The model, such as ``"res50-pa-vit"``.
    num_classes : int, optional
        How many logits the network returns for each image.
    weights : str or path-like, optional
        The backbones' starting weights: ``"imagenet"`` for their own, a Hugging Face repository or a file.
        By default they are random.
    mf_weights : str or path-like, optional
        Other starting weights for the branch that reads MF.
    **options
        ``input_size`` (224), ``backbone``, ``stages``, ``inputs``, ``cross_blocks``, ``cross_heads``,
        ``attention_scale``, ``attention_norm`` and ``final_norm``, as ``cxrtrain run --set`` takes them.
        For ``dssae``: ``features`` (400) and ``hidden`` (300, 200, 100, 50).

    Returns
    -------
    torch.nn.Module
        Returns (B, num_classes) logits. It takes one normalised (B, 3, H, W) batch for each branch, the
        X-ray before MF, or for ``dssae`` one (B, features) batch of moments.

    Raises
    ------
    InputError
        If the name or the value of an option is not valid, or the weights cannot be read or do not fit.

    References
    ----------
    .. [1] Qi et al. (2023). PA-ViT. arXiv:2304.12988.
    .. [2] Zhang et al. (2021). PZM-DSSAE. doi:10.32604/cmc.2021.018040.

    Examples
    --------
    >>> model = build_model("res50-pa-vit", num_classes=3, weights=None)
    >>> sum(parameter.numel() for parameter in model.parameters())
    58740870
    """
    require_choice("The model", name, [*DESIGNS, "dssae"])
    if name == "dssae":
        require_choice("The weights of dssae", str(weights or mf_weights or "none"), ["none"])
        return Dssae(num_classes=num_classes, **options)
    input_size = options.pop("input_size", 224)
    changes = make_settings(ModelOptions, options)
    design = changes.vary(DESIGNS[name])
    model = assemble(design, changes, num_classes, input_size)
    for backbone, starting in zip(model.backbones, branch_weights(design, weights, mf_weights), strict=True):
        load_backbone(backbone, starting)
    return model
