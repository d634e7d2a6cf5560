"""Which images a run may not train on or may not score, and why."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrprep.cache import Dataset
from cxrprep.cache.opening import open_each
from cxrprep.manifests.checks import text_column
from cxrprep.manifests.columns import DATASET, SPLIT
from cxrprep.manifests.patients import SEPARATE_SOURCES_ADVICE, Evidence, Patients
from cxrprep.manifests.wording import counted
from cxrprep.train.audit.patients import patients_of
from cxrprep.train.learner import Indices
from cxrprep.train.runs.config import Config

Mask = NDArray[np.bool_]


class Reason(NamedTuple):
    """Why images are left out."""

    key: str
    """What ``left_out`` in the metrics counts them under."""
    cause: str
    remedy: str = ""


Reasons = Mapping[Reason, Mask]
Counts = dict[Reason, int]

FAILED = Reason("failed in the build", "the build could not read them")
UNLABELLED = Reason("unlabelled", "they have no label")
UNSELECTED = Reason("not selected by --where", "--where does not select them")
UNKNOWN_CLASS = Reason("of a class that the model does not know", "the model does not know their class")
AMBIGUOUS = Reason("patient unclear", "they have no patient id, and several patients have their name")
PRETRAINED = Reason(
    "pre-trained on", "the starting weights were pre-trained on them, on their copies or on their patients"
)
_NAMESAKES = AMBIGUOUS._replace(cause="images that were trained on have their name, and one side has no id")


def own_test_parts(config: Config, manifest: pd.DataFrame) -> dict[str, Mask]:
    """Return the rows that each dataset itself marks as its test part, under the name that they are scored by.

    Given splits and the papers' cohorts have their own rules.
    """
    if config.pool_test or config.splits:
        return {}
    marked, parts = (text_column(manifest, SPLIT) == "test").to_numpy(), {}
    for dataset in dict.fromkeys(config.datasets):
        if (rows := marked & (manifest[DATASET] == dataset).to_numpy()).any():
            name = f"{dataset}-test"
            while name in config.test_datasets:
                name += "-part"
            parts[name] = rows
    return parts


def trained_on(patients: Patients, trained: Indices, scored: Indices) -> dict[Reason, Mask]:
    """Return which of the rows ``scored`` may be of the same people as the rows ``trained``, by each evidence."""
    reasons = {
        _joined_by(evidence): np.isin(groups[scored], groups[trained])
        for evidence, groups in patients.steps.items()
    }
    names, unsure = patients.with_namesakes, patients.ambiguous
    reasons[_NAMESAKES] = np.where(
        unsure[scored],
        np.isin(names[scored], names[trained]),
        np.isin(names[scored], names[trained[unsure[trained]]]),
    )
    return reasons


def _joined_by(evidence: Evidence) -> Reason:
    remedy = SEPARATE_SOURCES_ADVICE if evidence is Evidence.OTHER_DATASET else ""
    return Reason("trained on", f"their patients were trained on, as shown by {evidence}", remedy)


def pretrained_on(weights: Sequence[Path], data: Dataset) -> Mask:
    """Return the rows whose image, a copy of it or whose patient `cxrtrain pretrain` saw in making ``weights``.

    Patients and altered copies are recognised where the cache holds the data that was pre-trained on.
    """
    if not weights:
        return np.zeros(len(data), dtype=bool)
    from cxrprep.train.networks.pretrain import seen_images  # Slow to import, and seldom needed.

    seen = seen_images(weights)
    own = {record.name for record in data.records}
    others = [other for other in open_each(data.backend) if other.name not in own]
    others = [other.take(np.flatnonzero(rows)) for other in others if (rows := seen(other)).any()]
    known = np.concatenate([seen(data), np.ones(sum(map(len, others)), dtype=bool)])
    if not known.any():
        return known
    groups = patients_of(data, *others)[0].groups
    return np.isin(groups[: len(data)], groups[known])


def hash_file(path: Path) -> str:
    """Return what a plan records of a file of starting weights."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def count_left_out(reasons: Reasons, failed: int = 0) -> Counts:
    """Count the images that ``failed`` in the build, and each other one under the first reason that applies."""
    counts, gone = {FAILED: failed}, np.zeros(1, dtype=bool)
    for reason, applies in reasons.items():
        counts[reason] = int((applies & ~gone).sum())
        gone = gone | applies
    return {reason: count for reason, count in counts.items() if count}


def totals(counts: Counts) -> dict[str, int]:
    """Return the counts by `Reason.key`."""
    return {key: sum(n for reason, n in counts.items() if reason.key == key) for key, _, _ in counts}


def left_out_notes(name: str, counts: Counts) -> list[str]:
    """Return a sentence for each reason."""
    return [
        f"Left out {counted(count, 'image')} of {name}: {reason.cause}. {reason.remedy}".strip()
        for reason, count in counts.items()
    ]
