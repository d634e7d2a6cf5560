"""Lets each fold choose any model's settings among listed values, without its test images."""

import json
import shutil
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import asdict, field, make_dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cxrprep.cache import Dataset, Recipe
from cxrprep.cache.files import atomic_write
from cxrprep.manifests.errors import DivergedError, InputError
from cxrprep.manifests.findings import MASKED
from cxrprep.train.fitting.checkpoint import read_tensors
from cxrprep.train.fitting.validation import INNER_FOLDS, inner_folds
from cxrprep.train.learner import (
    WEIGHTS,
    Examples,
    Fold,
    History,
    Indices,
    Learner,
    OnStep,
    Predictor,
    Rows,
    Step,
)

SEARCH = "search"
"""The setting that every model takes: a table of other settings, each with a list of values to try."""
RECORD = "search.json"
"""In a fold's folder: the loss of each finished trial, and the values that were chosen."""

Values = Mapping[str, Any]


class SearchingLearner(Learner):
    """Another learner, with its settings chosen afresh in each fold by their Brier score.

    A model that has a validation part is judged on it, and any other on inner folds of the training part. One
    setting changes at a time, so the cost is the sum of the lists' lengths and not their product.

    Parameters
    ----------
    make : callable
        Returns the model's learner, given some of its settings.
    settings : mapping
        Those to start from.
    search : mapping of str to list
        The other values to try, in order.
    """

    def __init__(self, make: Callable[[Values], Learner], settings: Values, search: Values) -> None:
        self._make, self._search = make, search
        self._data: tuple[Dataset, Mapping[str, Recipe]] | None = None
        self._start_from(make(settings))
        self._trials = [
            {name: getattr(self._learner({name: value}).settings, name)}
            for name, values in _lists(search).items()
            for value in values
        ]
        for trial in self._trials:
            other = self._learner(trial)
            if (other.features, other.needs_validation) != (self.features, self.needs_validation):
                raise _unsearchable(trial)

    def _start_from(self, first: Learner) -> None:
        super().__init__(first.model, _with_search(first.settings, self._search), first.device)
        self._first = first
        self.resume_exempt = first.resume_exempt  # type: ignore[misc]

    def _learner(self, values: Values) -> Learner:
        """Return the model's learner, with some values in place of those that the search starts from."""
        learner = self._make({**asdict(self._first.settings), **values})
        if self._data:
            learner, recipes = learner.for_data(*self._data)
            if recipes != self._data[1]:
                raise _unsearchable(values)
        return learner

    @property
    def features(self) -> tuple[str, ...]:
        """Those of the model, whatever is chosen."""
        return self._first.features

    @property
    def needs_validation(self) -> bool:
        """As the model does, whatever is chosen."""
        return self._first.needs_validation

    def check_multi_label(self) -> None:
        """Check the model with every value."""
        for learner in map(self._learner, [{}, *self._trials]):
            learner.check_multi_label()

    def for_data(self, data: Dataset, recipes: Mapping[str, Recipe]) -> tuple[Learner, Mapping[str, Recipe]]:
        """Settle the model's settings, and check that the cache serves every value."""
        first, used = self._first.for_data(data, recipes)
        settled = copy(self)
        settled._start_from(first)
        settled._data = data, used
        for trial in self._trials:
            settled._learner(trial)
        return settled, used

    def starting_files(self) -> list[Path]:
        """Return the files that any trial starts from."""
        learners = map(self._learner, [{}, *self._trials])
        return list(dict.fromkeys(path for learner in learners for path in learner.starting_files()))

    def check_weights(self, classes: int, inputs: Mapping[str, Rows]) -> None:
        """Check the weights of every trial that the model describes differently."""
        learners = map(self._learner, [{}, *self._trials])
        for learner in {repr(learner.describe()): learner for learner in learners}.values():
            learner.check_weights(classes, inputs)

    def describe(self) -> dict[str, str]:
        """Describe the model that the search starts from, and the search."""
        where = (
            "its validation images"
            if self.needs_validation
            else f"{INNER_FOLDS} folds of its training images"
        )
        chooses = f"each fold starts from these and chooses its own {', '.join(self._search)} on {where}"
        return self._first.describe() | {SEARCH: chooses}

    def fit(self, examples: Examples, fold: Fold, progress: OnStep) -> History:
        """Try each value in turn and keep those that lower the loss, then train with them. Trials are not repeated."""
        record, scratch = fold.folder / RECORD, fold.folder / SEARCH
        losses: list[float] = _read_record(record)["losses"] if record.exists() else []
        best = {name: getattr(self._first.settings, name) for name in self._search}
        trials = [{}, *(trial for trial in self._trials if best | trial != best)]
        history: History = []
        for number, trial in enumerate(trials):
            values = best | trial
            if number == len(losses):
                show = partial(_show_as, f"search {number + 1} of {len(trials)}", progress)
                losses.append(self._loss(values, examples, replace(fold, folder=scratch / str(number)), show))
            if np.argmin(losses[: number + 1]) == number:
                best = values
            if number + 1 == len(losses):
                with atomic_write(record) as unfinished:
                    unfinished.write_text(json.dumps({"losses": losses, "chosen": best}), "utf-8")
            shutil.rmtree(scratch / str(number), ignore_errors=True)
            tried = " ".join(f"{name}={value}" for name, value in values.items())
            history.append({"stage": SEARCH, "step": number + 1, "loss": losses[number], "settings": tried})
        shutil.rmtree(scratch, ignore_errors=True)
        return history + self._learner(best).fit(examples, fold, progress)

    def load(self, folder: Path) -> Predictor:
        """Load the model with the settings that this fold chose."""
        return self._learner(chosen_settings(folder)).load(folder)

    def _loss(self, values: Values, examples: Examples, fold: Fold, progress: OnStep) -> float:
        """Return the Brier score of held-out images. Those of a trial that diverges count as wholly wrong."""
        learner, errors = self._learner(values), []
        for number, (train, held) in enumerate(self._splits(examples, fold)):
            job = replace(fold, train=train, folder=fold.folder / str(number), remaining=1)
            job.folder.mkdir(parents=True, exist_ok=True)
            truth = examples.targets[held]
            try:
                learner.fit(examples, job, progress)
                scores = learner.load(job.folder)(examples.inputs, held)
            except DivergedError:
                scores = np.full(truth.shape, np.nan, np.float32)
            errors.append(np.nan_to_num((scores - truth) ** 2, nan=1.0).sum(axis=1, where=truth != MASKED))
        return float(np.concatenate(errors).mean())

    def _splits(self, examples: Examples, fold: Fold) -> list[tuple[Indices, Indices]]:
        """Return the rows that a trial trains on and those that it is judged on, once for each training."""
        if len(fold.validation):
            return [(fold.train, fold.validation)]
        if splits := inner_folds(examples.labels[fold.train], examples.groups[fold.train], fold.seed):
            return [(fold.train[split.train], fold.train[split.test]) for split in splits]
        raise InputError(
            f"A search needs {INNER_FOLDS} or more training patients of each class. Remove it, or add data."
        )


