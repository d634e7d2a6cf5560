"""Held-out predictions, as every score and test reads them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, kw_only=True)
class Predictions:
    """One row for each time that a model scored an image that it was not trained on."""

    classes: tuple[str, ...]
    labels: NDArray[np.int64]
    """Positions in ``classes``."""
    scores: NDArray[np.floating[Any]]
    """(rows, classes), each in [0, 1]. A row need not sum to 1."""
    rows: NDArray[np.int64]
    """The image's position in its manifest."""
    groups: NDArray[np.int64]
    """Images of one patient, and copies of one image, share a number."""
    sources: NDArray[Any]
    run: NDArray[np.int64]
    fold: NDArray[np.int64]
    external: bool = False
    """Whether every fold's model scored every image, instead of its own test part."""
    baselines: Mapping[str, NDArray[np.int64]] = field(default_factory=dict)
    """The classes that each shortcut predicts, fitted on the same training rows as the model."""

    @cached_property
    def predicted(self) -> NDArray[np.int64]:
        """The class with the highest score."""
        return self.scores.argmax(axis=1)

    @cached_property
    def model(self) -> NDArray[np.int64]:
        """A number for each (run, fold), from 0 and in that order."""
        return renumber(self.run * (self.fold.max() + 1) + self.fold)

    @cached_property
    def repeat(self) -> NDArray[np.int64]:
        """A number for each pass over the images: a run of cross-validation, or a model on external data.

        A measure is taken within each repeat, and then averaged.
        """
        return self.model if self.external else renumber(self.run)


def renumber(values: NDArray[Any]) -> NDArray[np.int64]:
    """Return each value's rank among the distinct values.

    Examples
    --------
    >>> renumber(np.array([7, 3, 7]))
    array([1, 0, 1])
    """
    return np.unique(values, return_inverse=True)[1]
