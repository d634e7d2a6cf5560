"""Splits that keep each patient, and each copy of an image, on one side."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from cxrprep.manifests.errors import InputError

Indices = NDArray[np.intp]
_Codes = NDArray[np.int64]
"""A number for each row, counting the distinct values from 0."""

_VALIDATION_FOLDS = 4
"""The training rows are dealt into this many folds, of which one becomes the validation part."""


@dataclass(frozen=True, kw_only=True)
class Split:
    """Row positions, ascending, of a split's three parts."""

    train: Indices
    validation: Indices
    test: Indices
    name: str = ""
    """The fold's number, or the source that is held out."""


def grouped_folds(
    labels: ArrayLike,
    groups: ArrayLike,
    *,
    folds: int = 5,
    seed: int = 0,
    validation: bool = False,
    sources: ArrayLike | None = None,
) -> list[Split]:
    """Return folds whose test parts hold every row once, each group whole, balanced by label and source.

    With ``validation``, a grouped quarter of each fold's other rows is held out: 60/20/20 for five folds.

    Parameters
    ----------
    labels : (rows,) or (rows, findings) array
        Each row's class, or its `finding_targets`. The patients with a rare finding are spread over the folds.
    groups : (rows,) array
        Each row's patient, as `patient_groups` numbers them.
    folds : int
        How many.
    seed : int
        The same seed gives the same folds.
    validation : bool
        Whether each split has a validation part.
    sources : (rows,) array, optional
        Each row's source.

    Returns
    -------
    list of Split
    """
    classes, patients = _label_codes(labels), _codes(groups)
    if folds < 2:
        raise InputError(f"Cross-validation needs 2 or more folds, not {folds}.")
    if (count := len(np.unique(patients))) < folds:
        found = "1 patient or group" if count == 1 else f"{count} patients or groups"
        raise InputError(f"{found} of copies cannot fill {folds} folds. Ask for fewer folds.")
    origins = np.zeros_like(patients) if sources is None else _codes(sources)
    fold_of = _deal(classes, origins, patients, folds, np.random.default_rng(seed))
    splits = [_holding_out(fold_of == fold, fold_of != fold, str(fold)) for fold in range(folds)]
    if validation:
        return [with_validation(split, classes, patients, seed=seed, sources=origins) for split in splits]
    return splits


def source_folds(
    labels: ArrayLike, groups: ArrayLike, sources: ArrayLike, *, seed: int = 0, validation: bool = False
) -> list[Split]:
    """Return one split a source, tested on it and trained on the other sources less any patient it shares."""
    origins, patients = np.asarray(sources), _codes(groups)
    names = sorted(set(origins.tolist()))
    if len(names) < 2:
        raise InputError(
            "Leaving one source out needs two or more sources. Pool several datasets, or build the table "
            "with --source-column."
        )
    splits = []
    for name in names:
        test = origins == name
        splits.append(_holding_out(test, ~np.isin(patients, patients[test]), str(name)))
    if validation:
        return [with_validation(split, labels, patients, seed=seed, sources=origins) for split in splits]
    return splits


def with_validation(
    split: Split, labels: ArrayLike, groups: ArrayLike, *, seed: int = 0, sources: ArrayLike | None = None
) -> Split:
    """Move a grouped, balanced quarter of the training rows to validation, unless the split has that part."""
    if len(split.validation):
        return split
    classes, patients = _label_codes(np.asarray(labels)[split.train]), _codes(np.asarray(groups)[split.train])
    if len(np.unique(patients)) < 2:
        raise InputError("Fewer than two patients are left to train and validate on. Add data or folds.")
    origins = np.zeros_like(patients) if sources is None else _codes(np.asarray(sources)[split.train])
    rng = np.random.default_rng([seed, *split.test[:1]])
    fold_of = _deal(classes, origins, patients, _VALIDATION_FOLDS, rng)
    # With few patients, take the quarter that leaves every label to train on and then holds the most labels.
    held = max(
        (fold_of == quarter for quarter in np.unique(fold_of)),
        key=lambda held: (_count_labels(classes[~held]), _count_labels(classes[held])),
    )
    return replace(split, train=split.train[~held], validation=split.train[held])


def check_split(split: Split, groups: ArrayLike, manifest: pd.DataFrame) -> None:
    """Refuse a split that has a patient, or copies of an image, in two of its parts."""
    patients = np.asarray(groups)
    parts = {"training": split.train, "validation": split.validation, "test": split.test}
    for one, other in (("training", "test"), ("validation", "test"), ("training", "validation")):
        shared, a, b = np.intersect1d(patients[parts[one]], patients[parts[other]], return_indices=True)
        if len(shared):
            first, second = manifest["id"].iloc[[parts[one][a[0]], parts[other][b[0]]]]
            raise InputError(
                f"The split leaks: {len(shared):,} patients or copied images are in both its {one} and its "
                f"{other} part, such as {first} and {second}. Move them to one part, or use grouped folds."
            )


