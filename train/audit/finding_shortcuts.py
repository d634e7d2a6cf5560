"""The `shortcuts` for findings. Each guesses a finding against the rest, from the images where it is not masked."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrprep.manifests.findings import MASKED, finding_names, finding_targets, whole_targets
from cxrprep.train.audit.shortcuts import (
    Folds,
    SourceModel,
    class_probabilities,
    held_out_predictions,
    own_folds,
)
from cxrprep.train.evaluation.bootstrap import resample
from cxrprep.train.evaluation.intervals import Json, estimate

Numbers = NDArray[np.int64]
Scores = NDArray[np.float32]
"""(held-out images, findings), in the order of `held_out`."""


def findings_from_source(sources: pd.DataFrame, targets: Numbers, folds: Folds) -> Scores:
    """Score each finding from the columns of ``sources``. A source that was not trained on gives 0.5."""
    model = SourceModel(sources)

    def guess(truth: Numbers, train: Numbers, test: Numbers) -> NDArray[Any]:
        scores = model.scores(truth, 2, train)
        return np.where(scores.any(axis=1), scores[:, 1], 0.5)[model.of_image[test]]

    return _each_finding(guess, targets, folds)


def findings_from_numbers(numbers: NDArray[np.floating], targets: Numbers, folds: Folds) -> Scores:
    """Score each finding by logistic regression on the standardised columns of ``numbers`` (images, columns)."""
    return _each_finding(
        lambda truth, *fold: class_probabilities(numbers, truth, 2, [fold])[:, 1], targets, folds
    )


def measure_findings(
    manifest: pd.DataFrame,
    groups: Numbers,
    sources: pd.DataFrame,
    summaries: Mapping[str, NDArray[np.float32]],
) -> Json:
    """Return, for each finding of a manifest, the held-out ``auc`` of each shortcut that can be tried."""
    names = finding_names(manifest)
    targets = whole_targets(finding_targets(manifest, names))
    if not names or not (folds := own_folds(targets, groups, manifest["source"])):
        return {}
    guesses = {} if sources.empty else {"source": findings_from_source(sources, targets, folds)}
    stated = (targets != MASKED).any(axis=1)
    for name, values in summaries.items():
        if not np.isnan(values[stated]).any():
            guesses[name] = findings_from_numbers(np.nan_to_num(values), targets, folds)
    no_model = np.full(targets.shape, 0.5, np.float32)
    measures = resample(
        replace(held_out_predictions(names, targets, no_model, groups, folds), shortcuts=guesses)
    )
    return {
        name: {guess: {"auc": estimate(measures[f"{guess}:class_auc"].of_class(c))} for guess in guesses}
        for c, name in enumerate(names)
    }


def _each_finding(guess: Callable[..., NDArray[Any]], targets: Numbers, folds: Folds) -> Scores:
    """Call ``guess(truth, train, test)`` for each finding and fold. With only one side to learn from, it is 0.5."""
    scores = [np.full((len(test), targets.shape[1]), 0.5, np.float32) for _, test in folds]
    for c, truth in enumerate(np.ascontiguousarray(targets.T)):
        for (train, test), own in zip(folds, scores, strict=True):
            if 0 in truth[train] and 1 in truth[train]:
                own[:, c] = guess(truth, train[truth[train] != MASKED], test)
    return np.concatenate(scores)
