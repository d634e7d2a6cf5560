"""The backbone, features and head of each model of the PA-ViT paper. Imports no torch."""

from collections.abc import Mapping
from dataclasses import dataclass

IMAGENET: Mapping[str, str] = {
    "resnet18": "timm/resnet18.tv_in1k",
    "resnet50": "timm/resnet50.tv_in1k",
    "densenet121": "timm/densenet121.tv_in1k",
}
"""Each backbone, and where the Hugging Face hub keeps torchvision's first ImageNet weights for it."""
_SHORT = {"resnet50": "res50", "densenet121": "dense121", "cross": "vit", "mf": "enh"}


@dataclass(frozen=True)
class Design:
    """One model of the paper."""

    backbone: str
    features: tuple[str, ...]
    """The cached feature that each branch reads."""
    head: str
    parallel_attention: bool = False

    @property
    def pools_only(self) -> bool:
        """Whether nothing but a linear layer reads each backbone, so that it needs no stages or maps."""
        return self.head == "late" and not self.parallel_attention

    @property
    def name(self) -> str:
        """What the paper's way of naming calls it: backbone, attention, head, and any unusual inputs."""
        backbone = _SHORT.get(self.backbone, self.backbone.rpartition("/")[2])
        words = [backbone, *["pa"] * self.parallel_attention, _SHORT.get(self.head, self.head)]
        if len(self.features) > 1:
            return "-".join(words) + f" ({' + '.join(self.features)})" * (self.features != ("cxr", "mf"))
        (only,) = self.features
        return "-".join([*(words[:1] if self.pools_only else words), _SHORT.get(only, only)])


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
