"""Evaluation, and what a run costs apart from training."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn import metrics

from benchmarks.timing import Result, median_seconds
from cxrprep.train.evaluation.bootstrap import RESAMPLES
from cxrprep.train.evaluation.predictions import Predictions
from cxrprep.train.evaluation.summary import summarise
from cxrprep.train.runs.comparison import compare
from cxrprep.train.runs.report import write_report
from cxrprep.train.runs.results import evaluate
from tests.train.evaluation.made_up import made_up
from tests.train.runs.small import moments, planned, trained

TIMED_RESAMPLES = 3
"""Of the alternative, whose time is scaled up: its resamples are independent and cost the same."""


def scikit_learn_resamples(p: Predictions) -> None:
    """Fewer measures than ours, and weights in place of copied rows, which is scikit-learn's quicker way."""
    rng, patients = np.random.default_rng(0), p.groups.max() + 1
    for _ in range(TIMED_RESAMPLES):
        weights = np.bincount(rng.integers(patients, size=patients), minlength=patients)[p.groups]
        for rows in (p.run == run for run in np.unique(p.run)):
            metrics.confusion_matrix(p.labels[rows], p.predicted[rows], sample_weight=weights[rows])
            for c in range(len(p.classes)):
                metrics.roc_auc_score(p.labels[rows] == c, p.scores[rows, c], sample_weight=weights[rows])


def intervals(images: int, runs: int, films: int) -> Result:
    p = made_up(images, runs=runs, films=films)
    ours, theirs = median_seconds(
        lambda: summarise(p), lambda: scikit_learn_resamples(p), repeats=3 if images < 5000 else 1
    )
    return Result(
        work=f"Measures, {RESAMPLES:,} resamples: {images * runs:,} predictions of {images // films:,} patients",
        seconds=ours,
        baseline="scikit-learn, confusion matrix and AUC only",
        baseline_seconds=theirs * RESAMPLES / TIMED_RESAMPLES,
        note=f"scikit-learn's time is scaled from {TIMED_RESAMPLES} resamples",
    )


def around_training(images: int) -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        cache = Path(folder, "cache")
        moments(cache, patients=images // 2, signal=2)
        run = trained(cache, Path(folder, "run"), folds=5)
        steps = {
            "Plan a run of five folds": lambda: planned(cache, folds=5),
            "Evaluate, with predictions.csv": lambda: evaluate(run),
            "Write the report": lambda: write_report(run),
            "Compare two runs": lambda: compare({"a": run, "b": run}),
        }
        for work, step in steps.items():
            start = time.process_time()
            step()
            yield Result(work=f"{work}: {images:,} images", seconds=time.process_time() - start)


def run(quick: bool) -> Iterator[Result]:
    yield intervals(600, 1, 2)
    yield intervals(7_700, 1, 2)
    if not quick:
        yield intervals(25_000, 10, 2)
        yield intervals(250_000, 1, 1)
    yield from around_training(2_000 if quick else 100_000)
