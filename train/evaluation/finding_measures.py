"""The measures of findings. Each finding is a two-class task over the images in which it is not masked."""

import numpy as np
from numpy.typing import NDArray

from cxrprep.train.evaluation.measures import Measures, Scorer, Tallies, Values, defined_mean, ratio
from cxrprep.train.evaluation.predictions import Predictions, renumber
from cxrprep.train.evaluation.ranking import PrecisionCurve, Ranking


def scorer_of(predictions: Predictions, subsets: NDArray[np.int64], *, auc: bool = True) -> Tallies:
    """Return what measures these predictions, be they of classes or of findings. Classes can do without ``auc``."""
    return (
        FindingScorer(predictions, subsets)
        if predictions.multi_label
        else Scorer(predictions, subsets, auc=auc)
    )


class FindingScorer(Tallies):
    """The measures of `OF_FINDING` and their means, and each shortcut's AUC.

    A finding has no measure in a subset that lacks images with it, or images without it.
    """

    def __init__(self, predictions: Predictions, subsets: NDArray[np.int64]) -> None:
        super().__init__(predictions, subsets)
        self._shortcuts = list(predictions.shortcuts)
        self._findings = [self._prepare(predictions, c) for c in range(len(predictions.classes))]
        rows, finding = np.nonzero(predictions.known)
        truth, count = predictions.truth[rows, finding], len(predictions.classes)
        self._sides = self._tally(2 * finding + truth, 2 * count, rows=rows)
        self._errors = self._tally(finding, count, (predictions.scores[rows, finding] - truth) ** 2, rows)

    def _prepare(
        self, predictions: Predictions, c: int
    ) -> tuple[NDArray[np.int64], list[Ranking], list[PrecisionCurve]]:
        """Return the subsets that state a finding, the model's and each shortcut's ranking, and each subset's curve."""
        rows = np.flatnonzero(predictions.known[:, c])
        rows = rows[np.argsort(self._subsets[rows], kind="stable")]
        stating, firsts = np.unique(self._subsets[rows], return_index=True)
        if not len(rows):
            return stating, [], []
        truth, groups, subsets = predictions.truth[rows, c], self._groups[rows], renumber(self._subsets[rows])
        scores = [each[rows, c] for each in (predictions.scores, *predictions.shortcuts.values())]
        parts = zip(*(np.split(each, firsts[1:]) for each in (scores[0], truth, groups)), strict=True)
        return (
            stating,
            [Ranking(each, truth, subsets, groups, self.group_count) for each in scores],
            [PrecisionCurve(own, present, patients, self.group_count) for own, present, patients in parts],
        )

    def __call__(self, weights: Values) -> Measures:
        """Return each ``class_NAME``, (subsets, weightings, findings), and its mean over the findings as ``NAME``.

        A shortcut has those of its AUC, such as ``source:class_auc`` and ``source:auc``, and so has ``chance``.
        """
        sides = self._sums(self._sides, weights)
        absent, present = sides[..., 0::2], sides[..., 1::2]
        pairs, precision = np.zeros((1 + len(self._shortcuts), *present.shape)), np.zeros(present.shape)
        for c, (stating, rankings, curves) in enumerate(self._findings):
            for own, ranking in zip(pairs, rankings, strict=False):
                own[stating, :, c] = ranking.ordered_pairs(weights)
            for subset, curve in zip(stating, curves, strict=True):
                precision[subset, :, c] = curve.average_precision(weights)
        model, *guessed = ratio(pairs, absent * present).clip(max=1)  # Resamples are summed in float32.
        by_finding = {
            ("", "auc"): model,
            ("", "average_precision"): precision,
            ("", "brier"): ratio(self._sums(self._errors, weights), absent + present),
            ("chance:", "auc"): np.full(model.shape, 0.5),
            **{(f"{name}:", "auc"): auc for name, auc in zip(self._shortcuts, guessed, strict=True)},
        }
        measures = {}
        for (of, name), values in by_finding.items():
            measures[f"{of}class_{name}"] = defined = np.where(np.isnan(model), np.nan, values)
            measures[f"{of}{name}"] = defined_mean(defined, -1)
        return measures
