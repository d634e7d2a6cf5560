"""A stand-in for DeCovNet (Wang et al. 2020) on single slices: its layers with a depth of one."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cxrprep.manifests.settings import require_choice
from cxrprep.train.baselines.baseline_learner import stand_in
from cxrprep.train.baselines.convolutional import TuningSettings
from cxrprep.train.networks.network_learner import NetworkLearner


def air_in_body(slices: Tensor) -> Tensor:
    """Return a rough lung mask of (B, 1, H, W) CT slices on any scale, as 0 or 1.

    It is what is darker than halfway through the smoothed slice's range, and has brighter tissue on three or four
    sides: three, since a tight crop can cut a lung open. Gaps such as vessels are then closed.
    """
    smooth = F.avg_pool2d(slices.float(), 5, 1, 2, count_include_pad=False)
    tissue = (smooth > (smooth.amin((2, 3), keepdim=True) + smooth.amax((2, 3), keepdim=True)) / 2).float()
    sides = torch.zeros_like(tissue)
    for axis in (2, 3):
        before = tissue.cumsum(axis)
        sides = sides + (before > 0).float() + (before < tissue.sum(axis, keepdim=True)).float()
    air = (sides > 2).float() * (1 - tissue)
    reach = 1 + slices.shape[-1] // 64
    grown = F.max_pool2d(air, 2 * reach + 1, 1, reach)
    return -F.max_pool2d(-grown, 2 * reach + 1, 1, reach)


def _convolution(inputs: int, outputs: int, side: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, side, stride, side // 2, bias=False), nn.BatchNorm2d(outputs)
    )


class Bottleneck(nn.Module):
    """A residual block whose inner layers have a quarter of its channels."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        inner = outputs // 4
        self.shortcut = _convolution(inputs, outputs, 1, stride)
        self.residual = nn.Sequential(
            _convolution(inputs, inner, 1),
            nn.ReLU(),
            _convolution(inner, inner, 3, stride),
            nn.ReLU(),
            _convolution(inner, outputs, 1),
        )

    def forward(self, maps: Tensor) -> Tensor:
        """Return the wider maps."""
        return (self.shortcut(maps) + self.residual(maps)).relu()


class DeCovNet(nn.Module):
    """A stem, two bottleneck blocks, and a head of max pools between narrowing convolutions."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            _convolution(2, 16, 7, 2),
            nn.ReLU(),
            nn.MaxPool2d(3, 2, 1),
            Bottleneck(16, 64, 1),
            Bottleneck(64, 128, 2),
        )
        for inputs, outputs in ((128, 64), (64, 32), (32, 32)):
            self.layers.extend([nn.MaxPool2d(3, 2, 1), nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU()])
        self.dense = nn.Sequential(nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, classes))

    def forward(self, images: Tensor) -> Tensor:
        """Map normalised (B, 3, H, W) slices to logits, by way of two channels: the slice and its mask."""
        slices = images.mean(dim=1, keepdim=True)
        return self.dense(self.layers(torch.cat([slices, air_in_body(slices)], dim=1)).amax(dim=(2, 3)))


@dataclass(frozen=True, kw_only=True)
class DeCovNetSettings(TuningSettings):
    """Training from random weights, which takes longer than fine-tuning."""

    weights: str = "none"
    epochs: int = 30
    learning_rate: float = 1e-3

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("weights", self.weights.lower(), ["none"])


class DeCovNetLearner(NetworkLearner):
    """Trains `DeCovNet` as any other network."""

    Settings = DeCovNetSettings

    @property
    def inputs(self) -> tuple[str, ...]:
        """The one feature that it reads."""
        return self.settings.inputs or ("cxr",)

    def describe(self) -> dict[str, str]:
        """Say how it departs from the published network."""
        method = (
            "DeCovNet's layers on slices, not scans; the lung mask is a threshold of the slice, not a U-Net's"
        )
        return {"method": method, "weights": "random"} | stand_in("DeCovNet (Wang)")

    def build(self, classes: int, size: int) -> nn.Module:
        """Return a random network, which takes slices of any size."""
        return DeCovNet(classes)

    def start(self, model: nn.Module) -> None:
        """Leave the weights random."""
