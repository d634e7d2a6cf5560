"""One or two backbones, what passes between them, and a head."""

from collections.abc import Iterator, Sequence
from typing import cast

from torch import Tensor, nn

from cxrprep.manifests.errors import InputError
from cxrprep.manifests.wording import counted
from cxrprep.train.models.backbones import Backbone
from cxrprep.train.models.heads import LateHead
from cxrprep.train.models.streams import run_branches
from cxrprep.train.models.timm_backbone import TimmBackbone
from cxrprep.train.models.transformer import ClassExchange, Embedding, EncoderLayer


class Classifier(nn.Module):
    """Maps one (B, 3, H, W) batch a branch, the X-ray before MF, to (B, classes) logits."""

    def __init__(
        self, backbones: Sequence[Backbone | TimmBackbone], head: nn.Module, fusions: Sequence[nn.Module] = ()
    ) -> None:
        super().__init__()
        self.backbones = cast(Sequence[Backbone | TimmBackbone], nn.ModuleList(backbones))
        self.fusions = nn.ModuleList(fusions)
        self.head = head

    @property
    def has_stages(self) -> bool:
        """Whether `last_maps` are (B, C, H, W) maps. Otherwise they are whatever timm's model gives."""
        return all(backbone.has_stages for backbone in self.backbones if isinstance(backbone, TimmBackbone))

    def last_maps(self, *images: Tensor) -> list[Tensor]:
        """Return each branch's last convolutional map."""
        if len(images) != len(self.backbones):
            raise InputError(f"The model takes {counted(len(self.backbones), 'input')}, not {len(images)}.")
        maps = list(images)
        for depth, stages in enumerate(zip(*(backbone.stages for backbone in self.backbones), strict=True)):
            maps = run_branches(stages, maps)
            if depth < len(self.fusions):
                maps = list(self.fusions[depth](*maps))
        return maps

    def forward(self, *images: Tensor) -> Tensor:
        """Return the logits."""
        return self.classify(self.last_maps(*images))

    def pooled(self, maps: Sequence[Tensor]) -> list[Tensor]:
        """Return each branch's (B, C) features, from its last map."""
        return [
            backbone.pool(x) if isinstance(backbone, TimmBackbone) else x.mean(dim=(2, 3))
            for backbone, x in zip(self.backbones, maps, strict=True)
        ]

    def classify(self, maps: Sequence[Tensor]) -> Tensor:
        """Return the logits of `last_maps`."""
        return self.head(self.pooled(maps) if isinstance(self.head, LateHead) else maps)

    def regions(self) -> Iterator[nn.Module]:
        """Yield the modules to compile. Identical ones, within a branch and between the two, share their code."""
        for backbone in self.backbones:
            if isinstance(backbone, TimmBackbone):
                yield from backbone.regions()
            else:
                yield from (layer for stage in backbone.stages for layer in stage.children())
        yield from self.fusions
        yield from (m for m in self.head.modules() if isinstance(m, Embedding | EncoderLayer | ClassExchange))
