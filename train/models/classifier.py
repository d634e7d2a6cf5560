"""One or two backbones, what passes between them, and a head."""

from collections.abc import Iterator, Sequence
from typing import cast

from torch import Tensor, nn

from cxrprep.manifests.errors import InputError
from cxrprep.train.models.backbones import Backbone
from cxrprep.train.models.streams import side_by_side
from cxrprep.train.models.transformer import ClassExchange, Embedding, EncoderLayer


class Classifier(nn.Module):
    """Maps one (B, 3, H, W) batch a branch, the X-ray before MF, to (B, classes) logits."""

    def __init__(
        self, backbones: Sequence[Backbone], head: nn.Module, fusions: Sequence[nn.Module] = ()
    ) -> None:
        super().__init__()
        self.backbones = cast(Sequence[Backbone], nn.ModuleList(backbones))
        self.fusions = nn.ModuleList(fusions)
        self.head = head

    def last_maps(self, *images: Tensor) -> list[Tensor]:
        """Return each branch's last convolutional map."""
        if len(images) != len(self.backbones):
            raise InputError(f"The model takes {len(self.backbones)} batches of images, got {len(images)}.")
        maps = list(images)
        for depth, stages in enumerate(zip(*(backbone.stages for backbone in self.backbones), strict=True)):
            maps = side_by_side(stages, maps)
            if depth < len(self.fusions):
                maps = list(self.fusions[depth](*maps))
        return maps

    def forward(self, *images: Tensor) -> Tensor:
        return self.head(self.last_maps(*images))

    def regions(self) -> Iterator[nn.Module]:
        """Yield the parts to compile. Repeats, within a branch and between the two, share their code."""
        for backbone in self.backbones:
            for stage in backbone.stages:
                yield from stage.children()
        yield from self.fusions
        yield from (m for m in self.head.modules() if isinstance(m, Embedding | EncoderLayer | ClassExchange))
