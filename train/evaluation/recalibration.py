"""Platt scaling of each class's score, so that it can be read as a probability."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from cxrprep.manifests.findings import MASKED, as_targets

MARGIN = 1e-4
"""Scores are kept this far from 0 and 1, where the logit would magnify float32's rounding."""


@dataclass(frozen=True)
class Recalibration:
    """``expit(slope * logit(score) + intercept)`` for each class, then divided by the sum over the classes."""

    slopes: NDArray[np.float64]
    intercepts: NDArray[np.float64]
    multi_label: bool = False
    """Whether they are findings, which are not divided by their sum."""

    @classmethod
    def fit(cls, scores: NDArray[np.floating[Any]], labels: NDArray[np.int64]) -> Self:
        """Fit each column of ``scores`` to its class against the rest, by maximum likelihood."""
        columns = zip(_logits(scores).T, as_targets(labels, scores.shape[1]).T, strict=True)
        slopes, intercepts = np.transpose(
            [_platt(each[own != MASKED], own[own != MASKED] == 1) for each, own in columns]
        )
        return cls(slopes, intercepts, multi_label=labels.ndim == 2)

    def __call__(self, scores: NDArray[np.floating[Any]]) -> NDArray[np.float32]:
        """Return probabilities, (rows, classes)."""
        logs = special.log_expit(self.slopes * _logits(scores) + self.intercepts)
        return (np.exp(logs) if self.multi_label else special.softmax(logs, axis=1)).astype(np.float32)


def _logits(scores: NDArray[np.floating[Any]]) -> NDArray[np.float64]:
    return special.logit(scores.astype(np.float64).clip(MARGIN, 1 - MARGIN))


def _platt(logits: NDArray[np.float64], truth: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Return the slope and intercept. Platt's softened targets keep them finite where the classes do not overlap."""
    if not len(truth):
        return np.array([1.0, 0.0])
    positives, negatives = truth.sum(), (~truth).sum()
    targets = np.where(truth, (positives + 1) / (positives + 2), 1 / (negatives + 2))

    def loss(line: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        odds = line[0] * logits + line[1]
        logs = special.log_expit(odds)
        errors = np.exp(logs) - targets
        return np.mean((1 - targets) * odds - logs), np.array([np.mean(errors * logits), errors.mean()])

    options = {"gtol": 1e-7, "ftol": 1e-13}
    return optimize.minimize(loss, [1.0, 0.0], jac=True, method="L-BFGS-B", options=options).x
