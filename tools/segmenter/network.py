"""The U-Net. Its size is set by two limits: a file under 1 MB, and a tenth of a build's time."""

import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTHS = (16, 24, 40, 56)
"""Channels at 56, 28, 14 and 7 pixels a side."""


class Layer(nn.Module):
    """A 3 x 3 convolution, batch normalisation and ReLU. The kernel is kept as a matrix, which Muon needs."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> None:
        super().__init__()
        self.kernel = nn.Parameter(torch.randn(outputs, 9 * inputs) / (9 * inputs) ** 0.5)
        self.norm = nn.BatchNorm2d(outputs)
        self.stride, self.dilation = stride, dilation

    def forward(self, x: Tensor) -> Tensor:
        """Map (B, inputs, H, W) to (B, outputs, H / stride, W / stride)."""
        kernel = self.kernel.unflatten(1, (3, 3, -1)).permute(0, 3, 1, 2)
        return self.norm(functional.conv2d(x, kernel, None, self.stride, self.dilation, self.dilation)).relu()


class Segmenter(nn.Module):
    """Gives the log odds of lung at half the input's size, and those of a frontal chest."""

    def __init__(self) -> None:
        super().__init__()
        first, second, third, last = WIDTHS
        self.stem = nn.Sequential(nn.Conv2d(2, first, 4, 2, 1, bias=False), nn.BatchNorm2d(first), nn.ReLU())
        self.down = nn.ModuleList(
            nn.Sequential(Layer(narrow, wide, stride=2), Layer(wide, wide))
            for narrow, wide in itertools.pairwise(WIDTHS)
        )
        self.context = nn.ModuleList(Layer(last, last, dilation=dilation) for dilation in (2, 1, 2))
        self.narrow = nn.ModuleList([Layer(last, third), Layer(third, second)])
        self.up = nn.ModuleList([Layer(third, third), Layer(second, second)])
        self.lungs = nn.ConvTranspose2d(second, 1, 4, 2, 1)
        self.frontal = nn.Sequential(
            nn.Conv2d(last, last, 1), nn.ReLU(), nn.AvgPool2d(7), nn.Conv2d(last, 1, 1)
        )

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Map (B, 2, 112, 112) to (B, 1, 56, 56) and (B, 1, 1, 1)."""
        x, skips = self.stem(x), []
        for stage in self.down:
            skips.append(x)
            x = stage(x)
        for layer in self.context:
            x = x + layer(x)
        frontal = self.frontal(x)
        for narrow, up in zip(self.narrow, self.up, strict=True):
            x = up(functional.interpolate(narrow(x), scale_factor=2.0) + skips.pop())
        return self.lungs(x), frontal
