"""Which images a model is trained on, and how often."""

import numpy as np
from numpy.typing import NDArray

from cxrprep.train.learner import Examples, Fold, Indices


def training_rows(
    examples: Examples, fold: Fold, balance: str, size: int = 0, epoch: int = 0, epochs: int = 1
) -> Indices:
    """Return an epoch's ``size`` rows, by default as many as the training part has. They may repeat."""
    rows = fold.train
    if balance == "none" and not size:
        return rows
    labels = np.zeros_like(rows) if balance == "none" else examples.labels[rows]
    sources = examples.sources[rows] if balance == "sources" and examples.sources is not None else None
    return rows[epoch_sample(balancing_weights(labels, sources), size or len(rows), epoch, epochs, fold.seed)]


def balancing_weights(
    labels: NDArray[np.int64], sources: NDArray[np.int64] | None = None
) -> NDArray[np.float64]:
    """Return each image's share of the training, such that the classes have equal shares, in each source too.

    A source counts by the geometric mean of its classes' sizes, with one image for a class that it lacks. So a source
    that all but gives the class away counts little, unless the class has no other.

    Examples
    --------
    >>> balancing_weights(np.array([0, 1, 1]))
    array([0.5 , 0.25, 0.25])
    """
    classes = np.unique(labels, return_inverse=True)[1]
    places = np.unique(np.zeros_like(labels) if sources is None else sources, return_inverse=True)[1]
    counts = np.zeros((places.max() + 1, classes.max() + 1))
    np.add.at(counts, (places, classes), 1)
    weights = np.exp(np.log(counts.clip(1)).mean(axis=1))[places] / counts[places, classes]
    return weights / np.bincount(classes, weights)[classes] / counts.shape[1]


def epoch_sample(shares: NDArray[np.float64], size: int, epoch: int, epochs: int, seed: int) -> Indices:
    """Return ``size`` positions in ``shares``, which sum to 1.

    The sampling is systematic: over all the epochs, each image is drawn as often as its share says, to within one.
    Independent draws would miss a third of the images in one pass.
    """
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(shares))
    points = (np.arange(size) + (epoch + rng.random()) / epochs) / size
    return order[np.searchsorted(np.cumsum(shares[order])[:-1], points, side="right")]
