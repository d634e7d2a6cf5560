"""From what a table's lines say of findings to one state for each image and finding.

Tables of states have a row for each line, and a column of `findings.State` under each finding's name.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cxrprep.manifests.errors import InputError
from cxrprep.manifests.findings import NO_STATE, STATE_ADVICE, State, States, read_states
from cxrprep.manifests.vocabulary import canonical_finding

SEPARATOR = "|"
MOST_FINDINGS = 500
"""PadChest, which has the most that we know of, has under 200."""

_LIST = re.compile(r"\[(.*)\]", re.DOTALL)
_NOTHING = ("none", "nothing")


def named_states(
    cells: pd.Series, origin: object, *, known: Iterable[str] = (), unsure: Collection[str] = ()
) -> pd.DataFrame:
    """Return the states that cells such as ``Effusion|Mass`` give.

    A cell's findings are present, or uncertain if they end in ``?``, and those that only other cells name are absent.
    An empty cell states nothing. Without a ``|`` in any cell, commas and semicolons separate names, which may be
    written as a Python list.

    Parameters
    ----------
    cells : Series
        Of text.
    origin : object
        What an error calls the cells.
    known : iterable of str
        Findings that were looked for, even if no cell names them.
    unsure : collection of str
        Names such as ``unchanged``, beside which a finding that is not named is unstated.

    Returns
    -------
    DataFrame
        Of states, indexed like ``cells``.

    Examples
    --------
    >>> named_states(pd.Series(["Effusion|Mass?", "No Finding", ""]), "labels")
       pleural_effusion  mass  no_finding
    0                 3     2           1
    1                 1     1           3
    2                 0     0           0
    """
    codes, distinct = pd.factorize(cells)
    texts = distinct.tolist()
    split = re.compile(r"\|" if any(SEPARATOR in text for text in texts) else "[,;]").split
    pieces = [split(listed[1] if (listed := _LIST.fullmatch(text)) else text) for text in texts]
    meant = {piece: _named(piece) for piece in dict.fromkeys(piece for cell in pieces for piece in cell)}
    names = dict.fromkeys([*known, *(name for name, _ in meant.values() if name and name not in _NOTHING)])
    if len(names) > MOST_FINDINGS:
        raise InputError(
            f"{origin} names {len(names):,} different findings, and the limit is {MOST_FINDINGS}. Is it free text?"
        )
    position = {name: column for column, name in enumerate(names)}
    states = np.zeros((len(texts), len(names)), dtype=np.int8)
    for row, cell in zip(states, pieces, strict=True):
        said = [meant[piece] for piece in cell if meant[piece][0]]
        if said and not any(name in unsure for name, _ in said):
            row[:] = State.ABSENT
        for name, state in said:
            if name in position:
                row[position[name]] = max(row[position[name]], state)
    return pd.DataFrame(states[codes], index=cells.index, columns=list(names))


def _named(piece: str) -> tuple[str, State]:
    piece = piece.strip().strip("'\"").strip()
    return canonical_finding(piece.rstrip("? ")), State.UNCERTAIN if piece.endswith("?") else State.PRESENT


def column_states(cells: pd.Series, table: Path) -> States:
    """Return the states in one finding's column of ``table``. The error for a bad cell names its line."""
    states = read_states(cells)
    if (odd := cells[states == NO_STATE]).size:
        raise InputError(
            f"{table}, line {odd.index[0]}: {cells.name} is {odd.iloc[0]!r}. Write {STATE_ADVICE}."
        )
    return states


def either(states: pd.DataFrame, kinds: Mapping[str, Iterable[str]]) -> pd.DataFrame:
    """Return a column for each finding of ``kinds``, which is present where any of its kinds is."""
    merged = {
        name: states[[kind for kind in own if kind in states]].to_numpy(np.int8).max(axis=1, initial=0)
        for name, own in kinds.items()
    }
    return pd.DataFrame(merged, index=states.index)


def consensus(states: pd.DataFrame, images: ArrayLike, readers: ArrayLike | None = None) -> pd.DataFrame:
    """Return each line's states as all the lines on its image give them.

    A reader finds what any of their lines names. A finding is then present, or absent, if more than half of the
    readers who state it say so, and otherwise uncertain.

    Parameters
    ----------
    states : DataFrame
        Of states.
    images, readers : (lines,) array
        Whom each line is about, and by. Without ``readers``, there is one.

    Returns
    -------
    DataFrame
        Of states, indexed like ``states``.

    Examples
    --------
    >>> lines = pd.DataFrame({"mass": [3, 3, 1, 3, 1]})
    >>> consensus(lines, list("aaabb"), list("xyzxy"))["mass"].tolist()
    [3, 3, 3, 2, 2]
    """
    image = pd.factorize(np.asarray(images))[0]
    reader = np.zeros_like(image) if readers is None else pd.factorize(np.asarray(readers))[0]
    readings = states.groupby([image, reader]).max()
    stated, present, absent = (
        votes.groupby(level=0).sum().to_numpy()
        for votes in (readings != State.UNSTATED, readings == State.PRESENT, readings == State.ABSENT)
    )
    agreed = np.select(
        [stated == 0, 2 * present > stated, 2 * absent > stated],
        [State.UNSTATED, State.PRESENT, State.ABSENT],
        State.UNCERTAIN,
    )
    return pd.DataFrame(agreed.astype(np.int8)[image], index=states.index, columns=states.columns)
