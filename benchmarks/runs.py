"""Every measure with its interval, beside scikit-learn."""

from collections.abc import Iterator

import numpy as np
from sklearn import metrics

from benchmarks.timing import Result, median_seconds
from cxrprep.train.evaluation.bootstrap import RESAMPLES
from cxrprep.train.evaluation.predictions import Predictions
from cxrprep.train.evaluation.summary import summarise
from tests.train.evaluation.made_up import made_up

TIMED_RESAMPLES = 3
"""Of the alternative, whose time is scaled up: its resamples are independent and cost the same."""


def scikit_learn_resamples(p: Predictions) -> None:
    """Fewer measures than ours, and weights in place of copied rows, which is scikit-learn's quicker way."""
    rng, patients = np.random.default_rng(0), p.groups.max() + 1
    for _ in range(TIMED_RESAMPLES):
        weights = np.bincount(rng.integers(patients, size=patients), minlength=patients)[p.groups]
        for rows in (p.repeat == repeat for repeat in np.unique(p.repeat)):
            metrics.confusion_matrix(p.labels[rows], p.predicted[rows], sample_weight=weights[rows])
            for c in range(len(p.classes)):
                metrics.roc_auc_score(p.labels[rows] == c, p.scores[rows, c], sample_weight=weights[rows])


def intervals(images: int, repeats: int, films: int) -> Result:
    p = made_up(images, repeats=repeats, films=films)
    ours, theirs = median_seconds(
        lambda: summarise(p), lambda: scikit_learn_resamples(p), repeats=3 if images < 5000 else 1
    )
    return Result(
        work=f"Measures, {RESAMPLES:,} resamples: {images * repeats:,} predictions of {images // films:,} patients",
        seconds=ours,
        baseline="scikit-learn, confusion matrix and AUC only",
        baseline_seconds=theirs * RESAMPLES / TIMED_RESAMPLES,
        note=f"scikit-learn's time is scaled from {TIMED_RESAMPLES} resamples",
    )


def run(quick: bool) -> Iterator[Result]:
    yield intervals(600, 1, 2)
    yield intervals(7_700, 1, 2)
    if not quick:
        yield intervals(25_000, 10, 2)
        yield intervals(250_000, 1, 1)