def _codes(values: ArrayLike) -> _Codes:
    array = np.array(values, dtype=object) if isinstance(values, list) else np.asarray(values)
    return pd.factorize(array)[0].astype(np.int64)


def _label_codes(labels: ArrayLike) -> NDArray[Any]:
    """Return the classes as `_Codes`; a table of targets stays as it is."""
    return np.asarray(labels) if np.ndim(labels) == 2 else _codes(labels)


def _count_labels(labels: NDArray[Any]) -> int:
    """Count the classes that these rows have, or the findings that are present and those that are absent."""
    if labels.ndim == 1:
        return len(np.unique(labels))
    return int((labels == 1).any(axis=0).sum() + (labels == 0).any(axis=0).sum())


def _tallies(labels: NDArray[Any], sources: _Codes) -> tuple[Indices, _Codes]:
    """Return the rows and tallies of all that a fold counts: each label, and each label within each source.

    A finding is two labels, present and absent, and every row has one more so that the folds' sizes count.
    """
    if labels.ndim == 1:
        rows, kinds = np.arange(len(labels)), labels
    else:
        rows, kinds = np.nonzero(
            np.column_stack([labels == 1, labels == 0, np.ones(len(labels), dtype=bool)])
        )
    strata = kinds.max() + 1 + _codes(sources[rows] * (kinds.max() + 1) + kinds)
    return np.tile(rows, 2), np.concatenate([kinds, strata])


def _holding_out(test: NDArray[np.bool_], train: NDArray[np.bool_], name: str) -> Split:
    none = np.empty(0, np.intp)
    return Split(train=np.flatnonzero(train), validation=none, test=np.flatnonzero(test), name=name)


def _deal(
    labels: NDArray[Any], sources: _Codes, groups: _Codes, folds: int, rng: np.random.Generator
) -> _Codes:
    """Return each row's fold, so that groups stay whole and the folds are alike in label and source.

    It is greedy, like dealing cards:

    1. Each fold keeps a tally of its images of each label, and of each label within each source.
    2. Groups are dealt, the large ones first, since the small ones can then even out what they leave. With
       findings, a group is as large as its greatest share of any tally, so the rarest findings are dealt first.
    3. A group goes to the fold that so far has the smallest fraction of the tallies which the group adds
       to. A tie goes to the fold with the fewest images.

    Most groups are interchangeable, such as all patients with one normal image from one source. Those are dealt in
    handfuls, which shrink to single groups so that the end is still even. The work then grows with the number of
    different contents rather than with the number of patients.
    """
    from scipy.sparse import csr_array

    rows, counted = _tallies(labels, sources)
    totals, sizes = np.bincount(counted), np.bincount(groups)
    holdings = csr_array((np.ones(len(rows), dtype=np.int32), (groups[rows], counted)))
    starts = holdings.indptr
    # With a random number for each tally, two groups have the same sum only if they have the same contents.
    marks = rng.integers(2**63, size=len(totals), dtype=np.uint64)[holdings.indices]
    contents = np.add.reduceat(marks * holdings.data.astype(np.uint64), starts[:-1])
    shares = holdings.data / totals[holdings.indices]
    weights, costs = sizes, shares
    if labels.ndim == 2:  # Or a patient's many common findings would outweigh a rare one.
        weights, costs = np.maximum.reduceat(shares, starts[:-1]), shares / totals[holdings.indices]
    shuffled = rng.permutation(len(sizes))
    kinds = _codes(contents[shuffled])
    groups_by_kind = np.split(shuffled[np.argsort(kinds, kind="stable")], np.cumsum(np.bincount(kinds))[:-1])
    # The jitter lets the seed move the largest patients too.
    jitter = rng.uniform(1, 1.5, len(groups_by_kind))
    order = np.argsort(-weights[[alike[0] for alike in groups_by_kind]] * jitter)

    tallies, fold_sizes = np.zeros((folds, len(totals))), np.zeros(folds)
    fold_of = np.empty(len(sizes), dtype=np.int64)
    for alike in (groups_by_kind[kind] for kind in order):
        size, own = sizes[alike[0]], slice(starts[alike[0]], starts[alike[0] + 1])
        held, counts = holdings.indices[own], holdings.data[own]
        while len(alike):
            taken = max(1, len(alike) // (2 * folds))
            handful, alike = alike[:taken], alike[taken:]
            best = np.lexsort((fold_sizes, tallies[:, held] @ costs[own]))[0]
            fold_of[handful] = best
            tallies[best, held] += len(handful) * counts
            fold_sizes[best] += len(handful) * size
    return rng.permutation(folds)[fold_of[groups]]  # Or the largest group would always be in fold 0.
