"""The papers' t-tests over folds, and Holm's correction for making several tests."""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtr

from cxrprep.train.evaluation.measures import Values

_ROUNDING = 1e-12


def paired_t(differences: Values, overlap: float = 0.0) -> tuple[float, float]:
    """Return t and its two-sided p for the mean of per-fold ``differences``; NaN if they do not vary.

    With ``overlap``, the ratio of test to training images, the variance is ``sd**2 * (1 / n + overlap)``.
    That is the correction of Nadeau and Bengio (2003) for folds that share training data.
    """
    differences = differences[np.isfinite(differences)]
    count = len(differences)
    if count < 2 or (deviation := differences.std(ddof=1)) < _ROUNDING:
        return np.nan, np.nan
    t = differences.mean() / (deviation * np.sqrt(1 / count + overlap))
    return float(t), float(2 * stdtr(count - 1, -abs(t)))


def holm(p_values: Sequence[float | None]) -> Values:
    """Return p-values adjusted for making them all, by Holm's step-down method. None and NaN give NaN.

    Examples
    --------
    >>> holm([0.01, 0.04, 0.03])
    array([0.03, 0.06, 0.06])
    """
    values = np.array(p_values, dtype=np.float64)
    order = np.argsort(values)[: np.isfinite(values).sum()]
    values[order] = np.maximum.accumulate(values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return values
