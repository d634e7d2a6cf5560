"""From each branch's last map, (B, C, H, W), to logits, (B, classes)."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cxrprep.train.models.options import CROSS_WIDTH
from cxrprep.train.models.streams import run_branches
from cxrprep.train.models.transformer import ClassExchange, Embedding, EncoderLayer, layer_norm, linear


class LateHead(nn.Module):
    """A linear classifier on each branch's average, with the logits summed. One branch is a plain CNN."""

    def __init__(self, channels: int, classes: int, branches: int) -> None:
        super().__init__()
        self.classifiers = nn.ModuleList(linear(channels, classes, std=0.01) for _ in range(branches))

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        """Return the sum of the branches' logits, given their maps or their pooled (B, C) features."""
        pooled = [x if x.ndim == 2 else x.mean(dim=(2, 3)) for x in maps]
        return torch.stack(run_branches(self.classifiers, pooled)).sum(dim=0)


class MidHead(nn.Module):
    """Joins the two maps with a 1 x 1 convolution before averaging."""

    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.join = nn.Sequential(nn.Conv2d(2 * channels, channels, 1), nn.BatchNorm2d(channels), nn.ReLU())
        self.classifier = linear(channels, classes, std=0.01)

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        """Return the logits of the joined maps."""
        return self.classifier(self.join(torch.cat(list(maps), dim=1)).mean(dim=(2, 3)))


class VitHead(nn.Module):
    """A transformer on one branch's map: Qi et al.'s version of the model of Park et al. 2021."""

    def __init__(self, channels: int, classes: int, side: int) -> None:
        super().__init__()
        width = 512
        self.encoder = nn.Sequential(
            Embedding(channels, width, side, random_start=False),
            *(EncoderLayer(width, heads=8, bias=True) for _ in range(4)),
        )
        self.classifier = nn.Sequential(layer_norm(width), linear(width, classes, std=0.01))

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        """Return the logits of the class token."""
        return self.classifier(self.encoder(maps[0])[:, 0])


class CrossBlock(nn.Module):
    """Two encoder layers a branch, after which the branches exchange class tokens."""

    def __init__(self, heads: int) -> None:
        super().__init__()
        self.encoders = nn.ModuleList(
            nn.Sequential(*(EncoderLayer(CROSS_WIDTH, heads, bias=False) for _ in range(2))) for _ in range(2)
        )
        self.exchanges = nn.ModuleList(ClassExchange(CROSS_WIDTH, heads) for _ in range(2))

    def forward(self, tokens: Sequence[Tensor]) -> list[Tensor]:
        """Return both branches' tokens after the exchange."""
        first, second = run_branches(self.encoders, tokens)
        return [self.exchanges[0](first, second), self.exchanges[1](second, first)]


class CrossHead(nn.Module):
    """PA-ViT's cross-attention transformer, with a classifier on each class token and the logits summed."""

    def __init__(self, channels: int, classes: int, side: int, *, blocks: int, heads: int) -> None:
        super().__init__()
        self.embeddings = nn.ModuleList(
            Embedding(channels, CROSS_WIDTH, side, random_start=True) for _ in range(2)
        )
        self.blocks = nn.Sequential(*(CrossBlock(heads) for _ in range(blocks)))
        self.classifiers = nn.ModuleList(
            nn.Sequential(layer_norm(CROSS_WIDTH), linear(CROSS_WIDTH, classes)) for _ in range(2)
        )

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        """Return the sum of the two class tokens' logits."""
        tokens = self.blocks(run_branches(self.embeddings, maps))
        first, second = run_branches(self.classifiers, [x[:, 0] for x in tokens])
        return first + second


class PcamHead(nn.Module):
    """Probabilistic-CAM pooling (Ye et al. 2020): each position's logit, weighted by its probability."""

    def __init__(self, channels: int, labels: int) -> None:
        super().__init__()
        self.score = linear(channels, labels, std=0.01)

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        """Return one logit for each label."""
        scores = self.score(maps[0].flatten(2).mT).float()  # (B, HW, labels)
        # p / sum(p), without the 0 / 0 of a label that is unlikely everywhere.
        return (F.logsigmoid(scores).softmax(dim=1) * scores).sum(dim=1)
