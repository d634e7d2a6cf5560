"""The baselines that start from a network trained on ImageNet."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import torch
import torchvision
from torch import Tensor, nn

from cxrprep.manifests.errors import InputError
from cxrprep.train.baselines.learner import Method, SearchLearner, stand_in
from cxrprep.train.baselines.searched import SearchSettings, SelectAndVote
from cxrprep.train.models.backbones import Backbone
from cxrprep.train.models.hub import describe_weights, locate
from cxrprep.train.models.weights import copy_weights, load_backbone, read_weights
from cxrprep.train.networks.learner import NetworkLearner
from cxrprep.train.networks.settings import Settings

GOOGLENET_WEIGHTS = torchvision.models.GoogLeNet_Weights.IMAGENET1K_V1.url


@dataclass(frozen=True, kw_only=True)
class TuningSettings(Settings):
    """Plain fine-tuning on all of a fold's training images, as the stack has them."""

    epochs: int = 15
    optimizer: str = "adam"
    learning_rate: float = 3e-4
    loss: str = "softmax"
    keep: str = "last"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.backbone != type(self).backbone or self.warm_start:
            raise InputError(
                "This baseline has one fixed network. To choose a backbone, use --model res50-cxr."
            )


@dataclass(frozen=True, kw_only=True)
class ResNetSettings(TuningSettings):
    backbone: str = "resnet18"


class ResNetLearner(NetworkLearner):
    """ResNet-18 under a new linear layer."""

    Settings = ResNetSettings

    def __init__(self, model: str, settings: ResNetSettings, device: torch.device) -> None:
        super().__init__("res50-cxr", settings, device)

    def describe(self) -> dict[str, str]:
        return super().describe() | stand_in("ResNet-18 (Guo)")


class GoogLeNetLearner(NetworkLearner):
    """torchvision's GoogLeNet under dropout and two new dense layers."""

    Settings = TuningSettings
    features = ("cxr",)

    @property
    def _imagenet(self) -> bool:
        return self.settings.weights.lower() == "imagenet"

    def describe(self) -> dict[str, str]:
        weights = "ImageNet (torchvision)" if self._imagenet else describe_weights(self.settings.weights, "")
        return {"backbone": "googlenet", "weights": weights} | stand_in("GoogLeNet-COD (Yu)")

    def build(self, classes: int, size: int) -> nn.Module:
        model = torchvision.models.GoogLeNet(aux_logits=False, init_weights=False, dropout=0.5)
        model.fc = nn.Sequential(nn.Linear(model.fc.in_features, 256), nn.ReLU(), nn.Linear(256, classes))
        return model

    def start(self, model: nn.Module) -> None:
        if self._imagenet:
            found = _download_googlenet()
        elif path := locate(self.settings.weights, ""):
            found = read_weights(path)
        else:
            return
        wanted = {name: tensor for name, tensor in model.state_dict().items() if not name.startswith("fc.")}
        copy_weights(wanted, found, f"{self.settings.weights} does not fit torchvision's GoogLeNet")


def _download_googlenet() -> Mapping[str, Tensor]:
    """These weights come from PyTorch's own site, and are kept under ``$TORCH_HOME``."""
    try:
        return torch.hub.load_state_dict_from_url(GOOGLENET_WEIGHTS, check_hash=True, weights_only=True)
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"Could not get GoogLeNet's weights ({error}). Fetch {GOOGLENET_WEIGHTS} on a machine with a "
            "network and give the file with --weights FILE, or give --weights none."
        ) from error


class PooledResNet(nn.Module):
    """uint8 images to the 512 means of ResNet-18's last feature map."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone = Backbone("resnet18").eval()

    def forward(self, images: Tensor) -> Tensor:
        grey = (images[:, None] / 255 - 0.449) / 0.226  # ImageNet's mean and deviation, over its channels.
        return self.backbone(grey.expand(-1, 3, -1, -1)).mean(dim=(2, 3))


@dataclass(frozen=True, kw_only=True)
class FsvcSettings(SearchSettings):
    epochs: int = 80
    population: int = 10
    weights: str = "imagenet"


class FsvcLearner(SearchLearner):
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
        return super().describe() | {"weights": describe_weights(self.settings.weights, "resnet18")}

    def descriptor(self) -> nn.Module:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)  # Folds share descriptors, so random weights must be the same in each.
            pooled = PooledResNet()
        load_backbone(pooled.backbone, self.settings.weights)
        return pooled
