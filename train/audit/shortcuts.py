"""What can be predicted without seeing the disease: from the source, or from a crude summary of each image.

Each ``guess_*`` function learns on the training part of every fold and returns its guesses for the test parts
laid end to end, so they line up with ``labels[held_out(folds)]``. Every class weighs the same in the learning, so a
guess does its best in balanced accuracy, which is top-1 accuracy where the classes are equal.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

from cxrprep.manifests.splits import grouped_folds
from cxrprep.train.evaluation.classes import guess_by_chance
from cxrprep.train.evaluation.measures import accuracies, ratio
from cxrprep.train.evaluation.outside import OUTSIDE, summarise_outside
from cxrprep.train.evaluation.predictions import Predictions
from cxrprep.train.fitting.logistic import fit_logistic

Folds = Sequence[tuple[NDArray[np.int64], NDArray[np.int64]]]
"""Each fold's training positions and test positions."""

FOLDS = 5
NOTABLE = 0.1
"""How far above chance a balanced accuracy is worth a warning, if no fold falls to chance."""
GIVEN_AWAY = 0.9
"""The mean of sensitivity and specificity from which the source is said to give a class away."""
MOST_FITTED = 10_000
"""The images that a regression on a summary learns from. With a few hundred columns, more add only time."""


@dataclass(frozen=True, kw_only=True)
class Score:
    """How often held-out guesses were right."""

    accuracy: float
    balanced_accuracy: float
    """The mean of the classes' recalls. Any constant guess scores one over the number of classes."""
    recall: dict[str, float]


def held_out(folds: Folds) -> NDArray[np.int64]:
    """Return the folds' test positions laid end to end."""
    return np.concatenate([test for _, test in folds])


def own_folds(labels: ArrayLike, groups: ArrayLike, sources: ArrayLike) -> Folds:
    """Return up to `FOLDS` folds that keep each group together; none for fewer than two groups."""
    if (count := min(FOLDS, pd.Series(groups).nunique())) < 2:
        return []
    return [(each.train, each.test) for each in grouped_folds(labels, groups, folds=count, sources=sources)]


def guess_from_source(sources: pd.DataFrame, labels: ArrayLike, folds: Folds) -> NDArray[Any]:
    """Guess from the columns of ``sources``, whose values are names.

    With one column, the guess is the class that has the largest share of its images in that source; for a
    source not trained on, the commonest class. Several columns are weighed by logistic regression.
    """
    classes, truth = np.unique(np.asarray(labels), return_inverse=True)
    origins, guesses = SourceModel(sources), []
    for train, test in folds:
        scores = origins.scores(truth, len(classes), train)
        best = np.where(
            scores.any(axis=1), scores.argmax(axis=1), np.bincount(truth[train], minlength=1).argmax()
        )
        guesses.append(best[origins.of_image[test]])
    return classes[np.concatenate(guesses)]


class SourceModel:
    """Tells classes from the distinct rows of some columns of sources."""

    def __init__(self, sources: pd.DataFrame) -> None:
        self.of_image = sources.groupby(list(sources.columns), sort=False).ngroup().to_numpy()
        self._distinct = sources.iloc[np.unique(self.of_image, return_index=True)[1]]
        self._indicators = OneHotEncoder().fit_transform(self._distinct) if sources.shape[1] > 1 else None

    def scores(self, truth: NDArray[np.int64], classes: int, train: NDArray[np.int64]) -> NDArray[Any]:
        """Return each class's probability in each origin, were the classes equal; zeros where nothing is known."""
        counts = np.bincount(
            self.of_image[train] * classes + truth[train], minlength=len(self._distinct) * classes
        )
        counts = counts.reshape(-1, classes)
        totals = counts.sum(0)
        shares = counts / np.maximum(totals, 1)
        if self._indicators is None or np.count_nonzero(totals) < 2:
            return ratio(shares, shares.sum(axis=1, keepdims=True), 0.0)
        rows, seen = np.nonzero(counts)
        weights = shares[rows, seen] * totals[totals > 0].mean()
        model = fit_logistic(self._indicators[rows], seen, c=weights, tol=1e-3)
        shares[:, model.classes_] = model.predict_proba(self._indicators)
        return shares


def guess_from_numbers(numbers: NDArray[np.floating], labels: ArrayLike, folds: Folds) -> NDArray[Any]:
    """Guess by logistic regression on the standardised columns of ``numbers`` (images, columns)."""
    classes, truth = np.unique(np.asarray(labels), return_inverse=True)
    return classes[class_probabilities(numbers, truth, len(classes), folds).argmax(axis=1)]


def class_probabilities(
    numbers: NDArray[np.floating], truth: NDArray[np.int64], classes: int, folds: Folds
) -> NDArray[np.float32]:
    """Return the (held-out images, classes) behind `guess_from_numbers`, given each image's class by number."""
    scores = [np.zeros((len(test), classes), np.float32) for _, test in folds]
    for (train, test), own in zip(folds, scores, strict=True):
        if np.ptp(truth[train]) == 0 or not len(test):
            own[:, truth[train[0]]] = 1
            continue
        rows = _sample(train, truth)
        scaler, weights = StandardScaler().fit(numbers[rows]), compute_sample_weight("balanced", truth[rows])
        model = fit_logistic(scaler.transform(numbers[rows]), truth[rows], c=0.1 * weights, tol=1e-3)
        own[:, model.classes_] = model.predict_proba(scaler.transform(numbers[test]))
    return np.concatenate(scores)


