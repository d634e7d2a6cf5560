"""Every measure, as a function of how many times each patient is counted.

Counting each patient once gives the score and counting them as a bootstrap resample does gives its spread,
so both come from the same lines. Each measure is built from sums over rows; the rows are sorted and tallied
by patient once, and a resample then costs a few sparse products.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from cxrprep.train.evaluation.predictions import Predictions, renumber
from cxrprep.train.evaluation.ranking import Ranking

Values = NDArray[np.floating[Any]]
Measures = dict[str, Values]

BINS = 10
"""Of equal width, for calibration."""

OVERALL = {
    "top1_accuracy": "Top-1 accuracy",
    "ovr_accuracy": "One-vs-rest accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "auc": "Mean AUC",
    "f1": "Mean F1",
    "brier": "Brier score",
    "ece": "Calibration error",
}
"""The measures of all classes together, with their titles."""

OF_FINDING = {"auc": "AUC", "average_precision": "Average precision", "brier": "Brier score"}
"""The measures of one finding."""

OF_FINDINGS = {"auc": "Mean AUC", "average_precision": "Mean average precision", "brier": "Brier score"}
"""Their means over the findings that can be scored."""

TITLES = OVERALL | OF_FINDINGS

BINARY_MEASURES = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "precision": "Precision",
    "accuracy": "Accuracy",
    "f1": "F1",
    "mcc": "MCC",
    "fmi": "FMI",
    "auc": "AUC",
}
"""The measures of one class against the rest: the DSSAE paper's seven, and AUC."""

BY_CLASS = BINARY_MEASURES | {
    "ovr_accuracy": "One-vs-rest accuracy",
    "two_sided_precision": "Two-sided precision",
    "two_sided_sensitivity": "Two-sided sensitivity",
    "two_sided_f1": "Two-sided F1",
}
"""Every measure of one class: those, and the ones that the PA-ViT paper takes at a score of 0.5."""


def ratio(top: NDArray[Any], bottom: NDArray[Any], otherwise: float = np.nan) -> Values:
    """Divide, giving ``otherwise`` where ``bottom`` is 0."""
    return np.divide(top, bottom, out=np.full(np.broadcast(top, bottom).shape, otherwise), where=bottom != 0)


def defined_mean(values: Values, axis: int) -> Values:
    """Average what is not NaN, giving NaN where nothing is."""
    return ratio(np.nansum(values, axis=axis), np.isfinite(values).sum(axis=axis))


def mean_and_deviation(values: Values) -> tuple[Values, Values]:
    """Return the mean and the sample standard deviation along the first axis, of what is not NaN."""
    mean, degrees = defined_mean(values, 0), np.maximum(np.isfinite(values).sum(axis=0) - 1, 0)
    return mean, np.sqrt(ratio(np.nansum((values - mean) ** 2, axis=0), degrees))


def two_class(tp: Values, fn: Values, fp: Values, tn: Values) -> Measures:
    """Return the seven measures of Zhang et al. 2021 from the cells of a two-class confusion matrix.

    ``fmi`` is the geometric mean of precision and sensitivity, not scikit-learn's pair-counting score.
    Sensitivity and specificity are NaN where their side has no image. Any other zero denominator gives 0.
    """
    sensitivity, precision = ratio(tp, tp + fn), ratio(tp, tp + fp, 0.0)
    return {
        "sensitivity": sensitivity,
        "specificity": ratio(tn, tn + fp),
        "precision": precision,
        "accuracy": ratio(tp + tn, tp + fn + fp + tn),
        "f1": ratio(2 * tp, 2 * tp + fp + fn, 0.0),
        "mcc": ratio(tp * tn - fp * fn, np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)), 0.0),
        "fmi": np.sqrt(precision * sensitivity),
    }


def accuracies(confusion: NDArray[Any]) -> tuple[Values, Values, Values]:
    """Return the accuracy, the balanced accuracy and each class's recall, from (..., true, predicted) counts.

    A class with no image has a recall of NaN, and is left out of the balanced accuracy.
    """
    right, sizes = np.einsum("...cc->...c", confusion), confusion.sum(axis=-1)
    recall = ratio(right, sizes)
    return ratio(right.sum(axis=-1), sizes.sum(axis=-1)), defined_mean(recall, -1), recall


def confidence_bins(confidence: Values) -> NDArray[np.int64]:
    """Return the calibration bin of each score. A bin includes its upper edge."""
    return np.searchsorted(np.linspace(0, 1, BINS + 1)[1:-1], confidence)


