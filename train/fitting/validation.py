"""Folds inside a fold's training images, for whatever a learner has to choose."""

import numpy as np
from numpy.typing import NDArray

from cxrprep.manifests.splits import Split, grouped_folds

INNER_FOLDS = 3


def inner_folds(labels: NDArray[np.int64], groups: NDArray[np.int64], seed: int) -> list[Split]:
    """Return grouped folds that each train on every class, or none if there are too few patients for that."""
    if len(np.unique(groups)) < INNER_FOLDS:
        return []
    splits = grouped_folds(labels, groups, folds=INNER_FOLDS, seed=seed)
    usable = all(
        len(split.test) and (labels.ndim == 2 or np.isin(labels, labels[split.train]).all())
        for split in splits
    )
    return splits if usable else []
