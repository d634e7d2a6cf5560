"""95% intervals and p-values, from how much a measure varies between resamples of the patients.

A percentile interval has no width when nothing was missed, need not hold its estimate, and gives no p-value below
one over the number of resamples. So the resamples give only a variance here. A score's interval is the exact
binomial one for as many independent trials as that variance is worth (Korn and Graubard 1998), and a difference's
is Student's.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import betaincinv, stdtr, stdtrit

from cxrprep.train.evaluation.measures import Values, defined_mean, mean_and_deviation

Json = dict[str, Any]

ALPHA = 0.05
"""The share of intervals that may miss, and the level of every test."""

SHARED_TRAINING = 2.0
"""Multiplies the variance in cross-validation.

There, each of two patients helps to train the model that scores the other. Resampling sees the variance of both
effects but not their covariance, which can be as large again.
"""


@dataclass(frozen=True, kw_only=True)
class Resampled:
    """A measure, with all that its interval needs. A measure by class has a last axis of classes."""

    replicates: Values
    """Its value in each replicate."""
    resamples: Values
    """Its mean over the replicates, in each resample of the patients."""
    patients: Values
    """How many patients it rests on, such as those of one class for a sensitivity."""
    shared_training: bool
    limits: tuple[float, float] = (0.0, 1.0)
    """The least and the most that it can be."""
    noise: float = 0.0
    """How much sampling alone may have added, to a measure that noise can only raise."""

    def of_class(self, index: int) -> Self:
        """Return one class's measure."""
        return replace(
            self,
            replicates=self.replicates[:, index],
            resamples=self.resamples[:, index],
            patients=self.patients[index],
        )


def estimate(measure: Resampled) -> Json:
    """Return the mean and the sample deviation over the replicates, and the 95% interval.

    Returns
    -------
    dict
        ``{"value", "sd", "interval"}``, with None for what is undefined.

    Examples
    --------
    >>> perfect = Resampled(
    ...     replicates=np.ones(1), resamples=np.ones(100), patients=np.array(12), shared_training=False
    ... )
    >>> np.round(estimate(perfect)["interval"], 3)
    array([0.735, 1.   ])
    """
    value, deviation = mean_and_deviation(measure.replicates)
    (least, most), patients = measure.limits, float(measure.patients)
    if np.isnan(value):
        return _as_json(value, deviation, np.nan, np.nan)
    share = np.clip((value - least) / (most - least), 0, 1)
    variance = sum(_variances(measure)) / (most - least) ** 2
    # Few mistakes say little of how they cluster, so one more is supposed, of all of a patient's images.
    trials = patients * (patients * share * (1 - share) + 1) / (patients**2 * variance + 1)
    hits, misses = trials * share, trials * (1 - share)
    low = betaincinv(hits, misses + 1, ALPHA / 2) if hits else 0.0
    high = betaincinv(hits + 1, misses, 1 - ALPHA / 2) if misses else 1.0
    low, high = least + (most - least) * np.array([low, high])
    return _as_json(value, deviation, max(least, min(low, value - measure.noise)), max(high, value))


def difference(first: Resampled, second: Resampled, *, paired: bool = True) -> Json:
    """Return ``first`` less ``second``, with its 95% interval and its two-sided p-value.

    Parameters
    ----------
    first, second : Resampled
        Of one measure.
    paired : bool
        Whether both come from the same patients, and so from the same resamples.

    Returns
    -------
    dict
        ``{"value", "sd", "interval", "p"}``. The interval leaves out 0 just when p is under 0.05.
    """
    patients = min(float(first.patients), float(second.patients))
    parts = [first, second]
    if paired:
        # Rounded, so that two models with the same number right are level.
        gaps = np.round(first.replicates - second.replicates, 12)
        parts = [replace(first, replicates=gaps, resamples=first.resamples - second.resamples)]
        value, deviation = map(float, mean_and_deviation(gaps))
    else:
        value = float(defined_mean(first.replicates, 0) - defined_mean(second.replicates, 0))
        deviation = np.nan
    reach = first.limits[1] - first.limits[0]
    if np.isnan(value) or patients <= 1:
        return _as_json(value, deviation, np.nan, np.nan) | {"p": None}

    of_patients, of_seeds = np.sum([_variances(part) for part in parts], axis=0)
    # One more patient on whom the two disagree (Agresti and Min 2005), or agreement would pass for certainty.
    of_patients = of_patients * patients / (patients - 1) + 1 / patients**2
    of_patients += (max(first.noise, second.noise) / 2) ** 2  # Noise may have raised one more than the other.
    error = np.sqrt(of_patients + of_seeds)
    replicates = min(len(first.replicates), len(second.replicates))
    degrees = error**4 / (
        of_patients**2 / (patients - 1) + of_seeds**2 / max(replicates - 1, 1)
    )  # Satterthwaite
    margin = stdtrit(degrees, 1 - ALPHA / 2) * error
    bounds = np.clip([value - margin, value + margin], -reach, reach)
    return _as_json(value, deviation, *bounds) | {"p": float(2 * stdtr(degrees, -abs(value) / error))}


def json_numbers(values: Any) -> Any:
    """Return a number or an array as JSON holds it, with None for NaN."""
    values = np.asarray(values, dtype=np.float64)
    return np.where(np.isfinite(values), values.astype(object), np.array(None)).tolist()


def _variances(measure: Resampled) -> tuple[float, float]:
    """Return the variance of the mean that is due to the patients, and that due to seeds and choices of folds."""
    resamples, replicates = (each[np.isfinite(each)] for each in (measure.resamples, measure.replicates))
    of_patients = resamples.var(ddof=1) if len(resamples) > 1 else 0.0
    of_seeds = replicates.var(ddof=1) / len(replicates) if len(replicates) > 1 else 0.0
    return float(of_patients * (SHARED_TRAINING if measure.shared_training else 1)), float(of_seeds)


def _as_json(*numbers: Any) -> Json:
    value, deviation, *bounds = json_numbers(numbers)
    return {"value": value, "sd": deviation, "interval": bounds}
