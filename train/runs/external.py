"""Which images of other data are a fair test of a run: those of no patient that its members have seen."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrprep.cache import Dataset
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.findings import finding_names
from cxrprep.manifests.patients import Patients, find_patients, missing_id_notes
from cxrprep.manifests.tables import find_column
from cxrprep.manifests.wording import one_of
from cxrprep.train.audit.patients import patients_of, pooled_manifest
from cxrprep.train.learner import Indices
from cxrprep.train.runs.config import Config
from cxrprep.train.runs.exclusions import (
    PRETRAINED,
    UNKNOWN_CLASS,
    UNLABELLED,
    Mask,
    Reason,
    Reasons,
    count_left_out,
    left_out_notes,
    pretrained_on,
    trained_on,
)
from cxrprep.train.runs.images import ImageSet, image_table
from cxrprep.train.runs.source_guess import source_notes
from cxrprep.train.runs.targets import label_table


@dataclass(frozen=True, kw_only=True)
class Seen:
    """What a run's members learn from. It follows from a plan and the cache, before training or after."""

    data: Dataset
    """All of the run's datasets, since an image that is left out can still show two patient ids to be one."""
    patients: Patients
    """Of ``data`` alone."""
    trained: Indices
    """The rows of ``data`` that are in any fold."""
    weights: Sequence[Path]
    """The files of starting weights."""
    classes: tuple[str, ...]
    config: Config
    recorded: pd.DataFrame = field(default_factory=pd.DataFrame)
    """A manifest, with a ``digest`` column, of images that were trained on and that ``data`` no longer shows so."""


def own_test_set(seen: Seen, name: str, rows: Indices, pretrained: Mask) -> ImageSet:
    """Return the fair images among ``rows`` of the run's own data, of which the ``pretrained`` are not."""
    unfair = trained_on(seen.patients, seen.trained, rows) | {PRETRAINED: pretrained[rows]}
    labels = label_table(seen.config, seen.data.manifest).take(rows)
    return _fair_images(seen, name, seen.data.take(rows), labels, seen.patients.groups[rows], unfair)


def external_test_set(seen: Seen, name: str, data: Dataset) -> tuple[ImageSet, list[str]]:
    """Return the fair images of another dataset, and notes on its patients. It is an error if there are none."""
    together, rows = patients_of(seen.data, data)[0], len(seen.data) + np.arange(len(data))
    unfair = trained_on(together, seen.trained, rows)
    for reason, known in _on_record(seen.recorded, data).items():
        unfair[reason] |= np.isin(together.groups[rows], together.groups[rows[known]])
    unfair[PRETRAINED] = pretrained_on(seen.weights, data)
    labels = label_table(seen.config, data.manifest)
    if (labels["label"] == "").all():
        _refuse_other_task(name, seen.config.findings, finding_names(data.manifest))
    test = _fair_images(seen, name, data, labels, together.groups[rows], unfair, len(data.failed))
    if not len(test.data):
        raise InputError(" ".join(["Nothing is left to test on.", *left_out_notes(name, test.left_out)]))
    notes = [f"Of {name}: {note}" for note in missing_id_notes(pooled_manifest(test.data))]
    notes += source_notes(seen.config, test.table)
    return test, notes + [note for note in together.unknown if note not in seen.patients.unknown]


def _refuse_other_task(name: str, learnt: Sequence[str], stated: Sequence[str]) -> None:
    """Say why a dataset has no label for a run, if findings are the cause."""
    own = f"Its findings are: {', '.join(stated) or 'none'}."
    if learnt:
        raise InputError(f"{name} is not labelled for {one_of(learnt)}, so there is nothing to score. {own}")
    if stated:
        raise InputError(f"{name} has no classes, so only a run with --finding can be tested on it. {own}")


def _on_record(recorded: pd.DataFrame, data: Dataset) -> dict[Reason, Mask]:
    """Return the rows that have the bytes or the patient of a ``recorded`` image, by each evidence."""
    if recorded.empty:
        return {}
    known, rows = np.arange(len(recorded)), len(recorded) + np.arange(len(data))
    row_of = dict(zip(recorded["digest"], known, strict=True))
    copies = [
        (row_of[digest], row)
        for digests in (data.digests, data.originals)
        for row, digest in zip(rows, digests, strict=True)
        if digest in row_of
    ]
    manifest = pd.concat([recorded, pooled_manifest(data)], ignore_index=True).fillna("")
    return trained_on(find_patients(manifest, copies), known, rows)


def _fair_images(
    seen: Seen,
    name: str,
    data: Dataset,
    labels: pd.DataFrame,
    groups: NDArray[np.int64],
    unfair: Reasons,
    failed: int = 0,
) -> ImageSet:
    unusable = {UNLABELLED: (labels["label"] == "").to_numpy()}
    if not seen.config.multi_label:
        unusable[UNKNOWN_CLASS] = ~labels["label"].isin(seen.classes).to_numpy()
    reasons = {**unusable, **unfair}
    rows = np.flatnonzero(~np.any(list(reasons.values()), axis=0))
    data = data.take(rows)
    table = image_table(
        data,
        labels.take(rows),
        find_column(data.manifest, [seen.config.source_column]) or "source",
        groups[rows],
        name,
    )
    return ImageSet(rows=rows, data=data, table=table, left_out=count_left_out(reasons, failed))
