"""What the source alone says of each test set's classes. It follows from a plan, without the cache."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrprep.train.audit.finding_shortcuts import findings_from_source
from cxrprep.train.audit.shortcuts import (
    Folds,
    given_away_by_source,
    guess_from_source,
    held_out,
    own_folds,
    score_columns,
)
from cxrprep.train.audit.sources import columns_note, columns_text, given_away_note, varying_sources
from cxrprep.train.runs.config import Config
from cxrprep.train.runs.plan import HELD_OUT, TEST, TRAIN, VALIDATION, Member, Plan


def source_guesses(plan: Plan, members: Sequence[Member], test_dataset: str) -> NDArray[Any] | None:
    """Return the source's guess for each image of a test set that each member scores, or None if it is unknown.

    Of findings it is each one's score. For the folds' test parts it learns from each member's own images.
    An external set's sources are new, so there it is cross-validated by patient within the set.
    """
    inside = (plan.images["test_dataset"] == test_dataset).to_numpy()
    labels, groups = plan.labels[inside], plan.groups[inside]
    sources = varying_sources(plan.images[inside], groups)
    if sources.empty:
        return None
    guess = findings_from_source if plan.config.multi_label else guess_from_source
    if test_dataset == HELD_OUT and plan.has_training:
        return guess(sources, labels, folds_of([plan.roles[member] for member in members]))
    if not (folds := own_folds(labels, groups, sources.iloc[:, 0])):
        return None
    return np.concatenate([guess(sources, labels, folds)[held_out(folds).argsort()]] * len(members))


def folds_of(roles: Iterable[NDArray[np.uint8]]) -> Folds:
    """Return the folds of the shortcuts. They get the validation part too, since the member was chosen on it."""
    return [
        (np.flatnonzero(np.isin(role, (TRAIN, VALIDATION))), np.flatnonzero(role == TEST)) for role in roles
    ]


def source_notes(config: Config, images: pd.DataFrame, folds: Folds | None = None) -> list[str]:
    """Return which columns the source guess uses for one test set's rows of `Plan.images`, and what they give away.

    Without ``folds`` the set is external.
    """
    labels, groups = images["label"].to_numpy(), images["group"].to_numpy()
    sources = varying_sources(images, groups, config.source_column if folds else "source")
    if config.multi_label:  # What they give away of each finding is among its scores.
        notes = [] if sources.empty else [f"The source guess uses {columns_text(list(sources))}."]
    else:
        notes = _class_notes(sources, labels, groups, folds)
    return notes if folds else [f"Of {images['test_dataset'].iloc[0]}: {note}" for note in notes]


def _class_notes(
    sources: pd.DataFrame, labels: NDArray[Any], groups: NDArray[Any], folds: Folds | None
) -> list[str]:
    if sources.empty or not (used := folds or own_folds(labels, groups, sources.iloc[:, 0])):
        return []
    notes = [columns_note(score_columns(sources, labels, used))]
    notes += [
        given_away_note(label, columns, value)
        for label, (columns, value) in given_away_by_source(sources, labels, used).items()
    ]
    return notes


def first_release_note(plan: Plan) -> list[str]:
    """Return what the source guess rests on in a run of the first release, whose plan has no `source_notes`."""
    inside = (plan.images["test_dataset"] == HELD_OUT).to_numpy()
    sources = varying_sources(plan.images[inside], plan.groups[inside], plan.config.source_column)
    if sources.empty:
        return []
    return [
        f"The source guess uses only {columns_text(list(sources))}: version 0.1.0, which made this run, kept no "
        "other column of sites or scanners. Train again to check those."
    ]
