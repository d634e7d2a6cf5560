"""Splits that keep each patient, and each copy of an image, on one side."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from cxrprep.manifests.checks import text_column
from cxrprep.manifests.columns import DATASET, PSEUDONYM
from cxrprep.manifests.errors import InputError

Indices = NDArray[np.intp]

_PSEUDONYM = re.compile(rf"{PSEUDONYM}([0-9a-f]{{4}})-[0-9a-f]{{16}}")
_VALIDATION_PARTS = 4


@dataclass(frozen=True, kw_only=True)
class Split:
    """Row positions, ascending, of one model's three parts."""

    train: Indices
    validation: Indices
    test: Indices
    name: str = ""
    """The fold's number, or the source that is held out."""


def patient_groups(manifest: pd.DataFrame, links: Iterable[ArrayLike] = ()) -> NDArray[np.int64]:
    """Number the rows, from 0, so that one patient's images and any ``links`` between rows share a number.

    Rows are one patient's if they have the same id, whatever its letter case, within one dataset or one
    source; the user's own folders and tables count as one source. A row without an id stands alone.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    ids = [patient.casefold().removesuffix(".0") for patient in text_column(manifest, "patient_id").tolist()]
    keys = [match and match[1] for match in map(_PSEUDONYM.fullmatch, ids)]
    if len(set(keys) - {None}) > 1:
        raise InputError(
            "These datasets' patient ids were pseudonymised with different keys, so one patient could land on "
            "both sides of a split. Run their `cxrprep build` commands again with one key (the file "
            "~/.config/cxrprep/key, or $CXRPREP_KEY); no image is recomputed."
        )
    patients = _codes(ids)
    known = np.flatnonzero([bool(patient) for patient in ids])
    sources = np.where([key is not None for key in keys], "table", text_column(manifest, "source").to_numpy())
    edges = [np.array(list(links), dtype=np.intp).reshape(-1, 2)]
    for scope in (text_column(manifest, DATASET), np.where(sources == "folder", "table", sources)):
        person = (_codes(scope) * len(ids) + patients)[known]
        _, first, which = np.unique(person, return_index=True, return_inverse=True)
        edges.append(np.column_stack([known, known[first[which]]]))
    a, b = np.concatenate(edges).T
    graph = coo_array((np.ones(len(a), dtype=bool), (a, b)), shape=(len(ids), len(ids)))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def grouped_folds(
    labels: ArrayLike,
    groups: ArrayLike,
    *,
    folds: int = 5,
    seed: int = 0,
    validation: bool = False,
    sources: ArrayLike | None = None,
) -> list[Split]:
    """Return folds whose test parts hold every row once, each group whole, balanced by class and source.

    With ``validation``, a grouped quarter of each fold's other rows is held out: 60/20/20 for five folds.
    """
    classes, members = _codes(labels), _codes(groups)
    if folds < 2:
        raise InputError(f"Cross-validation needs 2 or more folds, not {folds}.")
    if (count := len(np.unique(members))) < folds:
        raise InputError(
            f"{count} patients or groups of copies cannot fill {folds} folds. Ask for fewer folds."
        )
    origins = np.zeros_like(classes) if sources is None else _codes(sources)
    part = _deal(classes, origins, members, folds, np.random.default_rng(seed))
    splits = [_holding_out(part == fold, part != fold, str(fold)) for fold in range(folds)]
    if validation:
        return [with_validation(split, classes, members, seed=seed, sources=origins) for split in splits]
    return splits


def source_folds(
    labels: ArrayLike, groups: ArrayLike, sources: ArrayLike, *, seed: int = 0, validation: bool = False
) -> list[Split]:
    """Return one split a source, tested on it and trained on the other sources less any patient it shares."""
    origins, members = np.asarray(sources), _codes(groups)
    names = sorted(set(origins.tolist()))
    if len(names) < 2:
        raise InputError(
            "Leaving one source out needs two or more sources. Pool several datasets, or build the table "
            "with --source-column."
        )
    splits = [
        _holding_out(origins == name, ~np.isin(members, members[origins == name]), str(name))
        for name in names
    ]
    if validation:
        return [with_validation(split, labels, members, seed=seed, sources=origins) for split in splits]
    return splits


def with_validation(
    split: Split, labels: ArrayLike, groups: ArrayLike, *, seed: int = 0, sources: ArrayLike | None = None
) -> Split:
    """Move a grouped, balanced quarter of the training rows to validation, unless the split has that part."""
    if len(split.validation):
        return split
    classes, members = (_codes(np.asarray(values)[split.train]) for values in (labels, groups))
    if len(np.unique(members)) < 2:
        raise InputError("Fewer than two patients are left to train and validate on. Add data or folds.")
    origins = np.zeros_like(classes) if sources is None else _codes(np.asarray(sources)[split.train])
    rng = np.random.default_rng([seed, *split.test[:1]])
    part = _deal(classes, origins, members, _VALIDATION_PARTS, rng)
    # With few patients, take the part that leaves every class to train on and then holds the most classes.
    held = max(
        (part == quarter for quarter in np.unique(part)),
        key=lambda held: (len(np.unique(classes[~held])), len(np.unique(classes[held]))),
    )
    return replace(split, train=split.train[~held], validation=split.train[held])


def check_split(split: Split, groups: ArrayLike, manifest: pd.DataFrame) -> None:
    """Refuse a split that has a patient, or copies of an image, in two of its parts."""
    members = np.asarray(groups)
    parts = {"training": split.train, "validation": split.validation, "test": split.test}
    for one, other in (("training", "test"), ("validation", "test"), ("training", "validation")):
        shared, a, b = np.intersect1d(members[parts[one]], members[parts[other]], return_indices=True)
        if len(shared):
            first, second = manifest["id"].iloc[[parts[one][a[0]], parts[other][b[0]]]]
            raise InputError(
                f"The split leaks: {len(shared):,} patients or copied images are in both its {one} and its "
                f"{other} part, such as {first} and {second}. Move them to one part, or use grouped folds."
            )


def _codes(values: ArrayLike) -> NDArray[np.int64]:
    array = np.array(values, dtype=object) if isinstance(values, list) else np.asarray(values)
    return pd.factorize(array)[0].astype(np.int64)


def _holding_out(test: NDArray[np.bool_], train: NDArray[np.bool_], name: str) -> Split:
    return Split(
        train=np.flatnonzero(train), validation=np.empty(0, np.intp), test=np.flatnonzero(test), name=name
    )


def _deal(
    classes: NDArray[np.int64],
    sources: NDArray[np.int64],
    groups: NDArray[np.int64],
    parts: int,
    rng: np.random.Generator,
) -> NDArray[np.int64]:
    """Return each row's part. Groups go, large ones first, to the part that most lacks what they hold.

    Groups with the same contents are interchangeable, so they are dealt in shrinking handfuls. The work then
    grows with the number of different contents rather than with the number of patients.
    """
    # Each row counts in two tallies: its class, and its class within its source.
    strata = classes.max() + 1 + _codes(sources * (classes.max() + 1) + classes)
    totals = np.bincount(np.concatenate([classes, strata]))
    sizes = np.bincount(groups)
    contents = np.zeros(len(sizes), dtype=np.uint64)
    np.add.at(contents, groups, rng.integers(2**63, size=len(totals), dtype=np.uint64)[strata])
    shuffled = rng.permutation(len(sizes))
    kinds = _codes(contents[shuffled])
    alike = np.split(shuffled[np.argsort(kinds, kind="stable")], np.cumsum(np.bincount(kinds))[:-1])
    # The jitter lets the seed move the largest patients too.
    order = np.argsort(-sizes[[same[0] for same in alike]] * rng.uniform(1, 1.5, len(alike)))

    rows, ends = np.argsort(groups, kind="stable"), np.cumsum(sizes)
    filled, load = np.zeros((parts, len(totals))), np.zeros(parts)
    part = np.empty(len(sizes), dtype=np.int64)
    for same in (alike[kind] for kind in order):
        size = sizes[same[0]]
        own = rows[ends[same[0]] - size : ends[same[0]]]
        tallies, counts = np.unique(np.concatenate([classes[own], strata[own]]), return_counts=True)
        while len(same):
            handful, same = np.split(same, [max(1, len(same) // (2 * parts))])
            best = np.lexsort((load, filled[:, tallies] @ (counts / totals[tallies])))[0]
            part[handful] = best
            filled[best, tallies] += len(handful) * counts
            load[best] += len(handful) * size
    return rng.permutation(parts)[part[groups]]
