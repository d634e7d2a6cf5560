"""What follows from the order of one class's scores, under any weighting of the patients."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Values = NDArray[np.floating[Any]]


class Ranking:
    """Counts the (positive, negative) pairs that one class's score puts in the right order, a tie as half.

    Positives with no negative between them in score order form one level, and a good model has few levels.
    A running sum of steps then gives the negatives below each level: a negative steps it up at the next level,
    or by half at a level that it ties with, and down again where its subset ends.
    """

    def __init__(
        self,
        scores: Values,
        truth: NDArray[np.bool_],
        subsets: NDArray[np.int64],
        groups: NDArray[np.int64],
        patients: int,
    ) -> None:
        order = np.argsort(scores)  # With the next line's radix sort, a third of the time of lexsort.
        order = order[np.argsort(subsets[order].astype(np.min_scalar_type(subsets.max())), kind="stable")]
        scores, truth, subsets, groups = scores[order], truth[order], subsets[order], groups[order]
        new_subset = np.r_[True, subsets[1:] != subsets[:-1]]
        new_tie = new_subset | np.r_[True, scores[1:] != scores[:-1]]
        ties, tie = np.flatnonzero(new_tie), np.cumsum(new_tie) - 1
        has_positive, has_negative = (np.logical_or.reduceat(side, ties) for side in (truth, ~truth))
        after_negative = np.r_[False, has_negative[:-1]]
        level = np.cumsum(new_subset[ties] | has_positive & (has_negative | after_negative))[tie] - 1
        firsts = np.r_[level[new_subset], level[-1] + 1]
        shape = (level[-1] + 2, patients)

        def matrix(values: Any, at: NDArray[np.int64], rows: NDArray[np.bool_]) -> sparse.csr_array:
            values = np.broadcast_to(values, rows.shape)[rows]
            return sparse.csr_array((values, (at[rows], groups[rows])), shape=shape, dtype=np.float32)

        tied = has_positive[tie] & ~truth
        self._steps = (
            matrix(1 - tied / 2, level + 1, ~truth)
            + matrix(0.5, level, tied)
            - matrix(1, firsts[subsets + 1], ~truth & (subsets < subsets[-1]))
        )
        self._positives = matrix(1, level, truth)
        self._of_subset = sparse.csr_array(
            (np.ones(firsts[-1], np.float32), np.arange(firsts[-1]), firsts),
            shape=(len(firsts) - 1, shape[0]),
        )

    def ordered_pairs(self, weights: Values) -> Values:
        """Return (subsets, weightings)."""
        below = self._steps @ weights
        np.cumsum(below, axis=0, out=below)
        below *= self._positives @ weights
        return self._of_subset @ below


class PrecisionCurve:
    """A precision-recall curve under any weighting of the patients.

    Recall rises only at a positive's score, so those are the curve's steps, from the highest down. Each image is
    tallied at the first step that calls it positive.
    """

    def __init__(
        self, scores: Values, truth: NDArray[np.bool_], groups: NDArray[np.int64], patients: int
    ) -> None:
        steps = np.unique(-scores[truth])
        step = np.searchsorted(steps, -scores)
        self._found, self._called = (
            sparse.csr_array(
                (np.ones(rows.sum(), np.float32), (step[rows], groups[rows])), (len(steps), patients)
            )
            for rows in (truth, step < len(steps))
        )

    def average_precision(self, weights: Values) -> Values:
        """Return the mean of the precision at each positive, for each column of ``weights``."""
        found, called = self._found @ weights, self._called @ weights
        precision = found.cumsum(axis=0) / np.maximum(called.cumsum(axis=0), 1)
        with np.errstate(invalid="ignore"):  # NaN without a positive.
            return (found * precision).sum(axis=0, dtype=np.float64) / found.sum(axis=0)

    def at(self, recalls: Values) -> Values:
        """Return the precision at the first step that reaches each recall."""
        found, called = (
            tally.sum(axis=1, dtype=np.float64).cumsum() for tally in (self._found, self._called)
        )
        if not len(found):
            return np.full(len(recalls), np.nan)
        return (found / called)[np.searchsorted(found / found[-1], recalls)]
