"""The findings in a manifest, and the targets that they give to train on and to score against.

Each finding is a column, named by `vocabulary.finding_column`, whose cells are `CELLS`.
"""

from collections.abc import Mapping, Sequence
from enum import IntEnum

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrprep.manifests.checks import text_column
from cxrprep.manifests.columns import DATASET, OWN_FINDING, SPLIT
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.labels import read_number, tidy_cell
from cxrprep.manifests.settings import TRUTHS, require_choice
from cxrprep.manifests.vocabulary import (
    NO_FINDING,
    SUPPORT_DEVICES,
    VOCABULARY,
    canonical_finding,
    finding_column,
)


class State(IntEnum):
    """What is said of a finding in an image. The greater of two states is the state of "either finding"."""

    UNSTATED = 0
    ABSENT = 1
    UNCERTAIN = 2
    PRESENT = 3


States = NDArray[np.int8]
"""Each a `State`."""

CELLS = ("", "0", "-1", "1")
"""How a manifest writes each `State`."""
STATE_ADVICE = "1, 0, -1 for uncertain, or nothing"
NO_STATE = -1

MASKED = -1
"""Among whole-number targets, one that counts in neither the loss nor the scores."""

POLICIES: Mapping[str, float] = {"mask": np.nan, "absent": 0.0, "present": 1.0}
"""What an uncertain or unstated label can count as, each with its target."""

_SPELLINGS = {
    **{word: State.PRESENT if yes else State.ABSENT for word, yes in TRUTHS.items()},
    **dict.fromkeys(("present", "positive", "pos", "+"), State.PRESENT),
    **dict.fromkeys(("absent", "negative", "neg"), State.ABSENT),
    **dict.fromkeys(("-1", "uncertain", "u", "?", "maybe", "possible", "equivocal"), State.UNCERTAIN),
    **dict.fromkeys(("", "unknown", "unstated", "not mentioned"), State.UNSTATED),
}


def read_states(cells: pd.Series) -> States:
    """Return the `State` that each cell spells, or `NO_STATE`.

    Examples
    --------
    >>> read_states(pd.Series(["", "no", "-1.0", "TRUE", "severe"])).tolist()
    [0, 1, 2, 3, -1]
    """

    def state(text: str) -> int:
        text = text if text == "?" else tidy_cell(text)
        number = read_number(text)
        return _SPELLINGS.get(f"{number + 0:.0f}" if number.is_integer() else text, NO_STATE)

    codes, distinct = pd.factorize(cells.fillna(""))
    return np.array(list(map(state, distinct.tolist())), dtype=np.int8)[codes]


def as_columns(states: pd.DataFrame) -> pd.DataFrame:
    """Return a manifest's columns, given a column of states under each finding's name."""
    cells = pd.Index(CELLS, dtype=str)
    columns = {finding_column(str(name)): cells.take(column.to_numpy()) for name, column in states.items()}
    return pd.DataFrame(columns, index=states.index)


def finding_states(manifest: pd.DataFrame) -> pd.DataFrame:
    """Return a column of states for each of a manifest's findings: the vocabulary's in its order, then the others.

    A column that holds anything but states, such as a body ``mass`` that the user kept, is no finding.
    """
    own = sorted(name for name in manifest.columns if name.startswith(OWN_FINDING))
    found = {
        column.removeprefix(OWN_FINDING): read_states(manifest[column])
        for column in (*VOCABULARY, *own)
        if column in manifest
    }
    states = {name: column for name, column in found.items() if (column != NO_STATE).all()}
    return pd.DataFrame(states, index=manifest.index, dtype=np.int8)


def finding_names(manifest: pd.DataFrame) -> tuple[str, ...]:
    """Return the findings that a manifest states for any image, in the order of `finding_states`."""
    return tuple(str(name) for name, states in finding_states(manifest).items() if states.any())


