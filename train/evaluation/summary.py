"""Everything that is reported about one set of predictions, as plain JSON values."""

from dataclasses import replace
from typing import Any

import numpy as np

from cxrprep.train.evaluation.bootstrap import RESAMPLES, interval, resample
from cxrprep.train.evaluation.measures import (
    BINS,
    OVERALL,
    Measures,
    Scorer,
    Values,
    confidence_bins,
    mean_and_deviation,
    ratio,
)
from cxrprep.train.evaluation.predictions import Predictions, renumber

Json = dict[str, Any]

BASELINES = {"chance": "chance", "source": "the source alone", "thumbnail": "thumbnails alone"}
"""What a score is set beside, as a sentence names it."""

SEVEN = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "precision": "Precision",
    "accuracy": "Accuracy",
    "f1": "F1",
    "mcc": "MCC",
    "fmi": "FMI",
    "auc": "AUC",
}
"""The DSSAE paper's seven measures and AUC, with their titles."""


def summarise(predictions: Predictions, resamples: int = RESAMPLES) -> Json:
    """Return the measures overall and by class, repeat, fold and source, beside the baselines.

    An estimate is ``{"value", "sd", "interval"}``: the mean and the sample deviation over the repeats, and
    the 95% interval from resampling patients. What is undefined is None.
    """
    classes = predictions.classes
    commonest = np.full_like(predictions.labels, np.bincount(predictions.labels).argmax())
    predictions = replace(predictions, baselines={"chance": commonest, **predictions.baselines})
    repeats, resampled = Scorer(predictions, predictions.repeat).once(), resample(predictions, resamples)
    estimates = {name: _estimates(repeats[name], resampled[name]) for name in resampled}
    baselines = {
        name: estimates[f"baseline_{name}"][0] | {"lead": _lead(repeats, resampled, f"baseline_{name}")}
        for name in predictions.baselines
    }
    confusion = repeats["confusion"].sum(axis=0).round().astype(int)
    return {
        "images": len(np.unique(predictions.rows)),
        "patients": len(np.unique(predictions.groups)),
        "resamples": resamples,
        "overall": {name: estimates[name][0] for name in OVERALL},
        "baselines": baselines,
        "verdict": verdict(baselines),
        "classes": {
            label: {"images": len(np.unique(predictions.rows[predictions.labels == c]))}
            | {
                name.removeprefix("class_"): each[c]
                for name, each in estimates.items()
                if name.startswith("class_")
            }
            for c, label in enumerate(classes)
        },
        "positive_class": "covid19" if "covid19" in classes else classes[-1],
        "confusion": confusion.tolist(),
        "never_predicted": [
            label for c, label in enumerate(classes) if confusion[c].any() > confusion[:, c].any()
        ],
        "repeats": [_row(repeats, index, classes) for index in range(len(repeats["auc"]))],
        "folds": _by_fold(predictions),
        "sources": _by_source(predictions),
        "calibration": _calibration(predictions),
    }


def verdict(baselines: Json) -> str | None:
    """Return one sentence on the baselines that the model does not beat, or None if it beats them all."""
    leads = {BASELINES[name]: baseline["lead"] for name, baseline in baselines.items()}
    behind = [name for name, lead in leads.items() if lead["value"] <= 0]
    unclear = [name for name, lead in leads.items() if lead["value"] > 0 >= lead["interval"][0]]
    clauses = []
    if behind:
        clauses.append(f"does not beat {' or '.join(behind)}")
    if unclear:
        clauses.append(f"does not clearly beat {' or '.join(unclear)} (its lead is within the 95% interval)")
    return f"The model {', and '.join(clauses)}." if clauses else None


def plain(values: Any) -> Any:
    """Return a number or an array as JSON holds it, with None for NaN."""
    values = np.asarray(values, dtype=np.float64)
    return np.where(np.isfinite(values), values.astype(object), np.array(None)).tolist()


def _estimates(repeats: Values, resampled: Values) -> list[Json]:
    """Return an estimate for each class, or a list of one for a measure of them all."""
    repeats, resampled = repeats.reshape(len(repeats), -1), resampled.reshape(len(resampled), -1)
    mean, deviation = mean_and_deviation(repeats)
    return [
        {"value": value, "sd": sd, "interval": bounds}
        for value, sd, bounds in zip(plain(mean), plain(deviation), plain(interval(resampled)), strict=True)
    ]


def _lead(repeats: Measures, resampled: Measures, baseline: str) -> Json:
    # Rounded, so that a model and a baseline with the same number right are level.
    differences = (np.round(each["top1_accuracy"] - each[baseline], 12) for each in (repeats, resampled))
    return _estimates(*differences)[0]


def _row(measures: Measures, index: int, classes: tuple[str, ...]) -> Json:
    return {name: plain(measures[name][index]) for name in OVERALL} | {
        "classes": {
            label: {name: plain(measures[f"class_{name}"][index, c]) for name in SEVEN}
            for c, label in enumerate(classes)
        }
    }


def _by_fold(predictions: Predictions) -> list[Json]:
    measures = Scorer(predictions, predictions.model).once()
    _, firsts, sizes = np.unique(predictions.model, return_index=True, return_counts=True)
    return [
        {"run": int(predictions.run[first]), "fold": int(predictions.fold[first]), "images": int(size)}
        | _row(measures, index, predictions.classes)
        for index, (first, size) in enumerate(zip(firsts, sizes, strict=True))
    ]


def _by_source(predictions: Predictions) -> Json:
    names, sources = np.unique(predictions.sources, return_inverse=True)
    parts = renumber(sources * (predictions.repeat.max() + 1) + predictions.repeat)
    firsts = np.searchsorted(sources[np.unique(parts, return_index=True)[1]], np.arange(len(names)))
    means = {
        name: ratio(
            np.add.reduceat(np.nan_to_num(values), firsts), np.add.reduceat(np.isfinite(values), firsts)
        )
        for name, values in Scorer(predictions, parts).once().items()
    }
    sizes = np.bincount(sources[np.unique(predictions.rows, return_index=True)[1]])
    return {
        str(name): {"images": int(sizes[index])} | _row(means, index, predictions.classes)
        for index, name in enumerate(names)
    }


def _calibration(predictions: Predictions) -> Json:
    """Return the reliability curve of the predicted class's score."""
    confidence = predictions.scores.max(axis=1)
    bins = confidence_bins(confidence)
    counts = np.bincount(bins, minlength=BINS)
    right = predictions.predicted == predictions.labels
    return {
        "predictions": counts.tolist(),
        "confidence": plain(ratio(np.bincount(bins, confidence, BINS), counts)),
        "accuracy": plain(ratio(np.bincount(bins, right, BINS), counts)),
    }
