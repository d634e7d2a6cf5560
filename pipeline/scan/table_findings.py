"""The findings in a user's table: in a cell, a column each or a line each, perhaps by several readers."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from cxrprep.manifests.checks import locations
from cxrprep.manifests.columns import OWN_FINDING
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.findings import NO_STATE, State, as_columns, read_states
from cxrprep.manifests.labels import CLASSES, normalise_key
from cxrprep.manifests.readings import SEPARATOR, column_states, consensus, named_states
from cxrprep.manifests.spellings import FINDING_NAMES, FINDING_VALUES, READERS
from cxrprep.manifests.tables import find_column, map_text
from cxrprep.manifests.vocabulary import VOCABULARY, canonical_finding
from cxrprep.pipeline.scan.options import ScanOptions


def with_findings(
    rows: pd.DataFrame,
    table: pd.DataFrame,
    chosen: Mapping[str, str],
    path: Path,
    options: ScanOptions,
    notes: list[str],
) -> tuple[pd.DataFrame, list[str]]:
    """Return the rows with the table's findings, alike in all lines on one image, and the columns that gave them.

    ``rows`` are the lines of ``table``, and have its ``chosen`` columns under the manifest's names. Labels that no
    readers have to agree on are only joined, as ``effusion|mass``, since other tables may name further findings.
    """
    asked = [column for name in options.finding_column if (column := find_column(table, [name]))]
    lists = [column for column in asked if _holds_names(table[column])]
    each = _column_each(table, [c for c in asked if c not in lists], chosen.values(), path, notes)
    images = pd.Series(pd.factorize(np.array(locations(rows), dtype=object))[0], index=rows.index)
    reader = value = None
    if not images.is_unique:
        reader = find_column(table, [options.reader_column] if options.reader_column else READERS)
        reader = reader if reader and _varies(table[reader], images).any() else None
        named = lists[0] if lists else find_column(table, FINDING_NAMES)
        if named and _varies(table[named], images).any() and (value := _value_column(table, named)):
            lists = [named]
        if "id" in rows and not options.id_column and _varies(rows["id"], images).any():
            rows = rows.drop(columns="id")  # It numbers the lines.

    label = chosen.get("label")
    readers = map_text(table[reader], normalise_key) if reader else pd.Series("", index=table.index)
    if label in (*asked, *lists, value or ""):
        rows = rows.assign(label="")
    elif label and reader:
        names = set(map(canonical_finding, rows["label"].unique()))
        rows = rows.assign(label=_agreed_class(rows["label"], images, readers))
        if not lists and ((rows["label"] == "").all() or not names.isdisjoint(VOCABULARY)):
            lists = [label]
    elif label and not images.is_unique:
        rows = rows.assign(label=_joined_labels(rows, images, table[label], path, options))

    found = [named_states(table[column], f"The column {column} of {path}") for column in lists]
    if value:
        found[0] = (found[0] == State.PRESENT).mul(column_states(table[value], path), axis=0)
    for column, name in each.items():
        found.append(pd.DataFrame({name: column_states(table[column], path)}, index=table.index))
    if reader:
        notes.append(f"The readers in {reader} vote: the majority decides, and a tie is uncertain.")
    if not found:
        return rows, []
    states = pd.concat(found, axis=1)
    if not states.columns.is_unique:
        states = states.T.groupby(level=0, sort=False).max().T
    if not images.is_unique:
        if not lists and not options.finding_column:
            _refuse_contradictions(states, rows["path"], [images, readers], path)
        states = consensus(states, images, readers)
    columns = as_columns(states)
    rows = pd.concat([rows.drop(columns=columns.columns, errors="ignore"), columns], axis=1)
    return rows, [*lists, *each, *filter(None, [value])]


def _holds_names(cells: pd.Series) -> bool:
    """Whether a column names findings, rather than saying of one whether it is present."""
    states = read_states(cells)
    odd = cells[states == NO_STATE]
    return len(odd) > (states > State.UNSTATED).sum() and canonical_finding(str(cells.name)) not in VOCABULARY


def _column_each(
    table: pd.DataFrame, asked: Collection[str], taken: Collection[str], path: Path, notes: list[str]
) -> dict[str, str]:
    """Return the columns that are each one finding's, with its name."""
    found = {}
    for column in table.columns:
        own = column.casefold().startswith(OWN_FINDING)
        name = canonical_finding(column[len(OWN_FINDING) :] if own else column)
        if own or column in asked:
            found[column] = name
        elif name in VOCABULARY and column not in taken:
            try:
                column_states(table[column], path)
                found[column] = name
            except InputError as error:
                notes.append(f"The column {column} was not taken for a finding. {error}")
    return found


