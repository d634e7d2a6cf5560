"""Epochs of shuffled batches, with validation and checkpoints.

An epoch's order, augmentation and dropout follow from the seed and the epoch's number alone. A checkpoint
therefore holds no random state, and on a CPU a resumed run repeats an unbroken one bit for bit.
"""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cxrprep.manifests.errors import CxrError, InputError
from cxrprep.train.learner import History, Indices, Step
from cxrprep.train.networks import distributed
from cxrprep.train.networks.checkpoint import read_tensors, require_same, write_tensors
from cxrprep.train.networks.hardware import inference_batch, reusing_memory
from cxrprep.train.networks.images import Images, in_batches
from cxrprep.train.networks.step import Stepper

CHECKPOINT_SECONDS = 10.0
CHECKPOINT_SPACING = 33
"""Checkpoints are at least that many seconds apart, and at least this many times the time to write one."""
GPU_STEPS_A_REPORT = 50
"""Reading the loss makes the GPU wait for Python, so it is done seldom."""


@dataclass(frozen=True, kw_only=True)
class Course:
    """Everything about one training but the network and the images."""

    stage: str
    targets: Tensor
    """0 or 1, (images, classes), for all the images."""
    train: Indices
    validation: Indices
    epochs: int
    batch_size: int
    seed: int
    rate: Callable[[NDArray[np.float64]], NDArray[np.float64]]
    """The learning rate at each fractional epoch."""
    judge: Callable[[Tensor, Tensor], dict[str, float]]
    """Scores validation logits against targets. The epoch with the highest ``validation_auc`` is kept."""
    checkpoint: Path
    identity: Mapping[str, Any]
    """Plain values that a checkpoint must share to be resumed."""


def epoch_batches(rng: np.random.Generator, rows: Indices, batch_size: int) -> Indices:
    """Return shuffled ``rows`` as (steps, batch). The last batch is filled from the first, to keep one shape."""
    processes = distributed.world_size()
    size = min(batch_size, len(rows)) // processes * processes
    if size < 2 * processes:
        raise InputError(
            f"Batch normalisation needs 2 images a step in each of {processes} process(es), but batch_size is "
            f"{batch_size} and there are {len(rows)} training images."
        )
    return np.resize(rng.permutation(rows), (math.ceil(len(rows) / size), size))


def _diverged(epoch: int) -> CxrError:
    return CxrError(
        f"The loss stopped being a finite number in epoch {epoch + 1}. Train again with a lower learning_rate "
        "or with precision=float32, and check any starting weights of your own."
    )


def _train_epoch(
    stepper: Stepper, images: Images, course: Course, epoch: int, progress: Callable[[Step], None]
) -> dict[str, float]:
    began = time.perf_counter()
    rng = np.random.default_rng([course.seed, epoch])
    batches = epoch_batches(rng, course.train, course.batch_size)
    steps = len(batches)
    draws = stepper.network.augmentation.draw(rng, batches.size).reshape(*batches.shape, -1)
    torch.manual_seed(int(rng.integers(2**62)) + distributed.rank())
    mine = np.s_[:, distributed.rank() :: distributed.world_size()]
    rates = course.rate(epoch + np.arange(steps) / steps)
    plan = [
        torch.as_tensor(part, dtype=torch.float32).to(stepper.device)
        for part in (course.targets[torch.from_numpy(batches[mine])], draws[mine], rates)
    ]
    total = torch.zeros((), device=stepper.device)
    every = GPU_STEPS_A_REPORT if stepper.device.type == "cuda" else 1
    for done, batch in enumerate(images.batches(batches[mine]), start=1):
        total += stepper(batch, *(part[done - 1] for part in plan))
        if done % every == 0 or done == steps:
            loss = distributed.average(total) / done
            if not math.isfinite(loss):
                raise _diverged(epoch)
            speed = done / steps * len(course.train) / (time.perf_counter() - began)
            progress(
                Step(
                    stage=course.stage,
                    done=epoch * steps + done,
                    total=course.epochs * steps,
                    loss=loss,
                    images_per_second=speed,
                )
            )
    return {"loss": loss, "learning_rate": float(rates[-1]), "images_per_second": speed}


def _resume(stepper: Stepper, course: Course) -> tuple[History, dict[str, Tensor]]:
    """Return the history and the best weights so far, and put the rest of a checkpoint into ``stepper``."""
    if not course.checkpoint.exists():
        return [], {}
    tensors, facts = read_tensors(course.checkpoint)
    require_same(course.checkpoint, facts, course.identity)
    for name, value in stepper.state().items():
        value.copy_(tensors[name])
    best = {name.removeprefix("best."): t.clone() for name, t in tensors.items() if name.startswith("best.")}
    return facts["history"], best


def kept_epoch(history: History) -> int:
    """Return the position of the highest validation AUC, the earliest on ties, or the last if there is none."""
    scores = [float(point.get("validation_auc", -1)) for point in history]
    return int(np.argmax(scores)) if max(scores) >= 0 else len(history) - 1


def train(stepper: Stepper, images: Images, course: Course, progress: Callable[[Step], None]) -> History:
    """Go on from any checkpoint to the last epoch, and leave the kept weights in process 0's network."""
    network = stepper.network
    history, best = _resume(stepper, course)
    validation = in_batches(course.validation, inference_batch(network.size, stepper.device))
    due = time.monotonic() + CHECKPOINT_SECONDS
    for epoch in range(len(history), course.epochs):
        history.append({"stage": course.stage, "step": epoch + 1})
        with reusing_memory(stepper.device):
            history[-1] |= _train_epoch(stepper, images, course, epoch, progress)
        if distributed.rank() > 0:
            continue
        if validation:
            logits = stepper.logits(images.batches(validation))
            if not logits.isfinite().all():
                raise _diverged(epoch)
            history[-1] |= course.judge(logits, course.targets[torch.from_numpy(course.validation)])
            if kept_epoch(history) == epoch:
                best = {name: value.clone() for name, value in network.state_dict().items()}
        if (now := time.monotonic()) >= due and epoch + 1 < course.epochs:
            tensors = stepper.state() | {f"best.{name}": value for name, value in best.items()}
            write_tensors(course.checkpoint, tensors, {"history": history, "identity": course.identity})
            due = time.monotonic() + max(CHECKPOINT_SECONDS, CHECKPOINT_SPACING * (time.monotonic() - now))
    if best:
        network.load_state_dict(best)
    elif not stepper.logits(images.batches([course.train[:2]])).isfinite().all():
        raise _diverged(course.epochs - 1)  # No loss has been computed since the last step.
    return history
