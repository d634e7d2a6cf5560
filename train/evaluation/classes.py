"""What the labels alone decide: chance, the positive class, and whether there are too many classes."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cxrprep.manifests.errors import InputError

MAX_CLASSES = 100
"""More than this is nearly always a column of ids or measurements, taken for the labels."""

UNEQUAL = 1.5
"""Classes are unequal when the largest has more than this many times the images of the smallest."""


def guess_by_chance(labels: NDArray[Any]) -> NDArray[Any]:
    """Guess the commonest class of the scored ``labels`` for each of them: no blind guess is expected to do better.

    Its accuracy is the no-information rate, and its balanced accuracy one over the number of classes.

    Examples
    --------
    >>> guess_by_chance(np.array([2, 0, 2]))
    array([2, 2, 2])
    """
    classes, counts = np.unique(labels, return_counts=True)
    return np.full_like(labels, classes[counts.argmax()])


def headline_measure(labels: NDArray[Any]) -> str:
    """Return the accuracy to judge by: with unequal classes, top-1 accuracy rewards ignoring the small ones.

    Examples
    --------
    >>> headline_measure(np.array([0, 1, 1, 1]))
    'balanced_accuracy'
    """
    counts = np.unique(labels, return_counts=True)[1]
    return "balanced_accuracy" if counts.max() > UNEQUAL * counts.min() else "top1_accuracy"


def positive_class(classes: Sequence[str]) -> str:
    """Return the class that two-class measures are reported for."""
    return "covid19" if "covid19" in classes else classes[-1]


def require_few_classes(name: str, classes: Collection[str]) -> None:
    """Refuse data, called ``name`` in the message, that has more than `MAX_CLASSES`."""
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"{name} has {len(classes):,} classes, and the limit is {MAX_CLASSES}. "
            "Build it with the right --label-column, or merge classes with --label-map."
        )
