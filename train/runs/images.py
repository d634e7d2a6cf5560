"""Which images of the data a run's folds divide, and the columns that it keeps of them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrprep.cache import Dataset
from cxrprep.manifests.columns import AGE, DATASET, FRAME, MEMBER, SEX, WINDOW
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.labels import class_order
from cxrprep.manifests.patients import Patients
from cxrprep.manifests.settings import suggest
from cxrprep.manifests.spellings import CANONICAL, with_canonical_demographics
from cxrprep.manifests.tables import find_column
from cxrprep.train.audit.patients import pooled_manifest
from cxrprep.train.audit.sources import source_columns
from cxrprep.train.evaluation.classes import require_few_classes
from cxrprep.train.learner import Indices
from cxrprep.train.runs.choice import too_few_classes
from cxrprep.train.runs.config import Config
from cxrprep.train.runs.exclusions import (
    AMBIGUOUS,
    UNLABELLED,
    UNSELECTED,
    Counts,
    Mask,
    count_left_out,
    own_test_parts,
)
from cxrprep.train.runs.plan import HELD_OUT
from cxrprep.train.runs.targets import finding_classes, label_table, with_findings

MAX_SOURCES = 1000


@dataclass(frozen=True, kw_only=True)
class Selection:
    """What the configuration and the manifest alone say of each row of the data."""

    wanted: Mask
    """Selected by ``where``."""
    test_parts: Mapping[str, Mask]
    folded: Mask
    """In no test part."""
    classes: tuple[str, ...]
    labels: pd.DataFrame
    """Each row's `label_table`."""
    notes: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class ImageSet:
    """The images that the folds divide, or those of one external test set."""

    rows: Indices
    """Their positions in the data that they were taken from."""
    data: Dataset
    table: pd.DataFrame
    """Their rows of `Plan.images`."""
    left_out: Counts


def select(config: Config, whole: Dataset) -> tuple[Config, Selection]:
    """Apply ``where``, set the data's own test parts aside, and find the classes or findings of the rest.

    The configuration comes back with its findings listed.
    """
    manifest = pooled_manifest(whole)
    wanted, parts = _meet(manifest, config.where), own_test_parts(config, manifest)
    folded = ~np.any([np.zeros(len(whole), dtype=bool), *parts.values()], axis=0)
    config, notes = with_findings(config, whole.name, manifest, wanted & folded)
    labels = label_table(config, manifest)
    classes = finding_classes(config) or class_order(manifest["label"][wanted & folded])
    require_few_classes(whole.name, classes)
    if len(classes) > 1:
        return config, Selection(
            wanted=wanted, test_parts=parts, folded=folded, classes=classes, labels=labels, notes=notes
        )
    if len(class_order(manifest["label"][wanted])) > 1:
        raise InputError(
            f"Without its own test part, {whole.name} has fewer than two classes to train on. "
            "To cross-validate on that part too, give --pool-test."
        )
    if config.where:
        raise InputError(f"--where {' '.join(config.where)} leaves fewer than two classes of {whole.name}.")
    raise too_few_classes(whole, classes)


def folded_images(config: Config, whole: Dataset, selection: Selection, patients: Patients) -> ImageSet:
    """Return the images that the folds divide."""
    reasons = {
        UNLABELLED: (selection.labels["label"] == "").to_numpy() & selection.folded,
        UNSELECTED: ~selection.wanted,
        AMBIGUOUS: patients.ambiguous & selection.folded & (config.protocol == "patient"),
    }
    rows = np.flatnonzero(selection.folded & ~np.any(list(reasons.values()), axis=0))
    data = whole.take(rows)
    table = image_table(
        data, selection.labels.take(rows), config.source_column, patients.groups[rows], HELD_OUT
    )
    if (count := table["source"].nunique()) > MAX_SOURCES:
        raise InputError(
            f"{config.source_column} has {count:,} values, and the limit for sources is {MAX_SOURCES:,}."
        )
    return ImageSet(rows=rows, data=data, table=table, left_out=count_left_out(reasons, len(whole.failed)))


def image_table(
    data: Dataset, labels: pd.DataFrame, source_column: str, groups: NDArray[np.int64], test_dataset: str
) -> pd.DataFrame:
    """Return the columns that a run keeps. The user's other columns may identify people, so they stay behind."""
    manifest = pooled_manifest(data)
    names = ("id", DATASET, "path", MEMBER, FRAME, WINDOW, "patient_id", "label", "view", SEX, AGE)
    # An earlier version's cache holds sex and age as its tables wrote them.
    table = with_canonical_demographics(manifest[[name for name in names if name in manifest]])
    return table.assign(
        **{name: labels[name].array for name in labels.columns},
        **source_columns(data.manifest, source_column, groups),
        group=groups.astype(str),
        digest=data.identities,
        test_dataset=test_dataset,
    )


def _meet(manifest: pd.DataFrame, conditions: Iterable[str]) -> Mask:
    """Return which rows meet every ``column=value,value``."""
    keep = np.ones(len(manifest), dtype=bool)
    for condition in conditions:
        name, equals, text = condition.partition("=")
        if not equals:
            raise InputError(f"--where takes column=value, such as label=normal,covid19; got {condition!r}.")
        if not (column := find_column(manifest, [name := name.strip()])):
            raise InputError(f"The data has no column {name!r}. {suggest(name, manifest.columns)}")
        cells = manifest[column]
        spell = CANONICAL.get(column, str.casefold)
        spelled = {cell: spell(cell) for cell in cells.unique()}
        wanted = {spell(value.strip()) for value in text.split(",")}
        if unknown := sorted(wanted - set(spelled.values())):
            common = [cell for cell, _ in Counter(cells).most_common(20)]
            raise InputError(f"No image has the {cells.name} {unknown[0]!r}. {suggest(unknown[0], common)}")
        keep &= cells.map(spelled).isin(wanted).to_numpy()
    return keep
