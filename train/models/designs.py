"""Which parts make each model, and the choices that vary them. Imports no torch."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from cxrprep.manifests.errors import InputError

IMAGENET: Mapping[str, str] = {
    "resnet18": "timm/resnet18.tv_in1k",
    "resnet50": "timm/resnet50.tv_in1k",
    "densenet121": "timm/densenet121.tv_in1k",
}
"""Each backbone, and where the Hugging Face hub keeps torchvision's first ImageNet weights for it."""


@dataclass(frozen=True)
class Design:
    """One model of the paper."""

    backbone: str
    features: tuple[str, ...]
    """The cached feature that each branch reads."""
    head: str
    parallel_attention: bool = False


DESIGNS: Mapping[str, Design] = {
    "res50-cxr": Design("resnet50", ("cxr",), "late"),
    "res50-enh": Design("resnet50", ("mf",), "late"),
    "res50-mid": Design("resnet50", ("cxr", "mf"), "mid"),
    "res50-late": Design("resnet50", ("cxr", "mf"), "late"),
    "res50-pa-mid": Design("resnet50", ("cxr", "mf"), "mid", parallel_attention=True),
    "res50-pa-late": Design("resnet50", ("cxr", "mf"), "late", parallel_attention=True),
    "res50-pa-vit": Design("resnet50", ("cxr", "mf"), "cross", parallel_attention=True),
    "dense121-vit-cxr": Design("densenet121", ("cxr",), "vit"),
    "dense121-vit-enh": Design("densenet121", ("mf",), "vit"),
    "dense121-pa-vit": Design("densenet121", ("cxr", "mf"), "cross", parallel_attention=True),
}

CROSS_WIDTH = 256
SMALLEST_INPUT = 32
"""Every backbone halves the image five times."""


def require_choice(name: str, value: str, choices: Collection[str]) -> None:
    """Refuse a setting that is not one of ``choices``."""
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(filter(None, choices))}; got {value!r}.")


def require_range(name: str, value: float, low: float, high: float) -> None:
    """Refuse a number outside ``[low, high]``, or one that is not a number."""
    if not low <= value <= high:
        raise InputError(f"{name} must be between {low:g} and {high:g}; got {value!r}.")


@dataclass(frozen=True, kw_only=True)
class Variant:
    """Changes to a design. The defaults are the paper's; each one is ignored by models without that part."""

    backbone: str = ""
    """``resnet18``, ``resnet50`` or ``densenet121``. Empty keeps the one in the model's name."""
    cross_blocks: int = 2
    """Blocks of the cross-attention head. The authors' code has 4."""
    cross_heads: int = 4
    """Attention heads in those blocks. The authors' code has 8."""
    attention_scale: str = "sqrt"
    """Parallel attention divides its scores by sqrt(C), or by C (``linear``) as the authors' code does."""
    attention_norm: bool = False
    """Batch normalisation of parallel attention's queries and keys, as in the authors' code."""
    final_norm: bool = True
    """DenseNet's last normalisation and ReLU, which the authors' PA-ViT code skips."""

    def __post_init__(self) -> None:
        require_choice("backbone", self.backbone, ["", *IMAGENET])
        require_choice("attention_scale", self.attention_scale, ["sqrt", "linear"])
        require_range("cross_blocks", self.cross_blocks, 1, 64)
        if self.cross_heads < 1 or CROSS_WIDTH % self.cross_heads:
            raise InputError(f"cross_heads must divide the width, {CROSS_WIDTH}; got {self.cross_heads}.")
