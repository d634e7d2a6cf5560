"""Each class's precision-recall curve and reliability curve, against the rest."""

import numpy as np

from cxrprep.train.evaluation.bootstrap import resample_measure
from cxrprep.train.evaluation.intervals import Json, Resampled, estimate, json_numbers
from cxrprep.train.evaluation.measures import BINS, Values, confidence_bins, defined_mean, ratio
from cxrprep.train.evaluation.predictions import Predictions, renumber
from cxrprep.train.evaluation.ranking import PrecisionCurve

RECALLS = np.arange(101) / 100
"""Where a precision-recall curve is recorded."""

_RESAMPLES = 200
"""Every evaluation pays for these, and they need only give a variance."""


def precision_recall(predictions: Predictions, measure: Resampled | None = None) -> Json:
    """Return each class's average precision, and its curve as the mean of the replicates' curves.

    The ``measure`` is that average precision, if it has been resampled already.
    """
    truth, known, groups = predictions.truth, predictions.known, renumber(predictions.groups)
    patients = int(groups.max()) + 1
    replicates = [np.flatnonzero(predictions.replicate == each) for each in np.unique(predictions.replicate)]
    curves = [
        [
            PrecisionCurve(scores[rows], own[rows], groups[rows], patients)
            for rows in (each[stated[each]] for each in replicates)
        ]
        for scores, own, stated in zip(predictions.scores.T, truth.T, known.T, strict=True)
    ]

    def averages(weights: Values) -> Values:
        return np.stack([[curve.average_precision(weights) for curve in each] for each in curves], axis=-1)

    measure = measure or resample_measure(predictions, averages, truth, _RESAMPLES)
    return {
        label: {
            "average_precision": estimate(measure.of_class(c)),
            "prevalence": json_numbers(ratio(truth[:, c].sum(), known[:, c].sum())),
            "recall": RECALLS.tolist(),
            "precision": json_numbers(defined_mean(np.array([curve.at(RECALLS) for curve in curves[c]]), 0)),
        }
        for c, label in enumerate(predictions.classes)
    }


def class_calibration(predictions: Predictions) -> Json:
    """Return how often each class is the true one in each bin of its score, and the errors of those scores."""
    calibration = {}
    for c, (label, known) in enumerate(zip(predictions.classes, predictions.known.T, strict=True)):
        scores, truth = predictions.scores[known, c].astype(np.float64), predictions.truth[known, c]
        replicate = predictions.replicate[known]
        sizes, cells = np.bincount(replicate), replicate * BINS + confidence_bins(scores)
        counts, expected, observed = (
            np.bincount(cells, each, len(sizes) * BINS).reshape(-1, BINS) for each in (None, scores, truth)
        )
        calibration[label] = {
            "predictions": counts.sum(axis=0).tolist(),
            "score": json_numbers(ratio(expected.sum(axis=0), counts.sum(axis=0))),
            "observed": json_numbers(ratio(observed.sum(axis=0), counts.sum(axis=0))),
            "mean_score": json_numbers(defined_mean(scores, 0)),
            "brier": json_numbers(
                defined_mean(ratio(np.bincount(replicate, (scores - truth) ** 2), sizes), 0)
            ),
            "ece": json_numbers(defined_mean(ratio(np.abs(expected - observed).sum(axis=1), sizes), 0)),
        }
    return calibration
