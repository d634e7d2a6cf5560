"""Probabilities for raw files, prepared exactly as the training images were."""

import itertools
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from cxrprep.cache.recipes import LUNGS_FEATURE, Recipe
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.wording import counted
from cxrprep.train.evaluation.outside import OUTSIDE
from cxrprep.train.inference.adjustments import UNADJUSTED, Adjustments
from cxrprep.train.inference.ensemble import Ensemble, Extract
from cxrprep.train.learner import Step
from cxrprep.train.runs.folder import UNKNOWN
from cxrprep.train.runs.targets import CALLED, present_findings

FRONTAL_CHEST = "frontal_chest"
_BATCH = 128


def predict(
    ensemble: Ensemble,
    paths: Sequence[Path],
    extract: Extract,
    lungs: Recipe,
    progress: Callable[[Step], None] = lambda step: None,
    adjustments: Adjustments = UNADJUSTED,
) -> pd.DataFrame:
    """Return the rows of `cxrprep.predict`. A picture that cannot be read fails alone.

    ``lungs`` is the version of the lung mask that tells whether a picture is a frontal chest.
    """
    classes = ensemble.plan.classes
    pictures = extract([*ensemble.recipes, lungs], paths)
    rows, scores, frontal = [], [], []
    while batch := list(itertools.islice(pictures, _BATCH)):
        rows += [
            (str(each.path), "" if each.frame is None else str(each.frame), each.error or "")
            for each in batch
        ]
        frontal += [None if each.error else each.arrays[LUNGS_FEATURE].any() for each in batch]
        scores.append(np.full((len(batch), len(classes)), np.nan, dtype=np.float32))
        if good := [place for place, each in enumerate(batch) if not each.error]:
            scores[-1][good] = ensemble([batch[place].arrays for place in good])
        progress(Step(stage="predicted", done=len(rows), total=0))
    if not rows:
        raise InputError(f"There is no image in {', '.join(map(str, paths)) or 'an empty list'}.")
    table, probabilities = pd.DataFrame(rows, columns=["path", "frame", "error"]), np.concatenate(scores)
    errors, calls = table.pop("error"), {}
    if adjustments.thresholds is not None:
        positive = pd.DataFrame(probabilities >= adjustments.thresholds, columns=classes, dtype="boolean")
        unknown = zip(classes, np.isnan(adjustments.thresholds), strict=True)
        calls = {
            f"positive_{label}": positive[label].mask((errors != "") | unset) for label, unset in unknown
        }
    if adjustments.recalibration:
        probabilities = adjustments.recalibration(probabilities)
    if ensemble.plan.config.multi_label:
        predicted = present_findings(classes, probabilities >= CALLED)
    else:
        predicted = np.array(classes, object)[probabilities.argmax(axis=1)]
    return table.assign(
        predicted=np.where(errors == "", predicted, ""),
        **{f"p_{label}": probabilities[:, c] for c, label in enumerate(classes)},
        **calls,
        **{FRONTAL_CHEST: pd.array(frontal, dtype="boolean")},
        error=errors,
    )


def not_frontal_note(ensemble: Ensemble, table: pd.DataFrame) -> str:
    """Return a sentence on the pictures that are not frontal chests, unless the run's own were not either."""
    others = table["path"][~table[FRONTAL_CHEST].fillna(True)]
    if others.empty:
        return ""
    outside = ensemble.run.scores(ensemble.run.members(ensemble.fold)[0]).get(OUTSIDE)
    if outside is not None and outside[0, 0] == UNKNOWN:
        return ""
    return (
        f"Not a frontal chest radiograph, by the look of it: {counted(len(others), 'picture')}, such as "
        f"{others.iloc[0]} (see the column {FRONTAL_CHEST}). From a model of frontal chests, their scores mean nothing."
    )
