"""The baselines that start from a network trained on ImageNet."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import torch
import torchvision
from torch import Tensor, nn

from cxrprep.manifests.errors import InputError
from cxrprep.train.baselines.baseline_learner import Method, SwarmLearner, stand_in
from cxrprep.train.baselines.swarm_classifiers import SelectAndVote, SwarmSettings
from cxrprep.train.learner import Rows
from cxrprep.train.models.backbones import Backbone
from cxrprep.train.models.fetching import googlenet_file
from cxrprep.train.models.hub import describe_weights, local_files, locate
from cxrprep.train.models.weights import copy_weights, load_backbone, read_weights
from cxrprep.train.networks.network_learner import NetworkLearner
from cxrprep.train.networks.settings import NetworkSettings


@dataclass(frozen=True, kw_only=True)
class TuningSettings(NetworkSettings):
    """Plain fine-tuning on all of a fold's training images, as DSSAE has them."""

    epochs: int = 15
    optimizer: str = "adam"
    learning_rate: float = 3e-4
    loss: str = "softmax"
    keep: str = "last"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.backbone != type(self).backbone or self.stages < 4 or self.warm_start or len(self.inputs) > 1:
            raise InputError(
                "This baseline has one fixed network. To choose a backbone or fuse inputs, use --model res50-cxr."
            )


@dataclass(frozen=True, kw_only=True)
class ResNetSettings(TuningSettings):
    """Fine-tuning, with the backbone fixed."""

    backbone: str = "resnet18"


class ResNetLearner(NetworkLearner):
    """ResNet-18 under a new linear layer."""

    Settings = ResNetSettings

    def __init__(self, model: str, settings: ResNetSettings, device: torch.device) -> None:
        super().__init__("res50-cxr", settings, device)

    def describe(self) -> dict[str, str]:
        """Name the backbone, its starting weights and the method that this stands in for."""
        return super().describe() | stand_in("ResNet-18 (Guo)")


class GoogLeNetLearner(NetworkLearner):
    """torchvision's GoogLeNet under dropout and two new dense layers."""

    Settings = TuningSettings

    @property
    def inputs(self) -> tuple[str, ...]:
        """The one feature that it reads."""
        return self.settings.inputs or ("cxr",)

    @property
    def _imagenet(self) -> bool:
        return self.settings.weights.lower() == "imagenet"

    def describe(self) -> dict[str, str]:
        """Name the backbone, its starting weights and the method that this stands in for."""
        weights = "ImageNet (torchvision)" if self._imagenet else describe_weights(self.settings.weights, "")
        return {"backbone": "googlenet", "weights": weights} | stand_in("GoogLeNet-COD (Yu)")

    def build(self, classes: int, size: int) -> nn.Module:
        """Return a GoogLeNet with random weights, which takes images of any size."""
        model = torchvision.models.GoogLeNet(aux_logits=False, init_weights=False, dropout=0.5)
        model.fc = nn.Sequential(nn.Linear(model.fc.in_features, 256), nn.ReLU(), nn.Linear(256, classes))
        return model

    def start(self, model: nn.Module) -> None:
        """Load the starting weights of all but the new dense layers."""
        if not (path := googlenet_file() if self._imagenet else locate(self.settings.weights, "")):
            return
        found = read_weights(path)
        wanted = {name: tensor for name, tensor in model.state_dict().items() if not name.startswith("fc.")}
        copy_weights(wanted, found, f"{self.settings.weights} does not fit torchvision's GoogLeNet")


class PooledResNet(nn.Module):
    """uint8 images to the 512 means of ResNet-18's last feature map."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone = Backbone("resnet18").eval()

    def forward(self, images: Tensor) -> Tensor:
        """Map (B, H, W) to (B, 512)."""
        grey = (images[:, None] / 255 - 0.449) / 0.226  # ImageNet's mean and deviation, over its channels.
        return self.backbone(grey.expand(-1, 3, -1, -1)).mean(dim=(2, 3))


@dataclass(frozen=True, kw_only=True)
class FsvcSettings(SwarmSettings):
    """The whales' search, and the network's weights."""

    epochs: int = 80
    population: int = 10
    weights: str = "imagenet"


class FsvcLearner(SwarmLearner):
    """Feature selection and a voting classifier, on a network that is never trained here."""

    Settings: ClassVar[type] = FsvcSettings
    methods: ClassVar[Mapping[str, Method]] = {
        "fsvc": Method(
            "cxr",
            PooledResNet,
            SelectAndVote,
            "ResNet-18 features chosen by whale optimisation; an SVM, neighbours and logistic regression vote",
            "FSVC (El-kenawy)",
        )
    }

    def describe(self) -> dict[str, str]:
        """Name the method and the network's weights."""
        return super().describe() | {"weights": describe_weights(self.settings.weights, "resnet18")}

    def starting_files(self) -> list[Path]:
        """Return ``weights`` if it names a file."""
        return local_files(self.settings.weights)

    def check_weights(self, classes: int, inputs: Mapping[str, Rows]) -> None:
        """Load the network's weights."""
        self.descriptor()

    def descriptor(self) -> nn.Module:
        """Return the network with its weights loaded."""
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)  # Folds share descriptors, so random weights must be the same in each.
            pooled = PooledResNet()
        load_backbone(pooled.backbone, self.settings.weights)
        return pooled