def _varies(cells: pd.Series, images: pd.Series) -> pd.Series:
    """Return the lines whose image has several different values among the ``cells``."""
    return cells.mask(cells == "").groupby(images).transform("nunique") > 1


def _refuse_contradictions(
    states: pd.DataFrame, files: pd.Series, readings: list[pd.Series], path: Path
) -> None:
    """Refuse lines by one reader, on one image, that call a finding both present and absent."""
    present, absent = (
        (states == state).groupby(readings).cummax() for state in (State.PRESENT, State.ABSENT)
    )
    if (both := (present & absent).any(axis=1)).any():
        line = both.idxmax()
        raise InputError(
            f"{path}, line {line}: an earlier line says something else about the findings of {files[line]}. Keep one "
            "row an image; or give --reader-column if these are opinions, or --finding-column if they add up."
        )


def _value_column(table: pd.DataFrame, named: str) -> str | None:
    """Return the column that says of the finding in each line whether it is present, if there is one."""
    columns = (find_column(table, [spelling]) for spelling in FINDING_VALUES)
    return next((c for c in columns if c and c != named and not _holds_names(table[c])), None)


def _agreed_class(labels: pd.Series, images: pd.Series, readers: pd.Series) -> pd.Series | str:
    """Return the class that most readers give each image, if each reader gives one; else no labels."""
    votes = pd.DataFrame({"image": images, "reader": readers, "label": labels})[
        labels != ""
    ].drop_duplicates()
    if (
        votes.duplicated(["image", "reader"]).any()
        or votes["label"].str.contains(SEPARATOR, regex=False).any()
    ):
        return ""
    backing, voters = (
        votes.groupby(by)["reader"].transform("size") for by in (["image", "label"], ["image"])
    )
    agreed = votes[2 * backing > voters].drop_duplicates("image").set_index("image")["label"]
    return images.map(agreed).fillna("").astype(str)


def _joined_labels(
    rows: pd.DataFrame, images: pd.Series, cells: pd.Series, path: Path, options: ScanOptions
) -> pd.Series:
    """Return all the labels of each line's image in one cell. Classes that contradict each other are refused."""
    labels = rows["label"]
    several = labels[_varies(labels, images) & (labels != "")]
    if len(several) and "finding" not in normalise_key(str(cells.name)) and not options.unlabelled:
        kinds = set(several.unique())
        if "normal" in kinds or not any(
            canonical_finding(kind) in VOCABULARY for kind in kinds - set(CLASSES)
        ):
            own = several[images[several.index] == images[several.index[0]]].drop_duplicates()
            raise InputError(
                f"{path}, line {own.index[1]}: {rows['path'][own.index[1]]} is listed more than once, "
                f"with the label {own.iloc[0]!r} and {own.iloc[1]!r}. Keep one row an image; or give "
                f"--finding-column {cells.name} if these are findings, or --reader-column if they are opinions."
            )
    distinct = pd.DataFrame({"image": images, "label": labels})[labels != ""].drop_duplicates()
    names: dict[int, list[str]] = defaultdict(list)
    for image, label in zip(distinct["image"].tolist(), distinct["label"].tolist(), strict=True):
        names[image].append(label)
    return pd.Series([SEPARATOR.join(sorted(names[image])) for image in images.tolist()], labels.index, str)
