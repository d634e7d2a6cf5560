"""Everything that is reported about predictions of findings, laid out as `summary` lays out those of classes.

A rare finding seldom scores above 0.5, so accuracy says nothing of it. The model and the shortcuts are judged by AUC.
"""

from collections.abc import Mapping

import numpy as np

from cxrprep.train.evaluation.bootstrap import resample, resamples_for
from cxrprep.train.evaluation.curves import precision_recall
from cxrprep.train.evaluation.intervals import Json, Resampled, difference, estimate, json_numbers
from cxrprep.train.evaluation.measures import OF_FINDING, OF_FINDINGS
from cxrprep.train.evaluation.outside import OUTSIDE, outside_warning
from cxrprep.train.evaluation.predictions import Predictions
from cxrprep.train.evaluation.summary import by_fold, by_source, shortcuts_in, strongest, summarise, unbeaten


def summary_of(predictions: Predictions) -> Json:
    """Return the summary of some predictions, be they of classes or of findings."""
    return summarise_findings(predictions) if predictions.multi_label else summarise(predictions)


def summarise_findings(predictions: Predictions) -> Json:
    """Return each finding's measures and their means, beside the shortcuts, and by repeat, fold and source.

    Each of ``classes`` is a finding, with the ``images`` that have it and those in which it is ``stated``. One that
    cannot be scored has None for each figure, counts in no mean, and has the reason under ``unscored``.
    """
    measures, guesses = resample(predictions), ["chance", *predictions.shortcuts]
    present, stated = map(predictions.count_images, (predictions.truth, predictions.known))
    findings: Json = {}
    for c, name in enumerate(predictions.classes):
        own = {
            key.replace("class_", ""): each.of_class(c) for key, each in measures.items() if "class_" in key
        }
        findings[name] = {"images": int(present[c]), "stated": int(stated[c])}
        findings[name] |= {measure: estimate(own[measure]) for measure in OF_FINDING} | _beside(own, guesses)
    replicates = np.column_stack([measures[name].replicates for name in OF_FINDINGS])
    summary = {
        "multi_label": True,
        "images": len(np.unique(predictions.rows)),
        "patients": len(np.unique(predictions.groups)),
        "resamples": resamples_for(predictions),
        "overall": {name: estimate(measures[name]) for name in OF_FINDINGS},
        "headline": "auc",
        **_beside(measures, guesses),
        "classes": findings,
        "unscored": {
            name: _why_unscored(each) for name, each in findings.items() if each["auc"]["value"] is None
        },
        "repeats": [dict(zip(OF_FINDINGS, row, strict=True)) for row in json_numbers(replicates)],
        "folds": by_fold(predictions),
        "sources": by_source(predictions),
        "precision_recall": precision_recall(predictions, measures["class_average_precision"]),
    }
    return summary | {"verdict": _verdict(summary, robust=predictions.robust)}


def scored_findings(summary: Json) -> Json:
    """Return those of a summary's findings that have figures."""
    return {name: each for name, each in summary["classes"].items() if name not in summary["unscored"]}


def _beside(measures: Mapping[str, Resampled], guesses: list[str]) -> Json:
    """Return each shortcut's AUC with the model's ``lead``, and which is the strongest."""
    aucs: Json = {
        name: estimate(measures[f"{name}:auc"])
        | {"lead": difference(measures["auc"], measures[f"{name}:auc"])}
        for name in guesses
    }
    return {
        "baselines": {name: {"auc": auc} for name, auc in aucs.items()},
        "strongest_shortcut": strongest(
            {name: auc["value"] for name, auc in aucs.items() if auc["value"] is not None}
        ),
    }


def _why_unscored(finding: Json) -> str:
    if not finding["stated"]:
        return "these images are not labelled for it"
    return f"{'every' if finding['images'] else 'no'} image that is labelled for it has it"


def _verdict(summary: Json, *, robust: bool) -> str | None:
    if not (findings := scored_findings(summary)):
        return "No finding is both present and absent in these images, so nothing is scored."
    doubtful = [
        name for name, each in findings.items() if unbeaten(name, shortcuts_in(each["baselines"], "auc"))
    ]
    outside = {
        name: each["baselines"][OUTSIDE] for name, each in findings.items() if OUTSIDE in each["baselines"]
    }
    sentences = [
        unbeaten("In mean AUC, the model", shortcuts_in(summary["baselines"], "auc")),
        f"The model does not clearly beat every guess for {', '.join(doubtful)}." * bool(doubtful),
        outside_warning(outside, robust=robust, multi_label=True),
    ]
    return " ".join(filter(None, sentences)) or None
