"""Intervals from resampling patients, because one patient's images are not independent."""

import warnings
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from cxrprep.train.evaluation.measures import Measures, Scorer, Values, defined_mean
from cxrprep.train.evaluation.predictions import Predictions

RESAMPLES = 1000
_BLOCK = 4_000_000
"""Rows times resamples that are scored at once, which bounds the memory."""


def patient_weights(patients: int, resamples: int, block: int, seed: int) -> Iterator[NDArray[np.float32]]:
    """Yield how often each patient is drawn in each resample, in blocks of (patients, at most ``block``)."""
    rng = np.random.default_rng(seed)
    for start in range(0, resamples, block):
        counts = np.empty((min(block, resamples - start), patients), dtype=np.uint8)
        for row in counts:
            row[:] = np.bincount(rng.integers(patients, size=patients), minlength=patients)
        yield np.ascontiguousarray(counts.T).astype(np.float32)


def resample(predictions: Predictions, resamples: int = RESAMPLES, seed: int = 0) -> Measures:
    """Return each measure, averaged over the repeats, in each resample: (resamples, ...).

    The draws depend on the number of patients and the seed alone, so two models' resamples are paired.
    """
    scorer = Scorer(predictions, predictions.repeat)
    block = max(16, _BLOCK // len(predictions.labels))
    blocks = [
        {name: defined_mean(values, 0) for name, values in scorer(weights).items() if name != "confusion"}
        for weights in patient_weights(scorer.group_count, resamples, block, seed)
    ]
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


def interval(resampled: Values) -> Values:
    """Return the 95% percentile interval along the first axis, as a last axis of (low, high)."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # An undefined measure stays NaN.
        return np.moveaxis(np.nanpercentile(resampled, [2.5, 97.5], axis=0), 0, -1)
