"""Switches on a trainer's layers of speed one by one, each once it has matched the layer below on real batches.

A whole network's 16-bit gradient is tens of per cent from float32's even when it is right, so a tolerance that
passed it would pass most faults. Precision is therefore judged by the loss, compiled code region by region
(`region_checks`), and a graph against the very kernels that it recorded.
"""

import contextlib
import functools
import math
from collections.abc import Iterator

import torch
from torch import Tensor

from cxrprep.train.fitting.compiler import compile_region, small_regions
from cxrprep.train.fitting.fast_paths import (
    COMPILED,
    GRAPH,
    SIXTEEN_BITS,
    STREAMS,
    MismatchError,
    distances,
    require_close,
)
from cxrprep.train.fitting.graphs import require_graphs
from cxrprep.train.fitting.hardware import autocast, cudnn_settings
from cxrprep.train.learner import OnStep, Step
from cxrprep.train.models.classifier import Classifier
from cxrprep.train.networks.region_checks import check_region, distinct_calls, without_dropout
from cxrprep.train.networks.trainer import Batch, Snapshot, Trainer

LOSS_TOLERANCE = 0.05
"""The share by which 16 bits may move the loss of a batch of 32. A random ResNet-50's moves by up to 2%.
Smaller batches average less, and get more."""
REPEAT_TOLERANCE = 1e-3
"""The share by which two plain steps from one seed may differ in their loss."""
REPLAYS = 3
"""A race between streams may show in some replays only."""
TRIAL_RATE = 1e-3
TRIAL_SCALE = 128.0
"""float16's first steps overflow on purpose and change nothing, so a trial scales its loss by less."""


def check_step(trainer: Trainer, first: Batch, second: Batch, progress: OnStep) -> None:
    """Switch on each wanted layer that passes, and leave the trainer's state as it was.

    Precision and compiled code are checked once for a trainer, and the graph each time.
    """
    paths = trainer.paths
    paths.pause(GRAPH)
    untried = [layer for layer in trainer.wanted if layer not in paths and layer not in paths.given_up]
    if not set(untried) - {STREAMS}:
        return
    start = trainer.snapshot()
    for precision in set(untried) & set(SIXTEEN_BITS):
        exact = _steady_loss(trainer, first)
        if math.isfinite(exact):  # Otherwise training is about to say that it has diverged.
            paths.attempt(precision, functools.partial(_try_precision, trainer, first, exact))
        trainer.reset_scaler()
        start = start._replace(scaler=trainer.scaler.state_dict())
    if COMPILED in untried:
        trainer.restore(start)
        paths.attempt(COMPILED, lambda: _try_compiling(trainer, first, progress))
    if GRAPH in untried:
        _check_graph(trainer, start, first, second)
    trainer.restore(start)


def _loss(trainer: Trainer, batch: Batch) -> Tensor:
    """Return a batch's loss in this process alone, with the same dropout every time."""
    torch.manual_seed(0)
    with autocast(trainer.device, trainer.dtype):
        logits = trainer.network(batch.images, batch.draws)
    return trainer.loss(logits, batch.targets)


@torch.no_grad()
def _steady_loss(trainer: Trainer, batch: Batch) -> float:
    """Return the loss without dropout, which a GPU draws differently for each type."""
    exact = trainer.dtype == torch.float32
    with cudnn_settings() if exact else trainer.computing(), without_dropout(trainer.network):
        return float(_loss(trainer, batch))


def _both_passes(trainer: Trainer, batch: Batch) -> float:
    """Return the loss, after checking that its gradient can be computed and is finite."""
    parameters = [parameter for parameter in trainer.network.parameters() if parameter.requires_grad]
    with trainer.computing():
        loss = _loss(trainer, batch)
        gradients = torch.autograd.grad(loss, parameters, allow_unused=True)
    largest = torch.stack([gradient.abs().amax() for gradient in gradients if gradient is not None])
    if trainer.dtype != torch.float16 and not largest.isfinite().all():  # Its scaler deals with overflow.
        raise MismatchError("its gradient is not finite")
    return float(loss.detach())