def finding_targets(
    manifest: pd.DataFrame,
    findings: Sequence[str] | None = None,
    *,
    uncertain: str | Mapping[str, str] = "mask",
    unstated: str = "mask",
) -> NDArray[np.float32]:
    """Return each image's target for each finding: 1, 0, or NaN where it is masked.

    A finding that a dataset never states is masked in all its images, whatever the policy, and so is a part of its
    split that states nothing. So give whole manifests, and choose rows afterwards. Otherwise, an image with
    ``no_finding`` lacks each unstated disease of the vocabulary, and one with such a disease lacks ``no_finding``.

    Parameters
    ----------
    manifest : DataFrame
        A dataset's, or a pool's.
    findings : sequence of str, optional
        In any spelling. By default the `finding_names`.
    uncertain : {"mask", "absent", "present"} or mapping
        What an uncertain label counts as. A mapping gives that by finding, and masks it for the others.
    unstated : {"mask", "absent"}
        What a finding counts as where nothing is said of it.

    Returns
    -------
    (images, findings) ndarray of float32

    Raises
    ------
    InputError
        If a policy is unknown, or the column of a finding that is asked for holds other values.

    Examples
    --------
    >>> manifest = pd.DataFrame({"edema": ["1", "-1", ""], "mass": ["0", "1", "1"]})
    >>> finding_targets(manifest).tolist()
    [[1.0, 0.0], [nan, 1.0], [nan, 1.0]]
    >>> finding_targets(manifest, ["Edema", "hernia"], uncertain="present", unstated="absent").tolist()
    [[1.0, nan], [1.0, nan], [0.0, nan]]
    """
    names = finding_names(manifest) if findings is None else tuple(map(canonical_finding, findings))
    if isinstance(uncertain, str):
        uncertain = dict.fromkeys(names, uncertain)
    policies = {canonical_finding(name): policy for name, policy in uncertain.items()}
    for policy in policies.values():
        require_choice("uncertain", policy, POLICIES)
    require_choice("unstated", unstated, ("mask", "absent"))

    states = finding_states(manifest)
    for name in names:
        if name not in states and (column := finding_column(name)) in manifest:
            odd = manifest[column][read_states(manifest[column]) == NO_STATE].iloc[0]
            raise InputError(f"{name} must be {STATE_ADVICE}, but holds {odd!r}.")
    labelled, implied = _labelled(manifest, states != State.UNSTATED), _implied_absent(states)
    targets = np.full((len(manifest), len(names)), np.nan, dtype=np.float32)
    for target, name in zip(targets.T, names, strict=True):
        if name in states:
            by_state = np.array([POLICIES[unstated], 0, POLICIES[policies.get(name, "mask")], 1])
            target[:] = np.where(labelled[name], np.where(implied[name], 0, by_state[states[name]]), np.nan)
    return targets


def whole_targets(targets: NDArray[np.float32]) -> NDArray[np.int64]:
    """Return `finding_targets` as 1, 0 and `MASKED`."""
    return np.nan_to_num(targets, nan=MASKED).astype(np.int64)


def as_targets(labels: NDArray[np.int64], classes: int) -> NDArray[np.int64]:
    """Return (images, classes) of 1, 0 and `MASKED`, given each image's class. Findings are that already.

    Examples
    --------
    >>> as_targets(np.array([2, 0]), 3).tolist()
    [[0, 0, 1], [1, 0, 0]]
    """
    return labels if labels.ndim == 2 else (labels[:, np.newaxis] == np.arange(classes)).astype(np.int64)


def _labelled(manifest: pd.DataFrame, stated: pd.DataFrame) -> pd.DataFrame:
    """Return where each finding could have been stated: in a dataset that states it, and a part that states any."""
    dataset, part = (pd.factorize(text_column(manifest, name))[0] for name in (DATASET, SPLIT))
    in_part = stated.any(axis=1).groupby([dataset, part]).transform("any").to_numpy()
    return stated.groupby(dataset).transform("any") & np.broadcast_to(in_part[:, np.newaxis], stated.shape)


def _implied_absent(states: pd.DataFrame) -> pd.DataFrame:
    """Return where an unstated finding is absent, because ``no_finding`` and a disease rule each other out."""
    implied = pd.DataFrame(False, index=states.index, columns=states.columns)
    if NO_FINDING in states:
        diseases = [
            name for name in states if name in VOCABULARY and name not in (NO_FINDING, SUPPORT_DEVICES)
        ]
        present = states == State.PRESENT
        implied = implied.assign(
            **dict.fromkeys(diseases, present[NO_FINDING]), **{NO_FINDING: present[diseases].any(axis=1)}
        )
    return implied & (states == State.UNSTATED)
