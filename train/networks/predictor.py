"""One fold's trained network: probabilities, Grad-CAM, and the module to export."""

from collections.abc import Callable, Mapping

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from cxrprep.train.fitting.hardware import (
    advising_on_memory,
    autocast,
    cudnn_settings,
    halving_on_full_memory,
    inference_batch,
)
from cxrprep.train.learner import Indices, Predictor, Rows
from cxrprep.train.networks.gradcam import grad_cam, has_maps, map_side
from cxrprep.train.networks.images import in_batches, stream
from cxrprep.train.networks.network import Network, probabilities


class Probabilities(nn.Module):
    """Maps cached uint8 rows, one argument a feature, to each class's probability."""

    def __init__(self, network: Network, loss: str) -> None:
        super().__init__()
        self.network = network
        self.loss = loss

    def forward(self, *cached: Tensor) -> Tensor:
        """Return each class's probability, (B, classes)."""
        return probabilities(self.network(cached), self.loss)


class NetworkPredictor(Predictor):
    """Predicts a batch at a time. ``module`` and Grad-CAM always compute in float32."""

    module: Probabilities

    def __init__(
        self,
        module: Probabilities,
        features: tuple[str, ...],
        classes: int,
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        self.module = module.eval()
        self.can_explain = has_maps(module.network.model)
        module.network.place(device, dtype)
        self.features, self.classes, self.device, self.dtype = features, classes, device, dtype
        self._batch = inference_batch(module.network.size, device)

    @torch.no_grad()
    def __call__(self, inputs: Mapping[str, Rows], rows: Indices) -> NDArray[np.float32]:
        """Return each class's probability, (rows, classes)."""
        with autocast(self.device, self.dtype):
            batches = self._each_batch(inputs, rows, lambda cached, _: self.module(*cached))
        return torch.cat(batches).cpu().numpy() if batches else np.empty((0, self.classes), np.float32)

    def _each_batch(
        self, inputs: Mapping[str, Rows], rows: Indices, work: Callable[[list[Tensor], Indices], Tensor]
    ) -> list[Tensor]:
        """Call ``work`` with each batch's cached images and its positions in ``rows``."""
        rows = np.asarray(rows)

        def in_turn(size: int) -> list[Tensor]:
            places = in_batches(np.arange(len(rows)), size)
            batches = stream([inputs[name] for name in self.features], (rows[p] for p in places), self.device)
            return [work(cached, place) for cached, place in zip(batches, places, strict=True)]

        with advising_on_memory(self.device, "Free some, or choose another --device."), cudnn_settings():
            results, self._batch = halving_on_full_memory(in_turn, self._batch, self.device)
        return results

    def explain(
        self, inputs: Mapping[str, Rows], rows: Indices, target: ArrayLike | None = None
    ) -> dict[str, NDArray[np.float32]]:
        """Return (rows, H, W) Grad-CAM at the cached size, for each feature's branch and for their ``sum``.

        ``target`` is the position of a class, or one for each row. It defaults to the predicted class.
        """
        network = self.module.network
        model = network.model
        if not self.can_explain:
            return super().explain(inputs, rows, target)
        names = [*_branch_names([self.features[feature] for feature in network.reads]), "sum"]
        shape = inputs[self.features[0]].shape[-2:]

        def heat(cached: list[Tensor], place: Indices) -> Tensor:
            chosen = None
            if target is not None:
                chosen = torch.tensor(np.broadcast_to(target, len(rows))[place], device=self.device).long()
            return grad_cam(model, network.prepare(cached), shape, chosen).cpu()

        maps = torch.cat([torch.empty(len(names), 0, *shape), *self._each_batch(inputs, rows, heat)], dim=1)
        return dict(zip(names, maps.numpy(), strict=True))

    def map_side(self, inputs: Mapping[str, Rows]) -> int:
        """Return the cells along the side of the coarsest branch's map, before `explain` enlarges it."""
        network = self.module.network
        first = [torch.tensor(inputs[name][np.arange(1)], device=self.device) for name in self.features]
        return map_side(network.model, network.prepare(first))


def _branch_names(inputs: list[str]) -> list[str]:
    """Name each branch after its feature, with the branch's number if another reads the same."""
    return [name if inputs.count(name) == 1 else f"{name}-{n}" for n, name in enumerate(inputs, start=1)]
