"""One optimiser step. On a GPU, augmentation, both passes and the update are replayed as one CUDA graph."""

from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from cxrprep.train.graphs import record
from cxrprep.train.models.classifier import Classifier
from cxrprep.train.networks import distributed
from cxrprep.train.networks.hardware import autocast
from cxrprep.train.networks.network import Network
from cxrprep.train.networks.objective import Loss

COMPILE_PIXELS = 300_000 * 2 * 224**2
"""Training on this many pixels, over all branches, wins back the time that compiling takes."""


def _optimizer(name: str, parameters: Iterable[nn.Parameter], rate: Tensor) -> torch.optim.Optimizer:
    if name == "adam":
        return torch.optim.Adam(parameters, lr=rate, fused=True, capturable=rate.is_cuda)
    return torch.optim.SGD(parameters, lr=rate, momentum=0.9, fused=True)


class Stepper:
    """Trains one network in place. Folds reuse it through `restart`, and so share compiled code and graph."""

    def __init__(
        self, network: Network, loss: Loss, optimizer: str, device: torch.device, dtype: torch.dtype
    ) -> None:
        network.place(device, dtype)
        self.network = network
        self.device, self.dtype = device, dtype
        self._loss = loss
        self._rate = torch.zeros((), device=device)
        self._optimizer = _optimizer(optimizer, network.parameters(), self._rate)
        self._scaler = torch.amp.GradScaler(device.type, enabled=dtype == torch.float16)
        self._graphed = self._compiled = False
        self._replay: Callable[[], Tensor] | None = None
        self._slots: list[Tensor] = []
        shared = distributed.world_size() > 1
        self._forward = DistributedDataParallel(network) if shared else network
        # A step of zero length makes the optimiser's state, so that a checkpoint can be copied into it.
        for parameter in network.parameters():
            parameter.grad = torch.zeros_like(parameter)
        self._optimizer.step()
        self._optimizer.zero_grad()
        self._forget_momentum()

    def state(self) -> dict[str, Tensor]:
        """Return every tensor that a step changes, sharing their memory."""
        state = self.network.state_dict(prefix="network.")
        for name, parameter in self.network.named_parameters():
            state |= {f"{kind}.{name}": value for kind, value in self._optimizer.state[parameter].items()}
        return state

    def restart(self, start: Network) -> None:
        """Take the weights of ``start`` and forget all training."""
        self.network.load_state_dict(start.state_dict())
        self._forget_momentum()

    def choose_path(self, compile: str, images: int) -> None:
        """Follow the ``compile`` setting, given how many ``images`` are still to be trained on."""
        self._graphed = self.device.type == "cuda" and distributed.world_size() == 1 and compile != "never"
        repaid = self._graphed and images * len(self.network.mean) * self.network.size**2 >= COMPILE_PIXELS
        if not self._compiled and (compile == "always" or (compile == "auto" and repaid)):
            model = self.network.model
            for region in model.regions() if isinstance(model, Classifier) else [model]:
                region.compile(dynamic=False)
            self._compiled, self._replay = True, None

    def __call__(self, images: Sequence[Tensor], targets: Tensor, draws: Tensor, rate: Tensor) -> Tensor:
        """Take a step and return its loss, which the next step may overwrite. Does not wait for a GPU."""
        self._rate.copy_(rate)
        inputs = [*images, targets, draws]
        if not self._graphed:
            return self._step(inputs)
        if self._replay is None or self._slots[0].shape != inputs[0].shape:
            self._replay = self._capture(inputs)
        for slot, value in zip(self._slots, inputs, strict=True):
            slot.copy_(value)
        return self._replay()

    @torch.no_grad()
    def logits(self, batches: Iterable[Sequence[Tensor]]) -> Tensor:
        """Return the network's answers for unaugmented batches, on the CPU."""
        self.network.eval()
        try:
            # Compiling again for evaluation would cost more than it saves.
            with torch.compiler.set_stance("force_eager"), autocast(self.device, self.dtype):
                return torch.cat([self.network(images) for images in batches]).cpu()
        finally:
            self.network.train()

    def _forget_momentum(self) -> None:
        for state in self._optimizer.state.values():
            for value in state.values():
                value.zero_()

    def _step(self, inputs: Sequence[Tensor]) -> Tensor:
        *images, targets, draws = inputs
        self._optimizer.zero_grad()
        # All the regions of one class count against one limit. A failed compilation falls back to eager.
        with torch._dynamo.config.patch(recompile_limit=64, suppress_errors=True):
            with autocast(self.device, self.dtype):
                logits = self._forward(images, draws)
            loss = self._loss(logits, targets)
            self._scaler.scale(loss).backward()
        self._scaler.step(self._optimizer)
        self._scaler.update()
        return loss.detach()

    def _capture(self, inputs: Sequence[Tensor]) -> Callable[[], Tensor]:
        """Record a step. Its rehearsals are then undone."""
        self._replay = None  # Frees the last graph's memory first.
        self._slots = [value.clone() for value in inputs]
        before = {name: value.clone() for name, value in self.state().items()}
        with torch.backends.cudnn.flags(enabled=True, benchmark=self._compiled):
            (replay,) = record(lambda: self._step(self._slots))
        for name, value in self.state().items():
            value.copy_(before[name])
        return replay
