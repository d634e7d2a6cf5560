"""The recipe of Ye et al. 2020 for learning findings, as a variant of the networks' learner."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cxrprep.train.fitting.checkpoint import write_tensors
from cxrprep.train.learner import Examples, Fold, Indices
from cxrprep.train.models.backbones import Backbone
from cxrprep.train.models.classifier import Classifier
from cxrprep.train.models.heads import PcamHead
from cxrprep.train.models.hub import describe_weights
from cxrprep.train.networks.augment import Augmentation
from cxrprep.train.networks.images import ImageLoader
from cxrprep.train.networks.loop import TrainingSpec
from cxrprep.train.networks.losses import validation_auc
from cxrprep.train.networks.network import Network
from cxrprep.train.networks.network_learner import NetworkLearner
from cxrprep.train.networks.settings import NetworkSettings, PretrainSettings

COMPETITION_FINDINGS = ("cardiomegaly", "edema", "consolidation", "atelectasis", "pleural_effusion")
"""The findings of the CheXpert competition, whose mean AUC chooses the epoch."""

GREY, DEVIATION = 128 / 255, 64 / 255
"""The mean and deviation by which Ye et al. normalise. Rotation fills the corners with that grey."""
AUGMENTATION = Augmentation(rotation=15, shift=0.05, zoom=0.05, fill=GREY)


class Equalise(nn.Module):
    """Histogram equalisation, as OpenCV's ``equalizeHist``, then a 3 x 3 Gaussian blur, of (B, 1, H, W)."""

    def forward(self, images: Tensor) -> Tensor:
        """Return images of the same shape, in [0, 1]."""
        levels = (images * 255).round().clamp(0, 255).long().flatten(1)
        counts = images.new_zeros(len(images), 256).scatter_add_(1, levels, images.new_ones(levels.shape))
        darkest = counts.gather(1, levels.amin(dim=1, keepdim=True))
        table = (counts.cumsum(dim=1) - darkest) / (levels.shape[1] - darkest).clamp(min=1)
        equalised = F.pad(table.gather(1, levels).view_as(images), (1, 1, 1, 1), mode="reflect")
        return F.avg_pool2d(F.avg_pool2d(equalised, 2, stride=1), 2, stride=1)  # [1, 2, 1] / 4 each way.


class PcamLearner(NetworkLearner):
    """Trains one feature's backbone under PCAM pooling, and leaves it as starting weights for other networks.

    ``origin`` identifies the data, and ``seen`` lists its images. The weights record both.
    """

    def __init__(
        self,
        feature: str,
        settings: PretrainSettings,
        device: torch.device,
        origin: Mapping[str, str],
        seen: Sequence[str],
    ) -> None:
        shared = {name: value for name, value in asdict(settings).items() if name != "seed"}
        recipe = NetworkSettings(**shared, inputs=(feature,), optimizer="adam", loss="balanced")
        super().__init__("res50-cxr", recipe, device)
        self._feature, self._seen = feature, seen
        weights = describe_weights(settings.weights, settings.backbone)
        self.resume_key = {**settings.resume_key(), "weights": weights, **origin}

    def build(self, classes: int, size: int) -> nn.Module:
        """Return a random backbone under a `PcamHead`."""
        backbone = Backbone(self.settings.backbone)
        return Classifier([backbone], PcamHead(backbone.channels[-1], classes))

    def new_network(self, classes: int, size: int) -> Network:
        """Return the module of `build`, with the paper's augmentation and equalising."""
        network = Network(self.build(classes, size), 1, size, AUGMENTATION)
        if self._feature == "cxr":  # MF is enhanced already.
            network.enhance = Equalise()
        return network

    def statistics(self, images: ImageLoader, rows: Indices) -> tuple[Tensor, Tensor]:
        """Return the paper's, whatever the images."""
        return torch.full((1, 3), GREY), torch.full((1, 3), DEVIATION)

    def training_spec(self, examples: Examples, fold: Fold, stage: str) -> TrainingSpec:
        """Drop the rate for the last sixth, and choose the epoch by the competition's findings if all are there."""
        s, names = self.settings, examples.classes
        judges = COMPETITION_FINDINGS if set(COMPETITION_FINDINGS) <= set(names) else names
        columns = list(map(names.index, judges))
        return replace(
            super().training_spec(examples, fold, f"pretrain {self._feature}"),
            learning_rate=lambda epoch: s.learning_rate * np.where(epoch < 5 * s.epochs / 6, 1, 0.1),
            validate=lambda logits, truth: validation_auc(logits[:, columns], truth[:, columns]),
            checkpoint=fold.folder / f"{self._feature}-checkpoint.safetensors",
            resume_key=self.resume_key,
        )

    def weights_file(self, fold: Fold) -> Path:
        """Return a name that the features' files can share a folder under."""
        return fold.folder / f"{self._feature}.safetensors"

    def save(self, network: Network, path: Path, metadata: dict[str, Any]) -> None:
        """Write the backbone under torchvision's names, and the head beside it."""
        model = cast(Classifier, network.model)
        backbone = cast(Backbone, model.backbones[0])
        tensors = {**backbone.torchvision_state(), **model.head.state_dict(prefix="pcam.")}
        write_tensors(path, tensors, metadata | {"seen": self._seen})
