"""The measures of each subgroup of a test set, and its gap from the largest."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrprep.train.evaluation.banding import MISSING, RARE
from cxrprep.train.evaluation.bootstrap import resample
from cxrprep.train.evaluation.intervals import Json, Resampled, difference, estimate
from cxrprep.train.evaluation.operating import at_thresholds
from cxrprep.train.evaluation.predictions import Predictions

OF_SUBGROUPS = ("top1_accuracy", "balanced_accuracy", "auc")
_OF_CLASSES = ("sensitivity", "specificity", "auc")
_OF_FINDINGS = ("auc", "average_precision")
_NO_GAP = {"value": None, "sd": None, "interval": [None, None], "p": None}

Measured = dict[str, Resampled]


def by_subgroup(
    predictions: Predictions, subgroups: pd.Categorical, thresholds: NDArray[np.float64] | None
) -> Json:
    """Return one column's entry in a summary's ``subgroups``.

    Parameters
    ----------
    predictions : Predictions
        Of one test set.
    subgroups : Categorical
        Each prediction's subgroup.
    thresholds : (predictions, classes) array, optional
        Those applied to each prediction. They are the whole test set's, not chosen anew for each subgroup.
    """
    predictions = replace(predictions, shortcuts={})
    present = {
        str(name): _Subgroup(predictions.take(keep), None if thresholds is None else thresholds[keep])
        for code, name in enumerate(subgroups.categories)
        if (keep := subgroups.codes == code).any()
    }
    largest = max(present, key=lambda name: (name not in (MISSING, RARE), present[name].size))
    return {
        "reference": largest,
        "groups": {
            name: each.summary(None if name == largest else present[largest])
            for name, each in present.items()
        },
    }


class _Subgroup:
    def __init__(self, predictions: Predictions, thresholds: NDArray[np.float64] | None) -> None:
        measures, self.labels = resample(predictions), predictions.classes
        self.size, self.patients = (len(np.unique(each)) for each in (predictions.rows, predictions.groups))
        self.images = predictions.count_images(predictions.truth)
        overall, by_class = (
            (_OF_FINDINGS, _OF_FINDINGS) if predictions.multi_label else (OF_SUBGROUPS, _OF_CLASSES)
        )
        self.overall = {name: measures[name] for name in overall}
        self.classes = [
            {name: measures[f"class_{name}"].of_class(c) for name in by_class}
            for c in range(len(self.labels))
        ]
        self.in_means = np.isfinite(measures[f"class_{by_class[0]}"].replicates).any(axis=0)
        self.at_thresholds = [] if thresholds is None else at_thresholds(predictions, thresholds)

    def summary(self, reference: "_Subgroup | None") -> Json:
        overall = _estimates(self.overall, reference.overall if reference else {})
        if reference and (self.in_means != reference.in_means).any():
            # Means over different classes cannot be compared.
            for name in overall.keys() - {"top1_accuracy"}:
                overall[name]["gap"] = _NO_GAP
        classes = {}
        for c, label in enumerate(self.labels):
            classes[label] = _estimates(self.classes[c], reference.classes[c] if reference else {})
            classes[label]["images"] = int(self.images[c])
            if self.at_thresholds:
                others = reference.at_thresholds[c] if reference else {}
                classes[label]["at_threshold"] = _estimates(self.at_thresholds[c], others)
        return {
            "images": self.size,
            "patients": self.patients,
            "overall": overall,
            "classes": classes,
        }


def _estimates(measures: Measured, reference: Mapping[str, Resampled]) -> Json:
    return {
        name: estimate(each)
        | {"gap": difference(each, reference[name], paired=False) if reference else _NO_GAP}
        for name, each in measures.items()
    }
