"""Trains and scores the folds of a plan that are still to do."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from cxrprep.manifests.errors import InputError
from cxrprep.manifests.splits import Split, with_validation
from cxrprep.train.fitting import distributed
from cxrprep.train.learner import Examples, Fold, Indices, OnStep, Predictor, Rows, Step
from cxrprep.train.networks.losses import validation_auc
from cxrprep.train.runs.claiming import claim_folder, release_if_empty
from cxrprep.train.runs.curves import Curves
from cxrprep.train.runs.folder import Run
from cxrprep.train.runs.forecast import Forecast
from cxrprep.train.runs.guesses import Guesser
from cxrprep.train.runs.own_models import reporting_failures
from cxrprep.train.runs.plan import FINAL, TEST, TRAIN, VALIDATION, Member
from cxrprep.train.runs.planning import Prepared
from cxrprep.train.runs.versions import current_versions

_PARTS = {"training": TRAIN, "validation": VALIDATION, "test": TEST}


class Watcher(Protocol):
    """Is told how a run is going."""

    def __call__(self, step: Step) -> None:
        """Show how far a stage of training has come."""

    def say(self, message: str) -> None:
        """Show a line of text."""


class Silent:
    """A `Watcher` that shows nothing."""

    def __call__(self, step: Step) -> None:
        """Ignore a step."""

    def say(self, message: str) -> None:
        """Ignore a message."""


def train_folds(prepared: Prepared, out: Path, fold: int | None, watcher: Watcher) -> Run:
    """Train every unfinished fold, or one fold of each repeat. Under torchrun, only rank 0 writes."""
    plan, learner, writes = prepared.plan, prepared.learner, distributed.rank() == 0
    if distributed.world_size() > 1 and not learner.data_parallel:
        raise InputError(
            f"{plan.config.title} trains in one process. Instead of torchrun, start a job for each --fold."
        )
    run = Run(out, plan)
    members = run.members(fold) + [FINAL] * (plan.config.final and fold in (None, FINAL.fold))
    if writes:
        claim_folder(out, plan)
    distributed.barrier()
    to_do = [member for member in members if not run.finished(member)]
    distributed.barrier()
    done = len(members) - len(to_do)
    kind = "models" if FINAL in members else "folds"
    watcher.say(f"Folder: {out}" + (f", where {done} of {len(members)} {kind} are finished" if done else ""))
    if not to_do:
        return run
    if writes and to_do != [FINAL]:
        run.forget_metrics()  # Left from before a fold was deleted to be trained again.
    for name, value in learner.describe().items():
        watcher.say(f"{name.capitalize()}: {value}")

    labels = plan.labels[: plan.roles.shape[2]]
    sources = plan.images["source"][: len(labels)].factorize()[0]
    examples = Examples(
        inputs=prepared.inputs, labels=labels, groups=prepared.groups, classes=plan.classes, sources=sources
    )
    forecast = _forecast(prepared, to_do, watcher)
    guess = Guesser(plan, (prepared.data, *prepared.external))
    for index, member in enumerate(to_do):
        rows = _parts(prepared, member)
        sizes = ", ".join(f"{len(each):,} {part}" for part, each in rows.items() if len(each))
        watcher.say(
            f"{plan.name(member).capitalize()} ({done + index + 1} of {len(members)}): {sizes} images"
        )
        job = Fold(
            train=rows["training"],
            validation=rows["validation"],
            seed=int(np.random.default_rng([plan.config.seed, *member]).integers(2**31)),
            folder=run.folder(member),
            remaining=len(to_do) - index,
        )
        job.folder.mkdir(parents=True, exist_ok=True)
        start = time.monotonic()
        try:
            with reporting_failures(plan.config.name), Curves(job.folder, watcher, writes=writes) as curves:
                history = learner.fit(examples, job, _telling(curves, forecast)) or []
                curves.add_history(history)
        except BaseException:
            if writes and fold is None:  # A --fold job cannot know whether others are under way.
                release_if_empty(run)
            raise
        if writes:
            with reporting_failures(plan.config.name):
                scores = _score(prepared, job.folder, rows["test"])
            answers = {"scores": scores} | ({} if member == FINAL else guess(member))
            seconds = time.monotonic() - start
            training: dict[str, object] = {
                "model": learner.describe(),
                "device": _device_name(learner.device),
            }
            training["paths"] = list(dict.fromkeys(point["path"] for point in history if "path" in point))
            training["versions"] = current_versions(learner.describe())
            run.finish(member, training | {"seconds": seconds, "history": history}, answers)
            result = _result(scores[: len(rows["test"])], labels[rows["test"]])
            watcher.say(f"  {result} in {seconds:,.1f} s")
            forecast.fold_took(seconds)
        distributed.barrier()
    return run


def _result(scores: NDArray[np.float32], labels: NDArray[np.int64]) -> str:
    """Return what is said of a member's test part as soon as it is scored."""
    if labels.ndim == 2:
        auc = validation_auc(torch.tensor(scores), torch.tensor(labels)).get("validation_auc")
        return "trained" if auc is None else f"mean AUC {auc:.3f},"
    return f"top-1 accuracy {(scores.argmax(axis=1) == labels).mean():.1%}," if len(labels) else "trained"


