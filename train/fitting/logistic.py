"""Logistic regression, as scikit-learn fits it. Imports no torch."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.linear_model import LogisticRegression


def fit_logistic(
    values: ArrayLike, labels: NDArray[Any], c: float | NDArray[Any], tol: float = 1e-4
) -> LogisticRegression:
    """Fit with the inverse penalty ``c``, given as each row's weight: scikit-learn 1.10 deprecates ``C``."""
    return LogisticRegression(tol=tol, max_iter=1000).fit(values, labels, np.full(len(labels), c))
