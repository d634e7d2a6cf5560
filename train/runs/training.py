"""Trains and scores the folds of a plan that are still to do."""

import time
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from cxrprep.cache import shortcuts
from cxrprep.cache.copies import has_sketches
from cxrprep.manifests.errors import InputError
from cxrprep.train.learner import Examples, Fold, Step
from cxrprep.train.networks import distributed
from cxrprep.train.runs.folder import METRICS, Run
from cxrprep.train.runs.plan import ROLES, TEST, TRAIN, VALIDATION, Plan
from cxrprep.train.runs.planning import Prepared


class Watcher(Protocol):
    """Is told how a run is going."""

    def __call__(self, step: Step) -> None: ...

    def say(self, message: str) -> None: ...


class Silent:
    """A `Watcher` that shows nothing."""

    def __call__(self, step: Step) -> None:
        """Ignore a step."""

    def say(self, message: str) -> None:
        """Ignore a message."""


def default_folder(plan: Plan, parent: Path = Path("runs"), name: str = "") -> Path:
    """Return a folder that only this configuration, on this data, is given."""
    return parent / f"{name or '+'.join(plan.config.datasets)[:100] + '-' + plan.config.model}-{plan.key}"


def train_folds(
    prepared: Prepared, out: Path, device: torch.device, fold: int | None, watcher: Watcher
) -> Run:
    """Train every unfinished fold, or one fold of each run. Under torchrun, only rank 0 writes."""
    plan, learner, writes = prepared.plan, prepared.learner, distributed.rank() == 0
    if distributed.world_size() > 1 and not getattr(learner, "data_parallel", False):
        raise InputError(
            f"{plan.config.model} trains in one process. Instead of torchrun, start a job for each --fold."
        )
    run = Run(out, plan)
    models = run.models(fold)
    if writes:
        Run.claim(out, plan)
    distributed.barrier()
    to_do = [model for model in models if not run.finished(*model)]
    distributed.barrier()
    done = len(models) - len(to_do)
    watcher.say(f"Folder: {out}" + (f", where {done} of {len(models)} folds are finished" if done else ""))
    if not to_do:
        return run
    if writes:
        (out / METRICS).unlink(missing_ok=True)  # Left from before a fold was deleted to be trained again.
    for name, value in learner.describe().items():
        watcher.say(f"{name.capitalize()}: {value}")

    count = plan.roles.shape[2]
    examples = Examples(
        inputs=prepared.inputs, labels=plan.labels[:count], groups=prepared.split_groups, classes=plan.classes
    )
    scoring = _Scoring(prepared)
    for index, (repeat, part) in enumerate(to_do):
        sizes = np.bincount(plan.roles[repeat, part], minlength=4)
        parts = ", ".join(
            f"{sizes[role]:,} {ROLES[role]}" for role in (TRAIN, VALIDATION, TEST) if sizes[role]
        )
        name = f"Run {repeat}, fold {part}" if len(plan.roles) > 1 else f"Fold {part}"
        watcher.say(f"{name} ({done + index + 1} of {len(models)}): {parts} images")
        folder, start = run.folder(repeat, part), time.monotonic()
        folder.mkdir(parents=True, exist_ok=True)
        job = Fold(
            train=plan.rows(repeat, part, TRAIN),
            validation=plan.rows(repeat, part, VALIDATION),
            seed=int(np.random.default_rng([plan.config.seed, repeat, part]).integers(2**31)),
            folder=folder,
            remaining=len(to_do) - index,
        )
        try:
            history = learner.fit(examples, job, watcher)
        except BaseException:
            if writes and fold is None:  # A --fold job cannot know whether others are under way.
                run.withdraw_if_empty()
            raise
        if writes:
            scores = scoring(repeat, part, folder)
            seconds = time.monotonic() - start
            training = {"model": learner.describe(), "device": device_name(device), "seconds": seconds}
            run.finish(repeat, part, training | {"history": history}, scores)
            right = (
                scores["scores"][: sizes[TEST]].argmax(axis=1) == plan.labels[plan.rows(repeat, part, TEST)]
            )
            watcher.say(f"  top-1 accuracy {right.mean():.1%}, in {seconds:,.1f} s")
        distributed.barrier()
    return run


def device_name(device: torch.device) -> str:
    """Return the device as the results name it."""
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    return name if distributed.world_size() == 1 else f"{distributed.world_size()} x {name}"


class _Scoring:
    """Scores a fold's held-out images with its saved model, and with the shortcuts that it should beat."""

    def __init__(self, prepared: Prepared) -> None:
        self._plan, self._learner, self._inputs = prepared.plan, prepared.learner, prepared.inputs
        self._external = [
            (
                {name: data.array(name, self._plan.recipes[name].key) for name in self._learner.features},
                len(data),
            )
            for data in prepared.external
        ]
        datasets = (prepared.data, *prepared.external)
        self._thumbnails = (
            shortcuts.pixel_summaries(*datasets)["thumbnail"] if has_sketches(*datasets) else None
        )

    def __call__(self, run: int, fold: int, folder: Path) -> dict[str, NDArray[Any]]:
        plan, predictor = self._plan, self._learner.load(folder)
        parts = [predictor(self._inputs, plan.rows(run, fold, TEST))]
        parts += [predictor(arrays, np.arange(count)) for arrays, count in self._external]
        scores = np.concatenate(parts, dtype=np.float32)
        if not np.isfinite(scores).all():
            raise InputError(
                f"The model in {folder} gives scores that are not numbers. Try a lower learning rate."
            )
        # The shortcuts get the validation images too, since the model was chosen on them.
        folds = [
            (np.flatnonzero(np.isin(plan.roles[run, fold], (TRAIN, VALIDATION))), plan.scored(run, fold))
        ]
        answers = {
            "scores": scores,
            "source": shortcuts.guess_from_source(plan.images["source"], plan.labels, folds),
        }
        if self._thumbnails is not None:
            answers["thumbnail"] = shortcuts.guess_from_numbers(self._thumbnails, plan.labels, folds)
        return answers