def chosen_settings(folder: Path) -> dict[str, Any]:
    """Return the values that a finished fold's search chose. The first release kept them with the weights."""
    record = folder / RECORD
    stored = _read_record(record) if record.exists() else read_tensors(folder / WEIGHTS)[1]
    if "chosen" not in stored:
        raise InputError(
            f"{record} is missing, so the fold's settings are unknown. Delete {folder} and train again."
        )
    return stored["chosen"]


def _read_record(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged. Delete {path.parent} and train again.") from error


def _lists(search: Values) -> Values:
    for name, values in search.items():
        if name == SEARCH:
            raise InputError("A search cannot itself be searched.")
        if not isinstance(values, list | tuple):
            raise InputError(f"search.{name} must be a list of values to try, got {values!r}.")
    return search


def _unsearchable(trial: Values) -> InputError:
    return InputError(
        f"{', '.join(trial)} cannot be searched, as it changes which images or features are read. "
        "Make a run for each value instead."
    )


def _with_search(settings: Any, search: Values) -> Any:
    """Return a model's settings with one more field, so that the run records its search among them."""
    added: list[tuple[str, Any, Any]] = [(SEARCH, Values, field(default_factory=dict))]
    cls = make_dataclass("Settings", added, bases=(type(settings),), frozen=True, kw_only=True)
    return cls(**{**asdict(settings), SEARCH: search})


def _show_as(stage: str, progress: OnStep, step: Step) -> None:
    progress(replace(step, stage=stage))
