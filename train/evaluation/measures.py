"""Every measure, as a function of how many times each patient is counted.

Counting each patient once gives the score and counting them as a bootstrap resample does gives its spread,
so both come from the same lines. Each measure is built from sums over rows; the rows are sorted and tallied
by patient once, and a resample then costs a few sparse products.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from cxrprep.train.evaluation.predictions import Predictions, renumber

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


def confidence_bins(confidence: Values) -> NDArray[np.int64]:
    """Return the calibration bin of each score. A bin includes its upper edge."""
    return np.searchsorted(np.linspace(0, 1, BINS + 1)[1:-1], confidence)


class Scorer:
    """Measures each part of some predictions under any weighting of their patients.

    ``parts`` numbers the rows' parts from 0, such as by run, fold or source.
    """

    def __init__(self, predictions: Predictions, parts: NDArray[np.int64]) -> None:
        self._parts, self._part_count = parts, int(parts.max()) + 1
        self._groups = renumber(predictions.groups)
        self.group_count = int(self._groups.max()) + 1
        self._classes = classes = len(predictions.classes)
        labels, scores = predictions.labels, predictions.scores
        truth = labels[:, np.newaxis] == np.arange(classes)
        confidence = scores.max(axis=1).astype(np.float64)

        self._confusion = self._tally(labels * classes + predictions.predicted, classes**2)
        # Only the mistakes of each one-vs-rest problem are tallied: the rest follows from the class sizes.
        wrong, output = np.nonzero((scores >= 0.5) != truth)
        self._misfired = self._tally(2 * output + truth[wrong, output], 2 * classes, rows=wrong)
        self._brier = self._tally(0, 1, ((scores - truth.astype(np.float64)) ** 2).sum(axis=1))
        self._gaps = self._tally(
            confidence_bins(confidence), BINS, confidence - (predictions.predicted == labels)
        )
        self._baselines = {
            name: self._tally(0, 1, rows=np.flatnonzero(predicted == labels))
            for name, predicted in predictions.baselines.items()
        }
        self._rankings = [_Ranking(scores[:, c], truth[:, c], parts, self._groups) for c in range(classes)]

    def _tally(self, cells: Any, count: int, values: Any = 1.0, rows: Any = slice(None)) -> sparse.csc_array:
        """Return the sum of ``values`` in each of a part's ``count`` cells, (parts x count, patients)."""
        where = (self._parts[rows] * count + cells, self._groups[rows])
        shape = (self._part_count * count, self.group_count)
        return sparse.csc_array(
            (np.broadcast_to(values, where[1].shape), where), shape=shape, dtype=np.float32
        )

    def _sums(self, tally: sparse.csc_array, weights: Values) -> Values:
        """Return (parts, weightings, cells)."""
        sums = (tally @ weights).astype(np.float64)
        return sums.reshape(self._part_count, -1, weights.shape[1]).swapaxes(1, 2)

    def once(self) -> Measures:
        """Return the measures with each patient counted once: (parts,), or (parts, classes)."""
        return {name: values[:, 0] for name, values in self(np.ones((self.group_count, 1))).items()}

    def __call__(self, weights: Values) -> Measures:
        """Return the measures under each column of ``weights``, which is (patients, weightings).

        Those of `OVERALL` and each ``baseline_NAME`` are (parts, weightings). Each ``class_NAME`` has a last
        axis of classes, and ``confusion`` has two: true, then predicted.
        """
        confusion = self._sums(self._confusion, weights)
        confusion = confusion.reshape(*confusion.shape[:2], self._classes, self._classes)
        sizes, tp = confusion.sum(axis=-1), np.einsum("...cc->...c", confusion)
        total = sizes.sum(axis=-1)
        others, fp = total[..., np.newaxis] - sizes, confusion.sum(axis=-2) - tp
        by_class = two_class(tp, sizes - tp, fp, others - fp)

        misfired = self._sums(self._misfired, weights)
        false_on, false_off = misfired[..., 0::2], misfired[..., 1::2]
        cells = (sizes - false_off, false_off, false_on, others - false_on)
        positive_side, negative_side = two_class(*cells), two_class(*cells[::-1])
        by_class["ovr_accuracy"] = positive_side["accuracy"]
        for name in ("precision", "sensitivity", "f1"):
            by_class[f"two_sided_{name}"] = (positive_side[name] + negative_side[name]) / 2
        pairs = np.stack([ranking.ordered_pairs(weights) for ranking in self._rankings], axis=-1)
        by_class["auc"] = ratio(pairs, sizes * others).clip(max=1)  # Resamples are summed in float32.

        return {
            "top1_accuracy": ratio(tp.sum(axis=-1), total),
            "ovr_accuracy": by_class["ovr_accuracy"].mean(axis=-1),
            "balanced_accuracy": defined_mean(by_class["sensitivity"], -1),
            "auc": defined_mean(by_class["auc"], -1),
            "f1": defined_mean(np.where(sizes > 0, by_class["f1"], np.nan), -1),
            "brier": ratio(self._sums(self._brier, weights)[..., 0], total),
            "ece": ratio(np.abs(self._sums(self._gaps, weights)).sum(axis=-1), total),
            "confusion": confusion,
            **{f"class_{name}": values for name, values in by_class.items()},
            **{
                f"baseline_{name}": ratio(self._sums(tally, weights)[..., 0], total)
                for name, tally in self._baselines.items()
            },
        }


class _Ranking:
    """Counts the (positive, negative) pairs that one class's score puts in the right order, a tie as half.

    Positives with no negative between them in score order form one level, and a good model has few levels.
    A running sum of steps then gives the negatives below each level: a negative steps it up at the next level,
    or by half at a level that it ties with, and down again where its part ends.
    """

    def __init__(
        self, scores: Values, truth: NDArray[np.bool_], parts: NDArray[np.int64], groups: NDArray[np.int64]
    ) -> None:
        order = np.lexsort((scores, parts))
        scores, truth, parts, groups = scores[order], truth[order], parts[order], groups[order]
        new_part = np.r_[True, parts[1:] != parts[:-1]]
        new_tie = new_part | np.r_[True, scores[1:] != scores[:-1]]
        ties, tie = np.flatnonzero(new_tie), np.cumsum(new_tie) - 1
        has_positive, has_negative = (np.logical_or.reduceat(side, ties) for side in (truth, ~truth))
        after_negative = np.r_[False, has_negative[:-1]]
        level = np.cumsum(new_part[ties] | has_positive & (has_negative | after_negative))[tie] - 1
        firsts = np.r_[level[new_part], level[-1] + 1]
        shape = (level[-1] + 2, groups.max() + 1)

        def matrix(values: Any, at: NDArray[np.int64], rows: NDArray[np.bool_]) -> sparse.csr_array:
            values = np.broadcast_to(values, rows.shape)[rows]
            return sparse.csr_array((values, (at[rows], groups[rows])), shape=shape, dtype=np.float32)

        tied = has_positive[tie] & ~truth
        self._steps = (
            matrix(1 - tied / 2, level + 1, ~truth)
            + matrix(0.5, level, tied)
            - matrix(1, firsts[parts + 1], ~truth & (parts < parts[-1]))
        )
        self._positives = matrix(1, level, truth)
        self._of_part = sparse.csr_array(
            (np.ones(firsts[-1], np.float32), np.arange(firsts[-1]), firsts),
            shape=(len(firsts) - 1, shape[0]),
        )

    def ordered_pairs(self, weights: Values) -> Values:
        """Return (parts, weightings)."""
        below = self._steps @ weights
        np.cumsum(below, axis=0, out=below)
        below *= self._positives @ weights
        return self._of_part @ below
