"""Reads a table of predictions that another program made, and finds its images and classes in a dataset."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrprep.cache import Dataset
from cxrprep.manifests.checks import image_files
from cxrprep.manifests.columns import DATASET
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.findings import finding_names
from cxrprep.manifests.labels import (
    canonical_label,
    canonical_part,
    class_order,
    normalise_key,
)
from cxrprep.manifests.names import NameIndex
from cxrprep.manifests.settings import suggest
from cxrprep.manifests.tables import find_column, map_text, read_table
from cxrprep.manifests.vocabulary import canonical_finding, is_known_class
from cxrprep.manifests.wording import counted
from cxrprep.train.audit.patients import pooled_manifest
from cxrprep.train.learner import Indices
from cxrprep.train.runs.config import Config
from cxrprep.train.runs.targets import REST, asked_findings, finding_classes, policy_text, wants_all

NO_FOLD = -1
"""The fold of a line whose image is only trained on."""

_SCORE = re.compile(r"(?:p|prob|probability)[\s_.:-]+(.+)", re.IGNORECASE)
_WHOLE = re.compile(r"(?:fold|run)?[\s_-]??(\d+)(?:[.,]0+)?", re.IGNORECASE)
_NUMBER = re.compile(r"([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?)\s*(%?)")
_ROUNDING = 1e-6
"""How far a probability may lie outside [0, 1]."""


@dataclass(frozen=True, kw_only=True)
class Imported:
    """An entry for each line of the table."""

    classes: tuple[str, ...]
    rows: Indices
    """The image's position in the dataset."""
    repeat: Indices
    fold: Indices
    """Both count from 0, in the order of the table's own numbers."""
    scores: NDArray[np.float64]
    """(lines, classes); NaN for `NO_FOLD`."""
    used: NDArray[np.bool_]
    """(lines, folds): whether the image is in any part of the fold."""
    notes: list[str]


def read_imported(path: Path, data: Dataset, config: Config) -> tuple[Config, Imported]:
    """Read ``id`` and ``p_<class>`` columns, and any ``dataset``, ``label``, ``run``, ``fold`` and ``fold0``...

    The configuration comes back with the findings listed, if the columns are of those.
    """
    manifest, notes = pooled_manifest(data), list[str]()
    findings = asked_findings(config, data.name, manifest, np.ones(len(data), dtype=bool))
    labels = findings or class_order(manifest["label"])
    table = read_table(path, ["id"], ["run", "fold", "label", DATASET, *(f"p_{label}" for label in labels)])
    if findings:
        columns = _score_columns(path, table, finding_names(manifest), canonical_finding)
        config, notes = _with_listed_findings(config, path, findings, columns)
        columns = {name: columns[name] for name in config.findings}
    else:
        columns = _score_columns(path, table, labels, canonical_label)
    rows = _match(path, table, data)
    table, rows = table[rows >= 0], rows[rows >= 0]
    unscored = (table[list(columns.values())] == "").all(axis=1).to_numpy()
    repeat = _numbered(path, table, "run", np.zeros_like(unscored))[0]
    fold, numbers = _numbered(path, table, "fold", unscored)
    if (fold == NO_FOLD).all():
        raise InputError(f"{path} has no predictions.")
    parts = [find_column(table, [f"fold{number}"]) for number in numbers]
    used = np.ones((len(table), len(numbers)), dtype=bool)
    if all(parts):
        used = np.column_stack([map_text(table[name], canonical_part) != "" for name in parts])
    _require_once(path, table, np.column_stack([rows, repeat, fold * all(parts)]))

    scored, true = fold != NO_FOLD, manifest["label"].to_numpy()[rows]
    given = {label: _probabilities(path, table[name][scored]) for label, name in columns.items()}
    if classes := finding_classes(config):
        given.setdefault(classes[0], 1 - given[classes[-1]])
    else:
        given, classes = _each_class(path, given, labels, true)
        _require_same_labels(path, table, true, classes)
    scores = np.full((len(table), len(classes)), np.nan)
    scores[scored] = np.column_stack([given[label] for label in classes])
    return config, Imported(
        classes=classes, rows=rows, repeat=repeat, fold=fold, scores=scores, used=used, notes=notes
    )


def _each_class(
    path: Path, given: dict[str, NDArray[np.float64]], labels: tuple[str, ...], true: NDArray[np.object_]
) -> tuple[dict[str, NDArray[np.float64]], tuple[str, ...]]:
    """Return the scores with those of a second class that the first implies, and the classes in order."""
    if len(given) == 1 and len(labels) == 2 and set(given) < set(labels):
        given = given | {label: 1 - next(iter(given.values())) for label in labels if label not in given}
    classes = class_order(given)
    if lacking := [label for label in class_order(true) if label not in classes]:
        raise InputError(f"{path} lists images of {lacking[0]}, and has no column p_{lacking[0]}.")
    if len(classes) < 2:
        raise InputError(f"{path} needs a column of probabilities for each of two or more classes.")
    return given, classes


def _with_listed_findings(
    config: Config, path: Path, asked: tuple[str, ...], columns: dict[str, str]
) -> tuple[Config, list[str]]:
    """Return the configuration with those of the ``asked`` findings that have a column, and notes on the others."""
    listed, lacking = ([name for name in asked if (name in columns) == has] for has in (True, False))
    if not listed or (lacking and not wants_all(config, asked)):
        raise InputError(f"{path} has no column p_{lacking[0]}.")
    others = [name for name in columns if name not in asked] if wants_all(config, asked) else []
    config = replace(config, findings=tuple(listed))
    unscored = {"the table has no column for it": lacking, "the data is not labelled for it": others}
    notes = [
        f"A finding is not scored if {why}: {', '.join(names)}." for why, names in unscored.items() if names
    ]
    return config, [policy_text(config), *notes]


