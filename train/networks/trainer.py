"""One optimiser step. On a GPU, augmentation, both passes and the update can be replayed as one CUDA graph.

The step is plain float32 PyTorch until `step_checks` has switched on its fast paths.
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from cxrprep.train.fitting import distributed
from cxrprep.train.fitting.compiler import compiling
from cxrprep.train.fitting.fast_paths import COMPILED, GRAPH, SIXTEEN_BITS, STREAMS, FastPaths, MismatchError
from cxrprep.train.fitting.graphs import capture_graphs
from cxrprep.train.fitting.hardware import (
    autocast,
    cudnn_settings,
    halving_on_full_memory,
    inference_batch,
    release_memory,
)
from cxrprep.train.learner import Indices
from cxrprep.train.models.classifier import Classifier
from cxrprep.train.models.streams import second_stream
from cxrprep.train.networks.images import ImageLoader, in_batches
from cxrprep.train.networks.losses import Loss
from cxrprep.train.networks.network import Network

COMPILE_PIXELS = 300_000 * 2 * 224**2
"""Training on this many pixels, over all branches, is expected to win back the time that compiling takes."""


class Batch(NamedTuple):
    """What one step is given, all on the device."""

    images: Sequence[Tensor]
    targets: Tensor
    draws: Tensor
    rate: Tensor


class Snapshot(NamedTuple):
    """All that steps change: the tensors of `Trainer.state`, and the state of float16's loss scaling."""

    tensors: Mapping[str, Tensor]
    scaler: Mapping[str, Any]


def _optimizer(
    name: str, parameters: Iterable[nn.Parameter], rate: Tensor, decay: float
) -> torch.optim.Optimizer:
    if name == "sgd":
        return torch.optim.SGD(parameters, lr=rate, momentum=0.9, weight_decay=decay, fused=True)
    adam = torch.optim.AdamW if name == "adamw" else torch.optim.Adam
    return adam(parameters, lr=rate, weight_decay=decay, fused=True, capturable=rate.is_cuda)


