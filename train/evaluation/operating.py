"""How a test set fares at thresholds, and after a recalibration, that were learnt on other patients."""

from dataclasses import asdict, dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from cxrprep.train.evaluation.bootstrap import resample, resample_share
from cxrprep.train.evaluation.crossfit import CrossFit
from cxrprep.train.evaluation.curves import class_calibration
from cxrprep.train.evaluation.intervals import Json, Resampled, difference, estimate, json_numbers
from cxrprep.train.evaluation.predictions import Predictions
from cxrprep.train.evaluation.recalibration import Recalibration
from cxrprep.train.evaluation.thresholds import Target, choose_thresholds, images_counted, too_few

AT_THRESHOLD = {"sensitivity": "Sensitivity", "specificity": "Specificity", "ppv": "PPV", "npv": "NPV"}
"""The measures of one class at its threshold, with their titles."""

RECALIBRATED = ("brier", "ece", "top1_accuracy", "balanced_accuracy")
"""The measures that show what a recalibration does."""


@dataclass(frozen=True, kw_only=True)
class Thresholds:
    """Each class's threshold in each lesson of a test set. One that had no image to be chosen on is NaN."""

    target: Target
    fit: CrossFit
    values: NDArray[np.float64]
    """(lessons, classes)."""
    applied: NDArray[np.float64]
    """(predictions, classes)."""

    @classmethod
    def choose(cls, fit: CrossFit, target: Target) -> Self:
        """Choose each lesson's thresholds."""
        scores, labels = fit.held_out.scores, fit.held_out.labels
        values = np.array(
            [choose_thresholds(scores[learn], labels[learn], target) for learn, _ in fit.lessons]
        )
        applied = np.empty((sum(len(lesson.apply) for lesson in fit.lessons), scores.shape[1]))
        for lesson, thresholds in zip(fit.lessons, values, strict=True):
            applied[lesson.apply] = thresholds
        return cls(target=target, fit=fit, values=values, applied=applied)


def at_thresholds(predictions: Predictions, applied: NDArray[np.float64]) -> list[dict[str, Resampled]]:
    """Return each class's measures of `AT_THRESHOLD`, over the predictions that have a threshold for it."""
    truth, known = predictions.truth, predictions.known
    positive, negative = known & (predictions.scores >= applied), known & (predictions.scores < applied)
    called, right = positive | negative, positive == truth
    among = np.hstack([truth & called, ~truth & called, positive, negative])
    shares, classes = resample_share(predictions, np.tile(right, len(AT_THRESHOLD)), among), truth.shape[1]
    return [
        {name: shares.of_class(place * classes + c) for place, name in enumerate(AT_THRESHOLD)}
        for c in range(classes)
    ]


def operating_points(predictions: Predictions, thresholds: Thresholds) -> Json:
    """Return a summary's ``thresholds``."""
    target, fit, measures = thresholds.target, thresholds.fit, at_thresholds(predictions, thresholds.applied)
    labels, rows = fit.held_out.labels, fit.held_out.rows
    counts = [images_counted(labels[learn], rows[learn], len(measures), target) for learn, _ in fit.lessons]
    classes = {
        label: {"thresholds": json_numbers(thresholds.values[:, c]), "chosen_on": int(fewest)}
        | {name: estimate(each) for name, each in measures[c].items()}
        for c, (label, fewest) in enumerate(zip(predictions.classes, np.min(counts, axis=0), strict=True))
    }
    stated = [label for label, known in zip(classes, predictions.known.T, strict=True) if known.any()]
    notes = [note for label in stated for note in _shortfalls(label, classes[label], target)]
    return {"target": asdict(target), "learnt_on": fit.learnt_on, "classes": classes, "notes": notes}


def _shortfalls(label: str, point: Json, target: Target) -> list[str]:
    notes = []
    if point["chosen_on"] < target.fewest:
        notes.append(too_few(label, point["chosen_on"], target))
    if None in point["thresholds"]:
        notes.append(f"The measures of {label} leave out the images for which no threshold could be chosen.")
    reached = point[target.measure]
    if reached["value"] is not None and reached["interval"][1] < target.value:
        notes.append(
            f"The threshold of {label} clearly falls short of {target}: it gives {reached['value']:.1%}."
        )
    return notes


def recalibrated(predictions: Predictions, fit: CrossFit) -> Predictions:
    """Return the predictions with each lesson's recalibration applied."""
    scores = predictions.scores.copy()
    for learn, apply in fit.lessons:
        if len(learn):
            recalibration = Recalibration.fit(fit.held_out.scores[learn], fit.held_out.labels[learn])
            scores[apply] = recalibration(predictions.scores[apply])
    return replace(predictions, scores=scores)


def recalibration_effect(predictions: Predictions, fit: CrossFit) -> Json:
    """Return a summary's ``recalibration``."""
    predictions = replace(predictions, shortcuts={})
    changed = recalibrated(predictions, fit)
    before, after = resample(predictions, auc=False), resample(changed, auc=False)
    shown = [name for name in RECALIBRATED if name in after]
    return {
        "learnt_on": fit.learnt_on,
        "overall": {name: estimate(after[name]) for name in shown},
        # Noise can only raise the calibration error, so a difference of two has no valid interval.
        "change": {name: difference(after[name], before[name]) for name in shown if name != "ece"},
        "class_calibration": class_calibration(changed),
    }
