"""Says which predictions a threshold or a recalibration may be learnt from: never those that it is applied to."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cxrprep.train.evaluation.predictions import Predictions, renumber

DEALT_FOLDS = 5
"""How many folds the patients are dealt into when the run has no other folds to learn from."""


class Lesson(NamedTuple):
    """What is learnt from some positions of the held-out predictions is applied to some of a test set's."""

    learn: NDArray[np.int64]
    apply: NDArray[np.int64]


@dataclass(frozen=True)
class CrossFit:
    """Lessons that between them are applied to each of a test set's predictions once."""

    held_out: Predictions
    lessons: list[Lesson]
    learnt_on: str
    """As a sentence says it."""


def cross_fit(predictions: Predictions, held_out: Predictions) -> CrossFit:
    """Divide the work for the held-out predictions themselves, or for those of an external test set."""
    if predictions.external:
        everything = Lesson(np.arange(len(held_out.labels)), np.arange(len(predictions.labels)))
        return CrossFit(held_out, [everything], "the held-out images")
    lessons = _from_other_folds(held_out, held_out.fold)
    if all(len(lesson.learn) for lesson in lessons):
        return CrossFit(held_out, lessons, "the other folds")
    lessons = _from_other_folds(held_out, _deal(held_out))
    return CrossFit(held_out, lessons, f"the other test patients, dealt into {DEALT_FOLDS} folds")


def _from_other_folds(predictions: Predictions, folds: NDArray[np.int64]) -> list[Lesson]:
    """Return a lesson for each fold of each repeat. Looser protocols share patients between folds; lessons do not."""
    lessons = []
    for repeat in np.unique(predictions.repeat):
        places = np.flatnonzero(predictions.repeat == repeat)
        groups, fold = predictions.groups[places], folds[places]
        for inside in (fold == each for each in np.unique(fold)):
            lessons.append(Lesson(places[~np.isin(groups, groups[inside])], places[inside]))
    return lessons


def _deal(predictions: Predictions) -> NDArray[np.int64]:
    """Return a fold for each prediction, dealing the patients in turn, one class after another."""
    groups = renumber(predictions.groups)
    labels = predictions.strata[np.unique(groups, return_index=True)[1]]
    return np.argsort(np.argsort(labels, kind="stable"))[groups] % DEALT_FOLDS
