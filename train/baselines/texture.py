"""Hand-made descriptors of cached images, uint8 (B, H, W). They are modules so that they export."""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, conv2d

GREY_LEVELS = 8
WAVELET_LEVELS = 3
RENYI_ORDERS = tuple(2 ** (step / 4) for step in range(-8, 9))
"""From 1/4 to 4. Order 1 is Shannon's entropy."""


class Thumbnail(nn.Module):
    """Block means, about 32 a side, in a row."""

    def forward(self, images: Tensor) -> Tensor:
        """Map (B, H, W) to (B, blocks)."""
        return avg_pool2d(images[:, None].float(), max(1, images.shape[-1] // 32)).flatten(1)


class Cooccurrence(nn.Module):
    """Contrast, correlation, energy and homogeneity at 0, 45, 90 and 135 degrees, as (B, 16).

    The matrices are symmetric and normalised, with 8 grey levels and distance 1. The measures are defined as
    in scikit-image's ``graycoprops``.
    """

    def forward(self, images: Tensor) -> Tensor:
        """Map (B, H, W) to (B, 16)."""
        grey = (images.float() * (GREY_LEVELS / 256)).long()
        neighbours = [
            (grey[:, :, :-1], grey[:, :, 1:]),
            (grey[:, :-1, :-1], grey[:, 1:, 1:]),
            (grey[:, :-1], grey[:, 1:]),
            (grey[:, :-1, 1:], grey[:, 1:, :-1]),
        ]
        counts = torch.stack([_count_pairs(a, b) for a, b in neighbours], dim=1)  # (B, 4, 8, 8)
        shares = (counts + counts.mT) / (2 * counts.sum(dim=(2, 3), keepdim=True))

        def mean(values: Tensor) -> Tensor:
            return (shares * values).sum(dim=(2, 3))

        levels = torch.arange(GREY_LEVELS, dtype=torch.float32)[:, None]
        gaps = (levels - levels.T).square()
        contrast = mean(gaps)
        variance = mean((levels - mean(levels)[..., None, None]).square())
        correlation = 1 - contrast / (2 * variance).clamp(min=1e-12)  # A flat image gets 1.
        return torch.cat([contrast, correlation, mean(shares).sqrt(), mean(1 / (1 + gaps))], dim=1)


def _count_pairs(first: Tensor, second: Tensor) -> Tensor:
    cells = (first * GREY_LEVELS + second).flatten(1)
    empty = torch.zeros(cells.shape[0], GREY_LEVELS**2)
    counts = empty.scatter_add(1, cells, torch.ones_like(cells, dtype=torch.float32))
    return counts.view(-1, GREY_LEVELS, GREY_LEVELS)


class WaveletEntropy(nn.Module):
    """Renyi entropies of the 10 sub-bands of a 3-level Haar transform, as (B, orders, 10).

    A sub-band's distribution is each coefficient's share of its energy, and one with no energy has entropy 0.
    """

    def __init__(self, orders: tuple[float, ...] = (1.0,)) -> None:
        super().__init__()
        self.orders = orders

    def forward(self, images: Tensor) -> Tensor:
        """Map (B, H, W) to (B, orders, 10)."""
        haar = torch.tensor([[1.0, 1, 1, 1], [1, -1, 1, -1], [1, 1, -1, -1], [1, -1, -1, 1]]).view(4, 1, 2, 2)
        smooth, entropies = images[:, None].float(), []
        for level in range(1, WAVELET_LEVELS + 1):
            bands = conv2d(smooth, haar, stride=2)
            smooth = bands[:, :1]
            entropies.append(self._entropies(bands[:, int(level < WAVELET_LEVELS) :].flatten(2)))
        return torch.cat(entropies, dim=2)

    def _entropies(self, coefficients: Tensor) -> Tensor:
        energies = coefficients[:, None].square()  # (B, 1, bands, coefficients)
        total = energies.sum(dim=3, keepdim=True)
        shares = energies / total.clamp(min=1)  # The coefficients are whole numbers.
        logs, orders = torch.where(energies > 0, shares, 1).log(), torch.tensor(self.orders)[:, None]
        moments = (((orders[..., None] - 1) * logs).exp() * shares).sum(dim=3)
        entropies = torch.where(orders == 1, -(shares * logs).sum(dim=3), moments.log() / (1 - orders))
        return torch.where(total[..., 0] > 0, entropies, 0)