def _score_columns(
    path: Path, table: pd.DataFrame, labels: tuple[str, ...], spell: Callable[[str], str]
) -> dict[str, str]:
    """Return each class's column. A class that the data lacks must be a known diagnosis, or it may be a slip."""
    columns: dict[str, str] = {}
    for name in table.columns:
        if not (match := _SCORE.fullmatch(name)):
            continue
        label = spell(match[1])
        if spell is canonical_finding and label not in labels and label.removeprefix(REST) in labels:
            continue
        alike = [each for each in labels if normalise_key(each) == normalise_key(label)]
        label = alike[0] if len(alike) == 1 and label not in labels else label
        if label not in labels and not is_known_class(label):
            raise InputError(
                f"{path} has the column {name}, and the data has no such class or finding. {suggest(label, labels)}"
            )
        if columns.setdefault(label, name) != name:
            raise InputError(f"{path} has two columns for {label}: {columns[label]} and {name}. Keep one.")
    if not columns:
        wanted = ", ".join(f"p_{label}" for label in labels)
        raise InputError(f"{path} has no columns of probabilities. Call them {wanted}.")
    return columns


def _match(path: Path, table: pd.DataFrame, data: Dataset) -> Indices:
    """Return the row that each line names by its id or its file, or -1 for an image that failed in the build."""
    manifest, failed = pooled_manifest(data), set(data.failed["id"])
    ids, files = manifest["id"].to_numpy(), np.array(image_files(manifest), dtype=object)
    indexes = {
        name: (rows, NameIndex(files[rows].tolist(), ids[rows].tolist()))
        for name, rows in manifest.groupby(DATASET).indices.items()
    }
    names, column = table[find_column(table, ["id"])], find_column(table, [DATASET])
    rows, unknown = [], []
    for line, name, dataset in zip(table.index, names, table[column] if column else names, strict=True):
        searched = [indexes[dataset]] if column and dataset in indexes else indexes.values()
        found = [row for own, index in searched for row in own[index.find(name)]] if name else []
        if len(found) > 1:
            raise InputError(
                f"{path}, line {line}: {name} could be any of {len(found):,} images. Give each frame's own id, and "
                "for pooled data a dataset column."
            )
        if not found and name not in failed:
            unknown.append(f"{name!r} on line {line}")
        rows.append(found[0] if found else -1)
    if unknown:
        raise InputError(
            f"{path} has {counted(len(unknown), 'id')} that {data.name} lacks, such as {unknown[0]}. Its ids look "
            f"like {ids[0]!r}, and `cxrtrain run --dry-run` lists them."
        )
    return np.array(rows, dtype=np.intp)


def _numbered(
    path: Path, table: pd.DataFrame, name: str, optional: NDArray[np.bool_]
) -> tuple[Indices, list[int]]:
    """Return the rank of each line's number in a column, and the numbers. ``optional`` lines may have none."""
    if not (column := find_column(table, [name])):
        return np.zeros(len(table), np.intp), [0]
    given = ~(optional & (table[column] == "").to_numpy())
    numbers = []
    for line, cell in table[column][given].items():
        if not (match := _WHOLE.fullmatch(cell)) or cell.startswith("-"):
            raise InputError(
                f"{path}, line {line}: {column} must be a whole number from 0 up, and is {cell!r}."
            )
        numbers.append(int(match[1]))
    ranks = np.full(len(table), NO_FOLD, np.intp)
    distinct, ranks[given] = np.unique(numbers, return_inverse=True)
    if len(distinct) > 1000:
        raise InputError(f"{path} has {len(distinct):,} values of {column}, and the limit is 1,000.")
    return ranks, distinct.tolist()


def _require_once(path: Path, table: pd.DataFrame, keys: NDArray[np.intp]) -> None:
    _, firsts, kinds = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    if len(repeated := np.flatnonzero(firsts[kinds] != np.arange(len(keys)))):
        first, second = table.index[[firsts[kinds[repeated[0]]], repeated[0]]]
        raise InputError(
            f"{path}, lines {first} and {second} are of the same image. Keep one, or if they are repeats of "
            "cross-validation, number them in a run column."
        )


def _probabilities(path: Path, cells: pd.Series) -> NDArray[np.float64]:
    """Read numbers from 0 to 1. A comma in one can only be a decimal mark."""
    values = []
    for line, cell in zip(cells.index.tolist(), cells.tolist(), strict=True):
        match = _NUMBER.fullmatch(cell)
        value = float(match[1].replace(",", ".")) / (100 if match[2] else 1) if match else math.nan
        if not -_ROUNDING <= value <= 1 + _ROUNDING:
            advice = " Turn logits or percentages into probabilities first." if match else ""
            raise InputError(
                f"{path}, line {line}: {cells.name} must be a number from 0 to 1, and is {cell!r}.{advice}"
            )
        values.append(value)
    return np.clip(values, 0, 1)


def _require_same_labels(
    path: Path, table: pd.DataFrame, true: NDArray[np.object_], classes: tuple[str, ...]
) -> None:
    """Refuse a table that gives an image another of the classes, since its ids may then mean other images."""
    if column := find_column(table, ["label"]):
        said = map_text(table[column], canonical_label)
        if (differ := (said.isin(classes) & (said != true) & (true != "")).to_numpy()).any():
            first = differ.argmax()
            raise InputError(
                f"{path} and the dataset differ in the labels of {counted(differ.sum(), 'image')}: line "
                f"{table.index[first]} has {said.iloc[first]}, and the dataset {true[first]}. Check the ids, or "
                "remove the label column to use the dataset's."
            )
