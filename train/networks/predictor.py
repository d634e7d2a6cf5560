"""One fold's trained network: probabilities, Grad-CAM, and the module to export."""

from collections.abc import Callable, Mapping

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from cxrprep.train.learner import Indices, Rows
from cxrprep.train.models.classifier import Classifier
from cxrprep.train.networks.gradcam import grad_cam
from cxrprep.train.networks.hardware import autocast, explaining_memory, inference_batch, reusing_memory
from cxrprep.train.networks.images import in_batches, stream
from cxrprep.train.networks.network import Network, probabilities


class Probabilities(nn.Module):
    """Maps cached uint8 rows, one argument a feature, to each class's probability."""

    def __init__(self, network: Network, loss: str) -> None:
        super().__init__()
        self.network = network
        self.loss = loss

    def forward(self, *cached: Tensor) -> Tensor:
        return probabilities(self.network(cached), self.loss)


class NetworkPredictor:
    """Predicts a batch at a time. ``module`` and Grad-CAM always compute in float32."""

    def __init__(
        self,
        module: Probabilities,
        features: tuple[str, ...],
        classes: int,
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        self.module = module.eval()
        module.network.place(device, dtype)
        self.features, self.classes, self.device, self.dtype = features, classes, device, dtype

    @torch.no_grad()
    def __call__(self, inputs: Mapping[str, Rows], rows: Indices) -> NDArray[np.float32]:
        with autocast(self.device, self.dtype):
            answers = self._each_batch(inputs, rows, lambda cached, _: self.module(*cached))
        return torch.cat(answers).cpu().numpy() if answers else np.empty((0, self.classes), np.float32)

    def _each_batch(
        self, inputs: Mapping[str, Rows], rows: Indices, work: Callable[[list[Tensor], Indices], Tensor]
    ) -> list[Tensor]:
        """Call ``work`` with each batch's cached images and its positions in ``rows``."""
        rows = np.asarray(rows)
        places = in_batches(np.arange(len(rows)), inference_batch(self.module.network.size, self.device))
        batches = stream([inputs[name] for name in self.features], (rows[p] for p in places), self.device)
        with (
            explaining_memory(self.device, "Free some, or choose another --device."),
            reusing_memory(self.device),
        ):
            return [work(cached, place) for cached, place in zip(batches, places, strict=True)]


class ExplainingPredictor(NetworkPredictor):
    """For a `Classifier`, whose last convolutional maps are known."""

    def explain(
        self, inputs: Mapping[str, Rows], rows: Indices, target: ArrayLike | None = None
    ) -> dict[str, NDArray[np.float32]]:
        """Return (rows, H, W) Grad-CAM at the cached size, for each feature's branch and for their ``sum``.

        ``target`` is the position of a class, or one for each row. It defaults to the predicted class.
        """
        network = self.module.network
        model = network.model
        assert isinstance(model, Classifier)
        names = [*self.features, "sum"]
        shape = inputs[names[0]].shape[-2:]

        def heat(cached: list[Tensor], place: Indices) -> Tensor:
            chosen = None
            if target is not None:
                chosen = torch.tensor(np.broadcast_to(target, len(rows))[place], device=self.device).long()
            return grad_cam(model, network.prepare(cached), shape, chosen).cpu()

        maps = torch.cat([torch.empty(len(names), 0, *shape), *self._each_batch(inputs, rows, heat)], dim=1)
        return dict(zip(names, maps.numpy(), strict=True))