def _sample(rows: NDArray[np.int64], truth: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return at most `MOST_FITTED` of the rows, at even steps within each class, so that a rare class stays whole."""
    if len(rows) <= MOST_FITTED:
        return rows
    by_class = [rows[truth[rows] == label] for label in np.unique(truth[rows])]
    sizes = [min(len(own), MOST_FITTED // len(by_class)) for own in by_class]
    return np.concatenate(
        [own[np.arange(size) * len(own) // size] for own, size in zip(by_class, sizes, strict=True)]
    )


def score(truth: ArrayLike, guesses: ArrayLike) -> Score:
    """Compare guesses with the true labels of the same images."""
    codes, names = pd.factorize(np.concatenate([truth, guesses]), sort=True)
    true, guessed = np.split(codes, 2)
    confusion = np.bincount(true * len(names) + guessed, minlength=len(names) ** 2).reshape(len(names), -1)
    accuracy, balanced, recall = accuracies(confusion)
    recalls = pd.Series(recall, names).dropna().to_dict()
    return Score(accuracy=float(accuracy), balanced_accuracy=float(balanced), recall=recalls)


def score_columns(sources: pd.DataFrame, labels: ArrayLike, folds: Folds) -> dict[str, float]:
    """Return the balanced accuracy of the guess from each column of ``sources`` alone."""
    codes = pd.factorize(np.asarray(labels), sort=True)[0]
    truth = codes[held_out(folds)]
    return {
        name: score(truth, guess_from_source(sources[[name]], codes, folds)).balanced_accuracy
        for name in sources.columns
    }


def given_away_by_source(
    sources: pd.DataFrame, labels: ArrayLike, folds: Folds
) -> dict[Any, tuple[list[str], float]]:
    """Return the classes that the source alone tells from all the others, with the columns and the balanced accuracy.

    The best single column is named if one is enough, and else all of them.
    """
    codes, classes = pd.factorize(np.asarray(labels), sort=True)
    tested, names, found = held_out(folds), list(sources.columns), {}
    sources = sources.astype("category")

    def separation(columns: list[str], member: NDArray[np.bool_]) -> float:
        right = guess_from_source(sources[columns], member, folds) == member[tested]
        return float(right[member[tested]].mean() + right[~member[tested]].mean()) / 2

    present = np.unique(codes[tested])
    for code in present if names and len(present) > 1 else ():
        for choices in ([[name] for name in names], [names] * (len(names) > 1)):
            values = [separation(columns, codes == code) for columns in choices]
            if (best := max(values, default=0.0)) >= GIVEN_AWAY:
                found[classes.tolist()[code]] = choices[values.index(best)], best
                break
    return found


def predict_from_outside(
    numbers: NDArray[np.float32], labels: NDArray[Any], groups: NDArray[np.int64], folds: Folds
) -> Predictions | None:
    """Return the held-out predictions from each image's `outside_summary`, or None if there can be none."""
    classes, truth = np.unique(labels, return_inverse=True)
    if len(classes) < 2 or not folds or np.isnan(numbers).any():
        return None
    scores = class_probabilities(numbers, truth, len(classes), folds)
    return replace(held_out_predictions(classes.tolist(), truth, scores, groups, folds), outside=scores)


def held_out_predictions(
    classes: Sequence[str],
    labels: NDArray[np.int64],
    scores: NDArray[np.float32],
    groups: NDArray[np.int64],
    folds: Folds,
) -> Predictions:
    """Return one repeat's predictions, from every image's label and group and the `held_out` images' scores."""
    rows = held_out(folds)
    return Predictions(
        classes=tuple(classes),
        labels=labels[rows],
        scores=scores,
        rows=rows,
        groups=groups[rows],
        sources=np.full(len(rows), ""),
        repeat=np.zeros_like(rows),
        fold=np.repeat(np.arange(len(folds)), [len(test) for _, test in folds]),
    )


def measure_shortcuts(
    sources: pd.DataFrame,
    labels: NDArray[Any],
    folds: Folds,
    summaries: Mapping[str, NDArray[np.float32]],
    outside: Predictions | None = None,
) -> dict[str, Any] | None:
    """Score chance, each summary, and the ``sources`` and ``outside`` if known; None without two classes and folds."""
    classes = np.unique(labels)
    if len(classes) < 2 or not folds:
        return None
    truth = labels[held_out(folds)]
    guesses = {"chance": guess_by_chance(truth)}
    if not sources.empty:
        guesses["source"] = guess_from_source(sources, labels, folds)
    guesses |= {name: guess_from_numbers(values, labels, folds) for name, values in summaries.items()}
    if outside:
        guesses[OUTSIDE] = classes[outside.predicted]
    ends = np.cumsum([len(test) for _, test in folds])[:-1]
    scores = {}
    for name, guessed in guesses.items():
        by_fold = list(map(score, np.split(truth, ends), np.split(guessed, ends)))
        pooled = score(truth, guessed)
        scores[name] = asdict(pooled) | {
            "fold_accuracies": [fold.accuracy for fold in by_fold],
            "above_chance": pooled.balanced_accuracy > 1 / len(classes) + NOTABLE
            and all(fold.balanced_accuracy > 1 / len(fold.recall) or fold.accuracy == 1 for fold in by_fold),
        }
    given_away = given_away_by_source(sources, labels, folds)
    return {
        "folds": len(folds),
        "scores": scores,
        "outside_lungs": summarise_outside(outside) if outside else None,
        "source_columns": score_columns(sources, labels, folds),
        "given_away_by_source": {label: value for label, (_, value) in given_away.items()},
        "given_away_by_columns": {label: columns for label, (columns, _) in given_away.items()},
    }
