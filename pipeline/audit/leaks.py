"""How well a dataset's labels can be guessed from where its images came from and how they were stored."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrprep.cache import shortcuts
from cxrprep.manifests.splits import grouped_folds

FOLDS = 5
NOTABLE = 0.1
"""How far above chance a balanced accuracy is worth a warning, if no fold falls to chance."""
NAMES = {
    "chance": "The commonest class",
    "source": "The source",
    "thumbnail": "8 x 8 thumbnails",
    "histogram": "Grey histograms",
    "metadata": "File metadata",
}
_KINDS = ["format", "decoder", "bits", "voi", "inverted"]
_COMMONEST = 20


def file_metadata(facts: list[dict[str, Any]]) -> NDArray[np.float32]:
    """Return numbers (images, columns) for each file's size, shape, format, depth, window and polarity."""
    table = pd.DataFrame(facts).reindex(columns=["rows", "cols", "bytes", *_KINDS])
    rows, cols, size = np.log(table[["rows", "cols", "bytes"]].to_numpy(float).T)
    columns = [rows, cols, size, size - rows - cols, rows - cols, abs(rows - cols)]
    for name in ["rows", "cols", *_KINDS]:
        columns += [table[name] == value for value in table[name].value_counts().index[:_COMMONEST]]
    return np.column_stack(columns).astype(np.float32)


def describe_sources(sources: NDArray[Any], labels: NDArray[Any]) -> dict[str, Any]:
    """Return the source-by-class counts, Cramer's V and the sources that hold one class."""
    table = shortcuts.source_table(sources, labels)
    return {
        "table": table.to_dict("index"),
        "cramers_v": shortcuts.cramers_v(table),
        "one_class": shortcuts.one_class_sources(table) if min(table.shape) > 1 else {},
    }


def measure_shortcuts(
    sources: NDArray[Any],
    labels: NDArray[Any],
    groups: NDArray[np.int64],
    numbers: dict[str, NDArray[np.float32]],
) -> dict[str, Any] | None:
    """Score the source and each set of ``numbers`` on grouped folds; None without two classes and two groups."""
    classes, count = np.unique(labels), min(FOLDS, len(np.unique(groups)))
    if len(classes) < 2 or count < 2:
        return None
    folds = [
        (split.train, split.test) for split in grouped_folds(labels, groups, folds=count, sources=sources)
    ]
    truth = labels[shortcuts.held_out(folds)]
    guesses = {
        "chance": shortcuts.guess_commonest(labels, folds),
        "source": shortcuts.guess_from_source(sources, labels, folds),
    } | {name: shortcuts.guess_from_numbers(values, labels, folds) for name, values in numbers.items()}
    ends = np.cumsum([len(test) for _, test in folds])[:-1]
    scores = {}
    for name, guessed in guesses.items():
        parts = [
            shortcuts.score(*part)
            for part in zip(np.split(truth, ends), np.split(guessed, ends), strict=True)
        ]
        whole = shortcuts.score(truth, guessed)
        scores[name] = asdict(whole) | {
            "fold_accuracies": [part.accuracy for part in parts],
            "above_chance": whole.balanced_accuracy > 1 / len(classes) + NOTABLE
            and all(part.balanced_accuracy > 1 / len(part.recall) or part.accuracy == 1 for part in parts),
        }
    given_away = shortcuts.given_away_by_source(sources, labels, folds)
    return {"folds": count, "scores": scores, "given_away_by_source": given_away}
