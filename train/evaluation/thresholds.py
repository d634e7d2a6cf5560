"""Chooses the score at which each class is called, to reach a sensitivity or a specificity."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cxrprep.manifests.errors import InputError
from cxrprep.manifests.findings import MASKED, as_targets

_ROUNDING = 1e-9
"""So that 95% of 20 is 19, whichever way the product was rounded."""


@dataclass(frozen=True)
class Target:
    """The ``sensitivity`` or the ``specificity`` that each class's threshold is to reach."""

    measure: str
    value: float

    @classmethod
    def from_options(cls, specificity: float | None, sensitivity: float | None) -> Self | None:
        """Return the target that one of the two options gives, if either does."""
        options = {"specificity": specificity, "sensitivity": sensitivity}
        given = [(measure, value) for measure, value in options.items() if value is not None]
        if not given:
            return None
        if len(given) > 1:
            raise InputError("One threshold cannot set both. Give --specificity or --sensitivity.")
        measure, value = given[0]
        if not isinstance(value, Real) or not 0 < value < 1:
            raise InputError(f"--{measure} must be above 0 and below 1, such as 0.95, got {value!r}.")
        return cls(measure, float(value))

    def __str__(self) -> str:
        return f"{100 * self.value:g}% {self.measure}"

    @property
    def fewest(self) -> int:
        """How many images it takes for one mistake to leave the target met. With fewer, it means 100%."""
        return math.ceil(1 / (1 - self.value) - _ROUNDING)

    def counts(self, truth: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Return which images the measure is a share of: the class's own, or the others."""
        return truth if self.measure == "sensitivity" else ~truth


def choose_threshold(scores: NDArray[np.floating[Any]], truth: NDArray[np.bool_], target: Target) -> float:
    """Return the point of the ROC curve that meets the target and gives up least of the other measure.

    A score at or above the threshold is positive. It is NaN if no image counts towards the target.

    Examples
    --------
    >>> scores, truth = np.array([0.1, 0.2, 0.4, 0.7, 0.9]), np.array([0, 0, 1, 0, 1], bool)
    >>> choose_threshold(scores, truth, Target("specificity", 0.6))
    0.4
    >>> choose_threshold(scores, truth, Target("sensitivity", 0.5))
    0.9
    """
    counted = np.sort(scores[target.counts(truth)])
    if not len(counted):
        return math.nan
    right = max(1, math.ceil(target.value * len(counted) - _ROUNDING))
    if target.measure == "sensitivity":
        return float(counted[-right])
    above = scores[scores > counted[right - 1]]
    return float(above.min() if len(above) else np.nextafter(scores.max(), np.inf, dtype=scores.dtype))


def choose_thresholds(
    scores: NDArray[np.floating[Any]], labels: NDArray[np.int64], target: Target
) -> NDArray[np.float64]:
    """Return a threshold for each column of ``scores``, its class against the rest that are not masked."""
    columns = zip(scores.T, as_targets(labels, scores.shape[1]).T, strict=True)
    return np.array(
        [choose_threshold(each[own != MASKED], own[own != MASKED] == 1, target) for each, own in columns]
    )


def images_counted(
    labels: NDArray[np.int64], rows: NDArray[np.int64], classes: int, target: Target
) -> NDArray[np.int64]:
    """Return how many distinct images each class's threshold rests on."""
    targets = as_targets(labels[np.unique(rows, return_index=True)[1]], classes)
    return (target.counts(targets == 1) & (targets != MASKED)).sum(axis=0)


def too_few(label: str, images: int, target: Target) -> str:
    """Return the sentence for a threshold that rests on fewer than `Target.fewest` images."""
    kind = f"of {label}" if target.measure == "sensitivity" else "without it"
    return (
        f"Too few images to set {target} for {label}: that takes at least {target.fewest:,} {kind}, "
        f"and a threshold was chosen on {images:,}."
    )