def _require_same_loss(found: float, expected: float, batch: Batch, reference: str) -> None:
    tolerance = LOSS_TOLERANCE * max(1, 32 / len(batch.targets)) * max(abs(expected), 1)
    if not abs(found - expected) <= tolerance:
        raise MismatchError(f"a batch's loss is {found:.4g}, but {expected:.4g} {reference}")


def _try_precision(trainer: Trainer, batch: Batch, exact: float) -> None:
    _require_same_loss(_steady_loss(trainer, batch), exact, batch, "in float32")
    _both_passes(trainer, batch)


def _try_compiling(trainer: Trainer, batch: Batch, progress: OnStep) -> None:
    model = trainer.network.model
    regions = list(model.regions() if isinstance(model, Classifier) else small_regions(model))
    with trainer.computing(compiled=False), distinct_calls(model, regions) as calls:
        expected = float(_loss(trainer, batch).detach())
    for region in regions:
        compile_region(region)
    for number, call in enumerate(calls.values(), start=1):
        progress(Step(stage=f"compiling can take minutes; of {len(calls)} regions, at", done=number, total=0))
        check_region(call, trainer)
    calls.clear()
    _require_same_loss(_both_passes(trainer, batch), expected, batch, "uncompiled")


def _check_graph(trainer: Trainer, start: Snapshot, first: Batch, second: Batch) -> None:
    """Leave the trainer with the fastest graph that takes the plain step, or with none.

    It is captured on one batch at a rate of 0 and replayed on another at a real rate, so that a value frozen into it
    shows. The plain steps come first, as they and a graph may not fit in memory together.
    """
    paths, rate = trainer.paths, torch.full_like(second.rate, TRIAL_RATE)
    low = start._replace(scaler=start.scaler and {**start.scaler, "scale": TRIAL_SCALE})
    weights = [f"network.{name}" for name, _ in trainer.network.named_parameters()]

    def outcome() -> dict[str, Tensor]:
        trainer.restore(low)
        torch.manual_seed(0)
        loss = trainer(*second._replace(rate=rate))
        return {"the loss": loss, **trainer.state()}

    def apart(found: dict[str, Tensor], reference: dict[str, Tensor]) -> dict[str, float]:
        # Adam moves a weight as far for a gradient of mere rounding as for any, so weights are judged together.
        each = distances(found, reference)
        update = math.hypot(*(each.pop(name) for name in weights))
        return {"the update": update} | {_described(name): distance for name, distance in each.items()}

    expected = {name: value.to("cpu", copy=True) for name, value in outcome().items()}
    again = outcome()
    noise, sizes = apart(again, expected), apart(again, {"the loss": torch.zeros(()), **start.tensors})
    del again

    def trial() -> None:
        require_graphs()
        if noise["the loss"] > REPEAT_TOLERANCE * sizes["the loss"]:
            raise MismatchError(
                "two steps from one seed differ, so the network makes choices outside PyTorch"
            )
        with _releasing_on_failure(trainer):
            trainer.capture(first._replace(rate=torch.zeros_like(rate)))
            for _ in range(REPLAYS):
                require_close(apart(outcome(), expected), noise, sizes, "a plain step")

    if paths.attempt(GRAPH, trial) and STREAMS in trainer.wanted and STREAMS not in paths.given_up:
        on_two_streams = paths.attempt(STREAMS, trial)
        if not on_two_streams:
            paths.attempt(GRAPH, trial)
    if GRAPH not in paths:
        trainer.release_graph()


def _described(name: str) -> str:
    """Return ``KIND of WHAT`` for a name in `Trainer.state`."""
    kind, _, what = name.partition(".")
    return f"the {'change' if kind == 'network' else kind} of {what}" if what else name


@contextlib.contextmanager
def _releasing_on_failure(trainer: Trainer) -> Iterator[None]:
    try:
        yield
    except Exception:
        trainer.release_graph()
        trainer.reset_scaler()  # It may have been stopped halfway through a step.
        raise
