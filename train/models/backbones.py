"""torchvision's ResNets and DenseNet without their classifiers, cut into four stages."""

from collections.abc import Mapping
from typing import Any

import torch
import torchvision
from torch import Tensor, nn


class Chain(nn.Sequential):
    """Layers that are compiled as one piece. torch.compile does not enter a bare ``nn.Sequential``."""

    def forward(self, input: Tensor) -> Tensor:
        """Apply the layers in turn."""
        for layer in self:
            input = layer(input)
        return input


class DenseBlock(nn.ModuleList):
    """Grows one tensor. torchvision's list of pieces costs a gradient addition for every pair of layers."""

    def forward(self, maps: Tensor) -> Tensor:
        """Append each layer's new channels to the maps."""
        for layer in self:
            narrowed = layer.get_submodule("conv1")(layer.get_submodule("norm1")(maps).relu_())
            grown = layer.get_submodule("conv2")(layer.get_submodule("norm2")(narrowed).relu_())
            maps = torch.cat([maps, grown], dim=1)
        return maps


class Backbone(nn.Module):
    """Maps (B, 3, H, W) to the last feature map. ``channels`` holds the width after each of the ``stages``.

    Only the first ``depth`` of the four are kept.
    """

    def __init__(self, name: str, *, final_norm: bool = True, depth: int = 4) -> None:
        super().__init__()
        self.name = name
        self.input_statistics: tuple[Any, Any] | None = None
        """The mean and deviation that its starting weights require of an image in [0, 1], if they do."""
        whole = torchvision.models.get_model(name)
        stages: list[list[nn.Module]]
        if isinstance(whole, torchvision.models.ResNet):
            stem = Chain(whole.conv1, whole.bn1, whole.relu, whole.maxpool)
            stages = [list(layer) for layer in (whole.layer1, whole.layer2, whole.layer3, whole.layer4)]
            self.channels = [whole.fc.in_features // share for share in (8, 4, 2, 1)]
        else:
            layers = list(whole.features)
            stem = Chain(*layers[:4])
            blocks, transitions, norm = layers[4::2], layers[5:-1:2], layers[-1]
            endings = [*transitions, [norm, nn.ReLU(inplace=True)] if final_norm else []]
            stages = [[DenseBlock(b.values()), Chain(*e)] for b, e in zip(blocks, endings, strict=True)]
            self.channels = [*(t.conv.out_channels for t in transitions), norm.num_features]
        del stages[depth:], self.channels[depth:]
        self.width = self.channels[-1]
        stages[0].insert(0, stem)
        self.stages = nn.ModuleList(nn.Sequential(*stage) for stage in stages)
        theirs = {id(tensor): key for key, tensor in whole.state_dict(keep_vars=True).items()}
        self._keys = {key: theirs[id(tensor)] for key, tensor in self.state_dict(keep_vars=True).items()}

    def forward(self, images: Tensor) -> Tensor:
        """Return the last feature map."""
        for stage in self.stages:
            images = stage(images)
        return images

    def output_side(self, side: int) -> int:
        """Return the side of the last map. ResNet's strides round up, and DenseNet's pools round down."""
        depth = len(self.stages)
        if self.name.startswith("resnet"):
            return -(-side // (2 << depth))
        return -(-side // 4) >> min(depth, 3)

    def torchvision_state(self) -> Mapping[str, Tensor]:
        """Return the weights under torchvision's names. They share memory with the backbone."""
        return {self._keys[key]: tensor for key, tensor in self.state_dict().items()}
