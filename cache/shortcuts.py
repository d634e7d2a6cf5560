"""What can be predicted without seeing the disease: from the source, or from a crude summary of each image.

Each ``guess_*`` function learns on the training side of every fold and returns its guesses for the test sides
laid end to end, so they line up with ``labels[held_out(folds)]``.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from cxrprep.cache.commands import flags
from cxrprep.cache.copies.layout import SIDE, Sketches
from cxrprep.manifests.columns import DATASET
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.tables import find_column

if TYPE_CHECKING:
    from cxrprep.cache import Dataset

Folds = Sequence[tuple[NDArray[np.int64], NDArray[np.int64]]]
"""Each fold's training positions and test positions."""

MAX_CLASSES = 100
"""More than this is nearly always a column of ids or measurements, taken for the labels."""
GIVEN_AWAY = 0.9
"""The mean of sensitivity and specificity from which the source is said to give a class away."""
GRID = 8
BINS = 32


@dataclass(frozen=True, kw_only=True)
class Score:
    """How often held-out guesses were right."""

    accuracy: float
    balanced_accuracy: float
    """The mean of the classes' recalls. Any constant guess scores one over the number of classes."""
    recall: dict[str, float]


def sources_of(manifest: pd.DataFrame, column: str = "source") -> pd.Series:
    """Return where each image came from, by the manifest's ``column``.

    ``folder`` and ``table`` say only how the user's files were listed, so their dataset's name stands for them.
    """
    found = find_column(manifest, [column])
    if found is None:
        raise InputError(
            f"The data has no column {column!r}, only {', '.join(manifest.columns)}.\n"
            f"To keep it from your table, build with {flags({'keep_column': column})}"
        )
    if found == "source" and DATASET in manifest:
        return manifest[found].mask(manifest[found].isin(["folder", "table"]), manifest[DATASET])
    return manifest[found].replace("", "(none)")


def source_table(sources: ArrayLike, labels: ArrayLike) -> pd.DataFrame:
    """Count the images of each source (rows) and class (columns)."""
    return pd.crosstab(np.asarray(sources), np.asarray(labels), rownames=["source"], colnames=["label"])


def cramers_v(table: pd.DataFrame) -> float:
    """Return ``sqrt(chi2 / (n * (min(rows, columns) - 1)))``: 0 if source says nothing of class, 1 at most.

    A table of one source or one class gives 0.
    """
    counts = table.to_numpy(float)
    if min(counts.shape) < 2:
        return 0.0
    expected = np.outer(counts.sum(1), counts.sum(0)) / counts.sum()
    chi2 = ((counts - expected) ** 2 / expected).sum()
    return float(np.sqrt(chi2 / (counts.sum() * (min(counts.shape) - 1))))


def one_class_sources(table: pd.DataFrame) -> dict[str, str]:
    """Return each source of a `source_table` that holds one class only, with that class."""
    return table[(table > 0).sum(axis=1) == 1].idxmax(axis=1).to_dict()


def held_out(folds: Folds) -> NDArray[np.int64]:
    """Return the folds' test positions laid end to end."""
    return np.concatenate([test for _, test in folds])


def guess_from_source(
    sources: ArrayLike, labels: ArrayLike, folds: Folds, *, balanced: bool = False
) -> NDArray[Any]:
    """Guess the commonest class of each image's source; for a source not trained on, the commonest of all.

    With ``balanced``, each class weighs the same in total, so that a rare class can win a source.
    """
    names, origin = np.unique(np.asarray(sources, dtype=str), return_inverse=True)
    classes, truth = np.unique(np.asarray(labels), return_inverse=True)
    guesses = []
    for train, test in folds:
        counts = np.zeros((len(names), len(classes)))
        np.add.at(counts, (origin[train], truth[train]), 1)
        totals = counts.sum(0)
        votes = counts / np.maximum(totals, 1) if balanced else counts
        guesses.append(np.where(counts.any(1), votes.argmax(1), totals.argmax())[origin[test]])
    return classes[np.concatenate(guesses)]


def guess_commonest(labels: ArrayLike, folds: Folds) -> NDArray[Any]:
    """Guess the training side's commonest class for every image, which is what chance can reach."""
    return guess_from_source(np.zeros(len(np.asarray(labels))), labels, folds)


def guess_from_numbers(numbers: NDArray[np.floating], labels: ArrayLike, folds: Folds) -> NDArray[Any]:
    """Guess by logistic regression on the standardised columns of ``numbers`` (images, columns)."""
    classes, truth = np.unique(np.asarray(labels), return_inverse=True)
    guesses = []
    for train, test in folds:
        if np.ptp(truth[train]) == 0:
            guesses.append(np.full(len(test), truth[train[0]]))
            continue
        scaler = StandardScaler().fit(numbers[train])
        model = fit_logistic(scaler.transform(numbers[train]), truth[train], c=0.1, tol=1e-3)
        guesses.append(model.predict(scaler.transform(numbers[test])))
    return classes[np.concatenate(guesses)]


def fit_logistic(values: ArrayLike, labels: NDArray[Any], c: float, tol: float = 1e-4) -> LogisticRegression:
    """Fit with the inverse penalty ``c``, given as each row's weight: scikit-learn 1.10 deprecates ``C``."""
    return LogisticRegression(tol=tol, max_iter=1000).fit(values, labels, np.full(len(labels), c))


def score(truth: ArrayLike, guesses: ArrayLike) -> Score:
    """Compare guesses with the true labels of the same images."""
    right = pd.Series(np.asarray(truth) == np.asarray(guesses))
    recall = right.groupby(np.asarray(truth)).mean()
    return Score(
        accuracy=float(right.mean()), balanced_accuracy=float(recall.mean()), recall=recall.to_dict()
    )


def given_away_by_source(sources: ArrayLike, labels: ArrayLike, folds: Folds) -> dict[Any, float]:
    """Return the classes that the source alone tells from all the others, with its balanced accuracy."""
    labels = np.asarray(labels)
    truth, found = labels[held_out(folds)], {}
    for label in np.unique(truth).tolist():
        apart = score(truth == label, guess_from_source(sources, labels == label, folds, balanced=True))
        if len(apart.recall) == 2 and apart.balanced_accuracy >= GIVEN_AWAY:
            found[label] = apart.balanced_accuracy
    return found


def block_means(images: NDArray[Any], grid: int) -> NDArray[np.float32]:
    """Reduce square images (n, side, side) to (n, grid, grid), where ``grid`` divides ``side``."""
    block = images.shape[-1] // grid
    # Adding bytes as whole numbers, and one product for all the images, are each several times quicker.
    bands = images.reshape(-1, block, grid * block).sum(
        axis=1, dtype=np.promote_types(images.dtype, np.uint16)
    )
    averaging = np.eye(grid, dtype=np.float32).repeat(block, axis=0) / block**2
    return (bands.astype(np.float32, copy=False) @ averaging).reshape(-1, grid, grid)


def pixel_summaries(*datasets: "Dataset") -> dict[str, NDArray[np.float32]]:
    """Return each image's 8 x 8 ``thumbnail`` (n, 64) and 32-bin grey ``histogram`` (n, 32)."""
    thumbnails, histograms = [], []
    for rows in Sketches(datasets).batches():
        pixels = rows["thumbnail"]
        thumbnails.append(block_means(pixels, GRID).reshape(len(rows), -1) / 255)
        histograms += [
            np.bincount(image.ravel() // (256 // BINS), minlength=BINS) / SIDE**2 for image in pixels
        ]
    return {
        "thumbnail": np.vstack(thumbnails, dtype=np.float32),
        "histogram": np.array(histograms, np.float32),
    }