class Trainer:
    """Trains one network in place. Folds reuse it through `restart`, and so share its compiled code.

    ``wanted`` lists the layers of speed to try, from the lowest, and ``paths`` knows what became of them.
    """

    def __init__(
        self,
        network: Network,
        loss: Loss,
        optimizer: str,
        device: torch.device,
        dtype: torch.dtype,
        weight_decay: float = 0.0,
    ) -> None:
        network.place(device, dtype)
        self.network, self.loss, self.device = network, loss, device
        self.paths = FastPaths(device)
        self._precision = [name for name in SIXTEEN_BITS if getattr(torch, name) == dtype]
        self.wanted = list(self._precision)
        self._rate = torch.zeros((), device=device)
        self._optimizer = _optimizer(optimizer, network.parameters(), self._rate, weight_decay)
        self._replay: Callable[[], Tensor] | None = None
        self._graph_inputs: list[Tensor] = []
        self._replays_owed = torch.zeros((), device=device)
        self._inference_batch = inference_batch(network.size, device)
        shared = distributed.world_size() > 1
        self._forward = DistributedDataParallel(network) if shared else network
        # A step of zero length makes the optimiser's state, so that a checkpoint can be copied into it.
        for parameter in network.parameters():
            parameter.grad = torch.zeros_like(parameter)
        self._optimizer.step()
        self._optimizer.zero_grad()
        self._reset_optimizer()

    @property
    def dtype(self) -> torch.dtype:
        """The type that steps compute in."""
        return next((getattr(torch, name) for name in self._precision if name in self.paths), torch.float32)

    def state(self) -> dict[str, Tensor]:
        """Return every tensor that a step changes, sharing their memory."""
        state = self.network.state_dict(prefix="network.")
        for name, parameter in self.network.named_parameters():
            state |= {f"{kind}.{name}": value for kind, value in self._optimizer.state[parameter].items()}
        return state

    def snapshot(self) -> Snapshot:
        """Copy the state to main memory, where it takes nothing from a GPU."""
        tensors = {name: value.to("cpu", copy=True) for name, value in self.state().items()}
        return Snapshot(tensors, self.scaler.state_dict())

    def restore(self, snapshot: Snapshot) -> None:
        """Go back to a snapshot or a checkpoint. Every tensor keeps its memory, which a graph reads."""
        for name, value in self.state().items():
            value.copy_(snapshot.tensors[name])
        if snapshot.scaler:
            self.scaler.load_state_dict(dict(snapshot.scaler))
        self._replays_owed.zero_()

    def restart(self, start: Network) -> None:
        """Take the weights of ``start`` and forget all training."""
        self.network.load_state_dict(start.state_dict())
        self._reset_optimizer()

    def configure(self, compile: str, images: int) -> None:
        """Follow the ``compile`` setting, given how many ``images`` are still to be trained on."""
        model = self.network.model
        graphed = self.device.type == "cuda" and distributed.world_size() == 1 and compile != "never"
        worthwhile = graphed and images * len(self.network.reads) * self.network.size**2 >= COMPILE_PIXELS
        layers = {
            COMPILED: compile == "always" or (compile == "auto" and worthwhile) or COMPILED in self.wanted,
            GRAPH: graphed,
            STREAMS: graphed and isinstance(model, Classifier) and len(model.backbones) == 2,
        }
        self.wanted = self._precision + [layer for layer, wanted in layers.items() if wanted]

    def __call__(self, images: Sequence[Tensor], targets: Tensor, draws: Tensor, rate: Tensor) -> Tensor:
        """Take a step and return its loss, which the next step may overwrite. Does not wait for a GPU."""
        self._rate.copy_(rate)
        inputs = [*images, targets, draws]
        if self._replay is None:
            return self._step(inputs)
        for fixed, value in zip(self._graph_inputs, inputs, strict=True):
            fixed.copy_(value)
        self._replays_owed += 1
        return self._replay()

    @contextlib.contextmanager
    def computing(self, *, compiled: bool = True) -> Iterator[None]:
        """Set up the kernels of a step, for both passes. They are compiled ones if ``compiled`` and in use."""
        stance = compiling(compiled and COMPILED in self.paths) if COMPILED in self.wanted else None
        with cudnn_settings(benchmark=GRAPH in self.wanted), stance or contextlib.nullcontext():
            yield

    def logits(self, images: ImageLoader, rows: Indices) -> Tensor:
        """Return the network's logits for some unaugmented images, on the CPU."""

        @torch.no_grad()
        def in_turn(size: int) -> Tensor:
            return torch.cat([self.network(batch) for batch in images.batches(in_batches(rows, size))]).cpu()

        self.network.eval()
        try:
            # Compiling again for evaluation would cost more than it saves.
            with compiling(False), cudnn_settings(), autocast(self.device, self.dtype):
                logits, self._inference_batch = halving_on_full_memory(
                    in_turn, self._inference_batch, self.device
                )
        finally:
            self.network.train()
        return logits

    def capture(self, batch: Batch) -> None:
        """Record a step on batches of this shape, and replay it from now on. Its warm-up calls do train."""
        self.release_graph()
        self._rate.copy_(batch.rate)
        inputs = [value.clone() for value in (*batch.images, batch.targets, batch.draws)]

        def counted_step() -> Tensor:
            loss = self._step(inputs)
            self._replays_owed.sub_(1)
            return loss

        with second_stream(STREAMS in self.paths):
            (self._replay,) = capture_graphs(self.device, counted_step, tidy=self.release_graph)
        self._graph_inputs = inputs

    def release_graph(self) -> None:
        """Take plain steps from now on, and free all that earlier steps left on the device.

        What is left of a step would also tie every gradient to the stream that it ran on.
        """
        self._replay, self._graph_inputs = None, []
        self._optimizer.zero_grad()
        release_memory(self.device)

    def require_every_step(self) -> None:
        """Raise `MismatchError` unless every replay has reached the end of its step. Waits for the GPU."""
        if self._replay is not None and (missed := int(self._replays_owed)):
            raise MismatchError(f"{missed} of its replays did nothing")

    def reset_scaler(self) -> None:
        """Start float16's loss scaling afresh, or turn it off for any other type. No graph may be in use."""
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.dtype == torch.float16)

    def _reset_optimizer(self) -> None:
        self.reset_scaler()
        for state in self._optimizer.state.values():
            for value in state.values():
                value.zero_()

    def _step(self, inputs: Sequence[Tensor]) -> Tensor:
        *images, targets, draws = inputs
        self._optimizer.zero_grad()
        with self.computing():
            with autocast(self.device, self.dtype):
                logits = self._forward(images, draws)
            loss = self.loss(logits, targets)
            self.scaler.scale(loss).backward()
        self.scaler.step(self._optimizer)
        self.scaler.update()
        return loss.detach()
