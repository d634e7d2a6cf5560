"""Epochs of shuffled batches, with validation and checkpoints.

An epoch's order, augmentation and dropout follow from the seed and the epoch's number alone. A checkpoint
therefore holds no random state, and on a CPU a resumed run repeats an unbroken one bit for bit.
"""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import starmap
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cxrprep.manifests.errors import DivergedError, InputError
from cxrprep.manifests.wording import counted
from cxrprep.train.fitting import distributed
from cxrprep.train.fitting.checkpoint import read_tensors, require_same, write_tensors
from cxrprep.train.fitting.fast_paths import GRAPH, MismatchError, explain
from cxrprep.train.learner import History, Indices, OnStep, Step
from cxrprep.train.networks.images import ImageLoader
from cxrprep.train.networks.settings import TrainingSettings
from cxrprep.train.networks.step_checks import check_step
from cxrprep.train.networks.trainer import Batch, Snapshot, Trainer

CHECKPOINT_SECONDS = 10.0
"""The shortest time between checkpoints."""
CHECKPOINT_SPACING = 33
"""Checkpoints are also this many times as far apart as one takes to write, so they cost at most 3%."""
GPU_STEPS_PER_REPORT = 50
"""Reading the loss makes the GPU wait for Python, so it is done seldom."""
_HELD = "images held on the GPU"


@dataclass(frozen=True, kw_only=True)
class TrainingSpec:
    """Everything about one training but the network and the images."""

    stage: str
    targets: Tensor
    """0 or 1, or -1 for a masked finding, (images, classes), for all the images."""
    train: Indices
    validation: Indices
    settings: TrainingSettings
    seed: int
    learning_rate: Callable[[NDArray[np.float64]], NDArray[np.float64]]
    """The learning rate at each fractional epoch."""
    validate: Callable[[Tensor, Tensor], dict[str, float]]
    """Scores validation logits against targets. The epoch with the highest ``validation_auc`` is kept."""
    checkpoint: Path
    resume_key: Mapping[str, Any]
    """Plain values that a checkpoint must share to be resumed."""
    sample: Callable[[int], Indices] | None = None
    """The images of each epoch, where they are not all of ``train`` once."""


def epoch_batches(rng: np.random.Generator, rows: Indices, batch_size: int) -> Indices:
    """Return shuffled ``rows`` as (steps, batch). The last batch is filled from the first, to keep one shape."""
    processes = distributed.world_size()
    size = min(batch_size, len(rows)) // processes * processes
    if size < 2 * processes:
        raise InputError(
            f"Batch normalisation needs 2 images a step in each process, so {2 * processes} in all, but "
            f"batch_size is {batch_size} and the training part has {counted(len(rows), 'image')}."
        )
    return np.resize(rng.permutation(rows), (math.ceil(len(rows) / size), size))


def _diverged(epoch: int) -> DivergedError:
    return DivergedError(
        f"The loss stopped being a finite number in epoch {epoch + 1}. Train again with a lower learning_rate "
        "or with precision=float32, and check any starting weights of your own."
    )


def _epoch_steps(
    trainer: Trainer, images: ImageLoader, spec: TrainingSpec, epoch: int, limit: int | None = None
) -> tuple[Iterator[Batch], NDArray[np.float64], int]:
    """Return this process's part of an epoch's batches, their rates, and the epoch's size. Seeds dropout."""
    rng = np.random.default_rng([spec.seed, epoch])
    rows = spec.sample(epoch) if spec.sample else spec.train
    batches = epoch_batches(rng, rows, spec.settings.batch_size)
    steps = len(batches)
    draws = trainer.network.augmentation.draw(rng, batches.size).reshape(*batches.shape, -1)
    torch.manual_seed(int(rng.integers(2**62)) + distributed.rank())
    this_process = np.s_[:limit, distributed.rank() :: distributed.world_size()]
    rates = spec.learning_rate(epoch + np.arange(steps) / steps)[:limit]
    per_step = [
        torch.as_tensor(values, dtype=torch.float32).to(trainer.device)
        for values in (spec.targets[torch.from_numpy(batches[this_process])], draws[this_process], rates)
    ]
    return (
        starmap(Batch, zip(images.batches(batches[this_process]), *per_step, strict=True)),
        rates,
        len(rows),
    )


def _train_epoch(
    trainer: Trainer, images: ImageLoader, spec: TrainingSpec, epoch: int, progress: OnStep
) -> tuple[dict[str, float], Step]:
    """Return the epoch's point of the history, and its last step."""
    began = time.perf_counter()
    batches, rates, size = _epoch_steps(trainer, images, spec, epoch)
    steps = len(rates)
    total = torch.zeros((), device=trainer.device)
    every = GPU_STEPS_PER_REPORT if trainer.device.type == "cuda" else 1
    for done, batch in enumerate(batches, start=1):
        total += trainer(*batch)
        if done % every == 0 or done == steps:
            trainer.require_every_step()
            loss = distributed.average(total) / done
            if not math.isfinite(loss):
                raise _diverged(epoch)
            speed = done / steps * size / (time.perf_counter() - began)
            step, last = epoch * steps + done, spec.settings.epochs * steps
            told = Step(stage=spec.stage, done=step, total=last, loss=loss, images_per_second=speed)
            progress(told)
    return {"loss": loss, "learning_rate": float(rates[-1]), "images_per_second": speed}, told


