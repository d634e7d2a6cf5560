"""The parallel-attention block, through which the two branches see each other (Qi et al. 2023)."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from cxrprep.train.models.resample import bilinear_matrix, pooling_matrix

GRID = 7
"""Maps are pooled to this side before they are compared."""


def to_tokens(maps: Tensor) -> Tensor:
    """Turn (B, C, H, W) into (B, HW, C), one row a position. This is free for channels-last maps."""
    return maps.permute(0, 2, 3, 1).flatten(1, 2)


def to_maps(tokens: Tensor, rows: int, cols: int) -> Tensor:
    """Undo `to_tokens`."""
    return tokens.unflatten(1, (rows, cols)).permute(0, 3, 1, 2)


def _over_positions(matrix: Callable[[int], Tensor], maps: Tensor) -> Tensor:
    """Return the matrix that applies ``matrix`` along both axes to the tokens of each image in ``maps``."""
    rows, cols = matrix(maps.shape[2]), matrix(maps.shape[3])
    both = (rows[:, None, :, None] * cols[:, None, :]).flatten(2).flatten(0, 1)
    return both.to(maps.dtype).expand(maps.shape[0], -1, -1)


class ParallelAttention(nn.Module):
    """Adds to each branch's map the other branch's positions, mixed by attention (eqs. 2-3).

    There is one head and no value or output projection. One ``query`` and ``key`` serve both directions.
    """

    def __init__(self, channels: int, *, scale: str = "sqrt", norm: bool = False) -> None:
        super().__init__()
        self.scale = channels**-0.5 if scale == "sqrt" else 1 / channels
        self.query, self.key = (
            nn.Sequential(
                nn.Conv2d(channels, channels, 1), nn.BatchNorm2d(channels) if norm else nn.Identity()
            )
            for _ in range(2)
        )

    def mixing(self, own: Tensor, other: Tensor) -> Tensor:
        """Return (B, 49, 49) weights, whose rows sum to 1, from two pooled (B, C, 7, 7) maps."""
        scores = to_tokens(self.query(own)) @ to_tokens(self.key(other)).mT
        return (scores * self.scale).softmax(dim=-1)

    def forward(self, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
        """Return both (B, C, H, W) maps, each with what it takes from the other added."""
        pool = _over_positions(lambda side: pooling_matrix(GRID, side, first.device), first)
        spread = _over_positions(lambda side: bilinear_matrix(side, GRID, first.device), first)
        a, b = (to_maps(torch.bmm(pool, to_tokens(maps)), GRID, GRID) for maps in (first, second))

        def add(maps: Tensor, own: Tensor, other: Tensor) -> Tensor:
            mixed = self.mixing(own, other) @ to_tokens(other)  # (B, 49, C)
            return maps + to_maps(torch.bmm(spread, mixed), *maps.shape[2:])

        return add(first, a, b), add(second, b, a)