class Tallies(ABC):
    """Measures each subset of some predictions under any weighting of their patients.

    ``subsets`` numbers the rows' subsets from 0, such as by repeat, fold or source.
    """

    def __init__(self, predictions: Predictions, subsets: NDArray[np.int64]) -> None:
        self._subsets, self._subset_count = subsets, int(subsets.max()) + 1
        self._groups = renumber(predictions.groups)
        self.group_count = int(self._groups.max()) + 1

    @abstractmethod
    def __call__(self, weights: Values) -> Measures:
        """Return the measures under each column of ``weights``, which is (patients, weightings)."""

    def _tally(self, cells: Any, count: int, values: Any = 1.0, rows: Any = slice(None)) -> sparse.csc_array:
        """Return the sum of ``values`` in each of a subset's ``count`` cells, (subsets x count, patients)."""
        where = (self._subsets[rows] * count + cells, self._groups[rows])
        shape = (self._subset_count * count, self.group_count)
        return sparse.csc_array(
            (np.broadcast_to(values, where[1].shape), where), shape=shape, dtype=np.float32
        )

    def _sums(self, tally: sparse.csc_array, weights: Values) -> Values:
        """Return (subsets, weightings, cells)."""
        sums = (tally @ weights).astype(np.float64)
        return sums.reshape(self._subset_count, -1, weights.shape[1]).swapaxes(1, 2)

    def once(self) -> Measures:
        """Return the measures with each patient counted once: (subsets,), or (subsets, classes)."""
        return {name: values[:, 0] for name, values in self(np.ones((self.group_count, 1))).items()}


class Scorer(Tallies):
    """The measures of classes, of which each image has one. Without ``auc``, every AUC is NaN."""

    def __init__(self, predictions: Predictions, subsets: NDArray[np.int64], *, auc: bool = True) -> None:
        super().__init__(predictions, subsets)
        self._classes = classes = len(predictions.classes)
        labels, scores, truth = predictions.labels, predictions.scores, predictions.truth
        confidence = scores.max(axis=1).astype(np.float64)

        self._confusion = self._tally(labels * classes + predictions.predicted, classes**2)
        # Only the mistakes of each one-vs-rest problem are tallied: the rest follows from the class sizes.
        wrong, output = np.nonzero((scores >= 0.5) != truth)
        self._one_vs_rest_errors = self._tally(2 * output + truth[wrong, output], 2 * classes, rows=wrong)
        self._brier = self._tally(0, 1, ((scores - truth.astype(np.float64)) ** 2).sum(axis=1))
        self._gaps = self._tally(
            confidence_bins(confidence), BINS, confidence - (predictions.predicted == labels)
        )
        once = np.ones((self.group_count, 1))
        self._observed_gaps = ratio(self._sums(self._gaps, once), np.bincount(subsets).reshape(-1, 1, 1))
        self._shortcuts = {
            name: self._tally(labels[guesses == labels], classes, rows=guesses == labels)
            for name, guesses in predictions.shortcuts.items()
        }
        self._rankings = [
            Ranking(scores[:, c], truth[:, c], subsets, self._groups, self.group_count)
            for c in range(classes if auc else 0)
        ]

    def __call__(self, weights: Values) -> Measures:
        """Return the measures under each column of ``weights``, which is (patients, weightings).

        Those of `OVERALL` are (subsets, weightings), as are each shortcut's, such as ``source:top1_accuracy``, and
        ``ece_noise``, which is how far the weights move the calibration bins' gaps. Each ``class_NAME`` has a last
        axis of classes, and ``confusion`` has two: true, then predicted.
        """
        confusion = self._sums(self._confusion, weights)
        confusion = confusion.reshape(*confusion.shape[:2], self._classes, self._classes)
        sizes, tp = confusion.sum(axis=-1), np.einsum("...cc->...c", confusion)
        total = sizes.sum(axis=-1)
        others, fp = total[..., np.newaxis] - sizes, confusion.sum(axis=-2) - tp
        by_class = two_class(tp, sizes - tp, fp, others - fp)

        errors = self._sums(self._one_vs_rest_errors, weights)
        false_on, false_off = errors[..., 0::2], errors[..., 1::2]
        cells = (sizes - false_off, false_off, false_on, others - false_on)
        positive_side, negative_side = two_class(*cells), two_class(*cells[::-1])
        by_class["ovr_accuracy"] = positive_side["accuracy"]
        for name in ("precision", "sensitivity", "f1"):
            by_class[f"two_sided_{name}"] = (positive_side[name] + negative_side[name]) / 2
        pairs = np.full(sizes.shape, np.nan)
        for c, ranking in enumerate(self._rankings):
            pairs[..., c] = ranking.ordered_pairs(weights)
        by_class["auc"] = ratio(pairs, sizes * others).clip(max=1)  # Resamples are summed in float32.

        accuracy, balanced_accuracy, _ = accuracies(confusion)
        gaps = ratio(self._sums(self._gaps, weights), total[..., np.newaxis])
        shortcuts = {}
        for name, tally in self._shortcuts.items():
            right = self._sums(tally, weights)
            shortcuts[f"{name}:top1_accuracy"] = ratio(right.sum(axis=-1), total)
            shortcuts[f"{name}:balanced_accuracy"] = defined_mean(ratio(right, sizes), -1)
        return {
            "top1_accuracy": accuracy,
            "ovr_accuracy": by_class["ovr_accuracy"].mean(axis=-1),
            "balanced_accuracy": balanced_accuracy,
            "auc": defined_mean(by_class["auc"], -1),
            "f1": defined_mean(np.where(sizes > 0, by_class["f1"], np.nan), -1),
            "brier": ratio(self._sums(self._brier, weights)[..., 0], total),
            "ece": np.abs(gaps).sum(axis=-1),
            "ece_noise": np.abs(gaps - self._observed_gaps).sum(axis=-1),
            "confusion": confusion,
            **{f"class_{name}": values for name, values in by_class.items()},
            **shortcuts,
        }