def _resume(trainer: Trainer, spec: TrainingSpec) -> tuple[History, dict[str, Tensor]]:
    """Return the history and the best weights so far, and put the rest of a checkpoint into ``trainer``."""
    if not spec.checkpoint.exists():
        return [], {}
    tensors, metadata = read_tensors(spec.checkpoint)
    require_same(spec.checkpoint, metadata, spec.resume_key)
    trainer.restore(Snapshot(tensors, metadata.get("scaler", {})))
    best = {name.removeprefix("best."): t.clone() for name, t in tensors.items() if name.startswith("best.")}
    return metadata["history"], best


def kept_epoch(history: History) -> int:
    """Return the position of the highest validation AUC, the earliest on ties, or the last if there is none."""
    scores = [float(point.get("validation_auc", -1)) for point in history]
    return int(np.argmax(scores)) if max(scores) >= 0 else len(history) - 1


def train(trainer: Trainer, images: ImageLoader, spec: TrainingSpec, progress: OnStep) -> History:
    """Go on from any checkpoint to the last epoch, and leave the kept weights in process 0's network.

    The fast paths are checked first, on the starting weights, so that a resumed training chooses as an unbroken one.
    """
    trainer.paths.checkpoint = spec.checkpoint
    try:
        first, second = (next(_epoch_steps(trainer, images, spec, epoch, limit=1)[0]) for epoch in (0, 1))
        check_step(trainer, first, second, progress)
        if _HELD not in trainer.paths.given_up:
            images.hold()
        if trainer.device.type != "cuda" or distributed.world_size() > 1:
            return _train_epochs(trainer, images, spec, progress)
        start = trainer.snapshot()
        while True:
            try:
                return _train_epochs(trainer, images, spec, progress)
            except (MismatchError, torch.OutOfMemoryError) as error:
                if not _step_down(trainer, images, error):
                    raise
            trainer.restore(start)  # Any checkpoint then takes its place.
    finally:
        trainer.release_graph()  # Scoring and the next model need its memory.


def _step_down(trainer: Trainer, images: ImageLoader, error: Exception) -> bool:
    """Give up what may have caused an error in the midst of training, and tell whether there was any."""
    if isinstance(error, torch.OutOfMemoryError) and images.held:
        images.held = []
        trainer.paths.give_up(_HELD, explain(error))
    elif GRAPH in trainer.paths:
        trainer.paths.give_up(GRAPH, explain(error))
    else:
        return False
    if GRAPH not in trainer.paths:
        trainer.release_graph()
        trainer.reset_scaler()
    return True


def _train_epochs(trainer: Trainer, images: ImageLoader, spec: TrainingSpec, progress: OnStep) -> History:
    network, epochs = trainer.network, spec.settings.epochs
    history, best = _resume(trainer, spec)
    due = time.monotonic() + CHECKPOINT_SECONDS
    for epoch in range(len(history), epochs):
        history.append({"stage": spec.stage, "step": epoch + 1})
        point, last_step = _train_epoch(trainer, images, spec, epoch, progress)
        history[-1] |= point | trainer.paths.record(*([] if images.held else ["streamed images"]))
        if distributed.rank() > 0:
            continue
        if len(spec.validation):
            logits = trainer.logits(images, spec.validation)
            if not logits.isfinite().all():
                raise _diverged(epoch)
            measures = spec.validate(logits, spec.targets[torch.from_numpy(spec.validation)])
            history[-1] |= measures
            progress(replace(last_step, measures=measures))
            if kept_epoch(history) == epoch:
                best = {name: value.clone() for name, value in network.state_dict().items()}
        if (now := time.monotonic()) >= due and epoch + 1 < epochs:
            tensors = trainer.state() | {f"best.{name}": value for name, value in best.items()}
            metadata = {
                "history": history,
                "identity": spec.resume_key,
                "scaler": trainer.scaler.state_dict(),
            }
            write_tensors(spec.checkpoint, tensors, metadata)
            due = time.monotonic() + max(CHECKPOINT_SECONDS, CHECKPOINT_SPACING * (time.monotonic() - now))
    if best:
        network.load_state_dict(best)
    elif not trainer.logits(images, spec.train[:2]).isfinite().all():
        raise _diverged(epochs - 1)  # No loss has been computed since the last step.
    return history
