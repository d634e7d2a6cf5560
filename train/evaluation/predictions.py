"""Held-out predictions, as every score and test reads them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cxrprep.manifests.findings import as_targets


@dataclass(frozen=True, kw_only=True)
class Predictions:
    """One row for each time that a member of a run scored an image that it was not trained on."""

    classes: tuple[str, ...]
    labels: NDArray[np.int64]
    """Positions in ``classes``; or where those are findings, (rows, findings) of 1, 0 and `MASKED`."""
    scores: NDArray[np.floating[Any]]
    """(rows, classes), each in [0, 1]. A row need not sum to 1."""
    rows: NDArray[np.int64]
    """The image's position in its manifest."""
    groups: NDArray[np.int64]
    """Images of one patient, and copies of one image, share a number."""
    sources: NDArray[Any]
    repeat: NDArray[np.int64]
    """The pass of cross-validation, which files call ``run``."""
    fold: NDArray[np.int64]
    external: bool = False
    """Whether every member scored every image, instead of its own test part."""
    shortcuts: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """Each shortcut's classes, or its scores of the findings, fitted on the same training rows as the member."""
    outside: NDArray[np.floating[Any]] | None = None
    """The scores, like ``scores``, of the shortcut that sees only what is outside the lungs."""
    robust: bool = False
    """Whether the model itself saw only what is inside them."""

    @property
    def multi_label(self) -> bool:
        """Whether the ``classes`` are findings, of which an image can have any number."""
        return self.labels.ndim == 2

    @cached_property
    def truth(self) -> NDArray[np.bool_]:
        """(rows, classes): where an image is of the class, or has the finding."""
        return as_targets(self.labels, len(self.classes)) == 1

    @cached_property
    def known(self) -> NDArray[np.bool_]:
        """(rows, classes): where the `truth` is not masked."""
        return as_targets(self.labels, len(self.classes)) >= 0

    @cached_property
    def strata(self) -> NDArray[np.int64]:
        """Each row's class, or its rarest finding."""
        return (self.truth / self.truth.sum(axis=0).clip(min=1)).argmax(axis=1)

    def count_images(self, chosen: NDArray[np.bool_]) -> NDArray[np.int64]:
        """Return how many distinct images each column of ``chosen``, which is (rows, classes), picks."""
        return chosen[np.unique(self.rows, return_index=True)[1]].sum(axis=0)

    @cached_property
    def predicted(self) -> NDArray[np.int64]:
        """The class with the highest score."""
        return self.scores.argmax(axis=1)

    @cached_property
    def member(self) -> NDArray[np.int64]:
        """A number for each (repeat, fold), from 0 and in that order."""
        return renumber(self.repeat * (self.fold.max() + 1) + self.fold)

    @cached_property
    def replicate(self) -> NDArray[np.int64]:
        """A number for each pass over the images: a repeat of cross-validation, or a member on external data.

        A measure is taken within each replicate, and then averaged.
        """
        return self.member if self.external else renumber(self.repeat)

    @cached_property
    def shared_training(self) -> bool:
        """Whether the members score different images, so that one's test images are another's training images."""
        return bool(len(self.rows) < (self.member.max() + 1) * len(np.unique(self.rows)))

    def take(self, keep: NDArray[Any]) -> Self:
        """Return the rows that a mask or an array of positions picks."""
        columns = ("labels", "scores", "rows", "groups", "sources", "repeat", "fold")
        shortcuts = {name: guesses[keep] for name, guesses in self.shortcuts.items()}
        kept = {name: getattr(self, name)[keep] for name in columns}
        outside = None if self.outside is None else self.outside[keep]
        return replace(self, shortcuts=shortcuts, outside=outside, **kept)


def renumber(values: NDArray[Any]) -> NDArray[np.int64]:
    """Return each value's rank among the distinct values.

    Examples
    --------
    >>> renumber(np.array([7, 3, 7]))
    array([1, 0, 1])
    """
    return np.unique(values, return_inverse=True)[1]
