"""A frozen backbone: its features are computed once, and each fold trains only a linear layer on them."""

import copy
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from cxrprep.cache import FeatureArray
from cxrprep.train.fitting.hardware import cudnn_settings, inference_batch
from cxrprep.train.learner import Indices, OnStep, Rows, Step
from cxrprep.train.models.classifier import Classifier
from cxrprep.train.models.heads import LateHead
from cxrprep.train.networks.augment import Augmentation
from cxrprep.train.networks.images import in_batches, stream
from cxrprep.train.networks.network import Network, probabilities
from cxrprep.train.networks.predictor import NetworkPredictor

Pooled = list[NDArray[np.float32]]
"""Each branch's (images, width) features."""


class FrozenFeatures:
    """A started network, and the features that its backbones have given for each set of images."""

    def __init__(self, network: Network, features: Sequence[str], device: torch.device) -> None:
        assert isinstance(network.model, Classifier)
        self.network, self.model = network.eval(), network.model
        self._features, self._device = features, device
        self._known: dict[tuple[int, ...], tuple[list[Rows], Pooled]] = {}
        network.place(device, torch.float32)

    @torch.no_grad()
    @cudnn_settings()
    def of(self, inputs: Mapping[str, Rows], progress: OnStep = lambda step: None) -> Pooled:
        """Return the features of all these images, which must not change. They are computed at the first call."""
        arrays = [inputs[name] for name in self._features]
        if (key := tuple(map(id, arrays))) not in self._known:
            count, parts = len(arrays[0]), []
            batches = in_batches(np.arange(count), inference_batch(self.network.size, self._device))
            for rows, cached in zip(batches, stream(arrays, batches, self._device), strict=True):
                maps = self.model.last_maps(*self.network.prepare(cached))
                parts.append([x.cpu().numpy().copy() for x in self.model.pooled(maps)])
                progress(Step(stage="frozen features", done=int(rows[-1]) + 1, total=count))
            # The arrays are kept, so that no others can take their ids.
            self._known[key] = arrays, [np.concatenate(branch) for branch in zip(*parts, strict=True)]
        return self._known[key][1]


class Probe(Network):
    """A new `LateHead` on pooled features, which it standardises by the rows that it is to be trained on."""

    def __init__(self, pooled: Pooled, train: Indices, classes: int, size: int) -> None:
        head = LateHead(pooled[0].shape[1], classes, len(pooled))
        super().__init__(head, len(pooled), size, Augmentation())
        self.head = head
        deviation, self.mean = torch.std_mean(torch.from_numpy(np.stack([x[train] for x in pooled])), dim=1)
        # A unit that hardly ever fires in training must not be magnified when it does.
        self.deviation = deviation.maximum(0.1 * deviation.mean(dim=1, keepdim=True)).clamp(min=1e-12)

    def prepare(self, cached: Sequence[Tensor], draws: Tensor | None = None) -> list[Tensor]:
        """Return each branch's standardised features."""
        return [(x - m) / d for x, m, d in zip(cached, self.mean, self.deviation, strict=True)]

    def forward(self, cached: Sequence[Tensor], draws: Tensor | None = None) -> Tensor:
        """Return the logits."""
        return self.head(self.prepare(cached)).float()

    @torch.no_grad()
    def plain_head(self) -> LateHead:
        """Return the head that gives the same logits from the features as they are."""
        head = copy.deepcopy(self.head)
        for layer, mean, deviation in zip(head.classifiers, self.mean, self.deviation, strict=True):
            assert isinstance(layer, nn.Linear)
            layer.weight.div_(deviation)
            layer.bias.sub_(layer.weight @ mean)
        return head


class FrozenPredictor(NetworkPredictor):
    """Scores cached images from the features that all the folds of a run share."""

    shared: FrozenFeatures

    @torch.no_grad()
    def __call__(self, inputs: Mapping[str, Rows], rows: Indices) -> NDArray[np.float32]:
        """Return each class's probability, (rows, classes)."""
        if not all(isinstance(inputs[name], FeatureArray) for name in self.features) or not len(rows):
            return super().__call__(inputs, rows)
        pooled = [torch.from_numpy(x[rows]).to(self.device) for x in self.shared.of(inputs)]
        head = self.module.network.model.get_submodule("head")
        return probabilities(head(pooled), self.module.loss).cpu().numpy()
