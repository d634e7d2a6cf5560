"""Everything that is reported about one set of predictions, as plain JSON values."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from cxrprep.manifests.wording import one_of
from cxrprep.train.evaluation.bootstrap import RESAMPLES, resample
from cxrprep.train.evaluation.classes import guess_by_chance, headline_measure, positive_class
from cxrprep.train.evaluation.finding_measures import scorer_of
from cxrprep.train.evaluation.intervals import Json as Json
from cxrprep.train.evaluation.intervals import Resampled, difference, estimate
from cxrprep.train.evaluation.intervals import json_numbers as json_numbers
from cxrprep.train.evaluation.measures import (
    BINARY_MEASURES,
    BINS,
    OF_FINDING,
    OF_FINDINGS,
    OVERALL,
    Measures,
    Scorer,
    confidence_bins,
    ratio,
)
from cxrprep.train.evaluation.outside import OUTSIDE, outside_warning, summarise_outside
from cxrprep.train.evaluation.predictions import Predictions, renumber

SHORTCUTS = {
    "chance": "chance",
    "source": "the source alone",
    "thumbnail": "thumbnails alone",
    "histogram": "histograms alone",
    "metadata": "file metadata alone",
    OUTSIDE: "what is outside the lungs",
}
"""What a score is set beside, as a sentence names it."""


def summarise(predictions: Predictions, resamples: int = RESAMPLES) -> Json:
    """Return the measures overall and by class, repeat, fold and source, beside the shortcuts.

    Parameters
    ----------
    predictions : Predictions
        Of the held-out folds, or of one external test set.
    resamples : int
        Of the patients, for the intervals.

    Returns
    -------
    dict
        An estimate in it is ``{"value", "sd", "interval"}``: the mean and the sample deviation over the
        replicates, and the 95% interval. What is undefined is None.
    """
    classes = predictions.classes
    guesses = {"chance": guess_by_chance(predictions.labels), **predictions.shortcuts}
    replicates = Scorer(predictions, predictions.replicate).once()
    measures = resample(replace(predictions, shortcuts=guesses), resamples)
    headline = headline_measure(predictions.labels)
    shortcuts = {
        name: _beside(measures, name, "top1_accuracy")
        | {"balanced_accuracy": _beside(measures, name, "balanced_accuracy")}
        for name in guesses
    }
    outside = summarise_outside(predictions, resamples)
    verdicts = [verdict(shortcuts, headline), outside_warning(outside, robust=predictions.robust)]
    confusion = replicates["confusion"].sum(axis=0).round().astype(int)
    return {
        "images": len(np.unique(predictions.rows)),
        "patients": len(np.unique(predictions.groups)),
        "resamples": resamples,
        "overall": {name: estimate(measures[name]) for name in OVERALL},
        "headline": headline,
        "baselines": shortcuts,  # The key that released runs have.
        "strongest_shortcut": strongest(
            {name: each["value"] for name, each in shortcuts_in(shortcuts, headline).items()}
        ),
        "verdict": " ".join(filter(None, verdicts)) or None,
        "outside_lungs": outside,
        "classes": {
            label: {"images": len(np.unique(predictions.rows[predictions.labels == c]))}
            | {
                name.removeprefix("class_"): estimate(each.of_class(c))
                for name, each in measures.items()
                if name.startswith("class_")
            }
            for c, label in enumerate(classes)
        },
        "positive_class": positive_class(classes),
        "confusion": confusion.tolist(),
        "never_predicted": [
            label for c, label in enumerate(classes) if confusion[c].any() > confusion[:, c].any()
        ],
        "repeats": [_row(replicates, index, classes) for index in range(len(replicates["auc"]))],
        "folds": by_fold(predictions),
        "sources": by_source(predictions),
        "calibration": _calibration(predictions),
    }


def shortcuts_in(shortcuts: Json, measure: str) -> Json:
    """Return each of a summary's ``baselines`` in top-1 or in balanced accuracy, with the model's ``lead``."""
    return {name: each if measure == "top1_accuracy" else each[measure] for name, each in shortcuts.items()}


def strongest(scores: Mapping[str, float]) -> str | None:
    """Return the shortcut with the highest score, chance aside, or None if none is known."""
    return max((name for name in scores if name != "chance"), key=scores.__getitem__, default=None)


def verdict(shortcuts: Json, measure: str) -> str | None:
    """Return one sentence on the shortcuts that the model does not beat, or None if it beats all that are known."""
    if shortcuts["chance"]["value"] == 1:
        return "These images are all of one class, so they test only its sensitivity, and no guess can be beaten."
    subject = "The model" if measure == "top1_accuracy" else "In balanced accuracy, the model"
    return unbeaten(subject, shortcuts_in(shortcuts, measure))


def unbeaten(subject: str, shortcuts: Json) -> str | None:
    """Return a sentence on those of the shortcuts, in one measure, over which the model has no clear ``lead``."""
    leads = {SHORTCUTS[name]: each["lead"] for name, each in shortcuts.items()}
    behind = [name for name, lead in leads.items() if lead["value"] <= 0]
    unclear = [name for name, lead in leads.items() if lead["value"] > 0 >= (lead["interval"][0] or 0)]
    clauses = []
    if behind:
        clauses.append(f"does not beat {one_of(behind)}")
    if unclear:
        clauses.append(f"does not clearly beat {one_of(unclear)} (the 95% interval of its lead holds 0)")
    return f"{subject} {', and '.join(clauses)}." if clauses else None


def _beside(measures: dict[str, Resampled], shortcut: str, measure: str) -> Json:
    guessed = measures[f"{shortcut}:{measure}"]
    return estimate(guessed) | {"lead": difference(measures[measure], guessed)}


def _row(measures: Measures, index: int, classes: tuple[str, ...]) -> Json:
    overall, by_class = (OVERALL, BINARY_MEASURES) if "confusion" in measures else (OF_FINDINGS, OF_FINDING)
    return {name: json_numbers(measures[name][index]) for name in overall} | {
        "classes": {
            label: {name: json_numbers(measures[f"class_{name}"][index, c]) for name in by_class}
            for c, label in enumerate(classes)
        }
    }


def by_fold(predictions: Predictions) -> list[Json]:
    """Return the measures of each member's own predictions."""
    measures = scorer_of(replace(predictions, shortcuts={}), predictions.member).once()
    _, firsts, sizes = np.unique(predictions.member, return_index=True, return_counts=True)
    return [
        {"run": int(predictions.repeat[first]), "fold": int(predictions.fold[first]), "images": int(size)}
        | _row(measures, index, predictions.classes)
        for index, (first, size) in enumerate(zip(firsts, sizes, strict=True))
    ]


def by_source(predictions: Predictions) -> Json:
    """Return the measures of each source's images, averaged over the replicates."""
    names, sources = np.unique(predictions.sources, return_inverse=True)
    subsets = renumber(sources * (predictions.replicate.max() + 1) + predictions.replicate)
    firsts = np.searchsorted(sources[np.unique(subsets, return_index=True)[1]], np.arange(len(names)))
    means = {
        name: ratio(
            np.add.reduceat(np.nan_to_num(values), firsts), np.add.reduceat(np.isfinite(values), firsts)
        )
        for name, values in scorer_of(replace(predictions, shortcuts={}), subsets).once().items()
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
        "confidence": json_numbers(ratio(np.bincount(bins, confidence, BINS), counts)),
        "accuracy": json_numbers(ratio(np.bincount(bins, right, BINS), counts)),
    }