def _forecast(prepared: Prepared, to_do: list[Member], watcher: Watcher) -> Forecast:
    plan, learner = prepared.plan, prepared.learner
    training, validation = (len(plan.rows(to_do[0], role)) for role in (TRAIN, VALIDATION))
    length = learner.fold_length(training, validation, len(plan.scored(to_do[0])))
    remedy = "" if prepared.quick else "For a shorter run, give --quick."
    say = watcher.say if learner.device.type == "cpu" else Silent().say
    return Forecast(say, len(to_do), length, remedy)


def _telling(*listeners: OnStep) -> OnStep:
    def tell(step: Step) -> None:
        for listener in listeners:
            listener(step)

    return tell


def _parts(prepared: Prepared, member: Member) -> dict[str, Indices]:
    """Return the rows of each part. The plan has no validation part for the final model, so that is drawn here."""
    plan = prepared.plan
    rows = {part: plan.rows(member, role) for part, role in _PARTS.items()}
    if member == FINAL and prepared.learner.needs_validation:
        whole = Split(train=rows["training"], validation=rows["validation"], test=rows["test"])
        split = with_validation(
            whole, plan.labels, prepared.groups, seed=plan.config.seed, sources=plan.images["source"]
        )
        return rows | {"training": split.train, "validation": split.validation}
    return rows


def _device_name(device: torch.device) -> str:
    """Return the device as the results name it."""
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    return name if distributed.world_size() == 1 else f"{distributed.world_size()} x {name}"


def _score(prepared: Prepared, folder: Path, test: Indices) -> NDArray[np.float32]:
    """Score a test part and then each external image, with the member as it was saved."""
    predictor, recipes = prepared.learner.load(folder), prepared.plan.recipes
    classes = len(prepared.plan.classes)
    scores = [checked_scores(predictor, prepared.inputs, test, classes, folder)]
    for data in prepared.external:
        inputs = {name: data.array(name, recipes[name].key) for name in prepared.learner.features}
        scores.append(checked_scores(predictor, inputs, np.arange(len(data)), classes, folder))
    return np.concatenate(scores)


def checked_scores(
    predictor: Predictor, inputs: Mapping[str, Rows], rows: Indices, classes: int, folder: Path
) -> NDArray[np.float32]:
    """Return the scores of the model that is in ``folder``, (rows, classes), or say what is wrong with them."""
    wanted = (len(rows), classes)
    scores = np.asarray(predictor(inputs, rows) if len(rows) else np.empty(wanted), np.float32)
    if scores.shape != wanted:
        raise InputError(
            f"The model must give (images, classes) scores, here {wanted}, but gave {scores.shape}."
        )
    if not np.isfinite(scores).all():
        raise InputError(
            f"The model in {folder} gives scores that are not numbers. Try a lower learning rate."
        )
    if ((scores < 0) | (scores > 1 + 1e-5)).any():
        raise InputError(
            f"The model must give probabilities, but gave {scores.min():.3g} to {scores.max():.3g}."
        )
    return scores
