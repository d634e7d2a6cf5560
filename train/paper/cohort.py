"""The cohort table: who and what is in each set of a run's images, by class."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cxrprep.manifests.checks import text_column
from cxrprep.manifests.columns import AGE, SEX, UNNAMED_SOURCES
from cxrprep.manifests.demographics import OLDEST, POOLED_AGE
from cxrprep.manifests.patients import has_patient_id
from cxrprep.manifests.spellings import names_a_source
from cxrprep.train.evaluation.tables import MISSING, UNKNOWN, Table
from cxrprep.train.paper.results import set_name
from cxrprep.train.runs.plan import UNUSED, Plan
from cxrprep.train.runs.targets import target_columns

_MOST_VALUES = 8
"""Of one column. The rarer ones share a row."""


def used_images(plan: Plan, test_set: str) -> pd.DataFrame:
    """Return the images of a set that were trained on or scored."""
    used = (plan.images["test_dataset"] == test_set).to_numpy(copy=True)
    used[: plan.roles.shape[2]] &= (plan.roles != UNUSED).any(axis=(0, 1))
    return plan.images[used]


def use_of(plan: Plan, test_set: str) -> str:
    """Return what a set's images were used for."""
    if test_set:
        return "for an external test"
    return "for training and testing" if plan.has_training else "for testing"


def cohort_table(plan: Plan, test_set: str) -> Table:
    """Return a set's images, patients, sex, age, views and sources, with a column for each class and one for all.

    Findings have a row each instead, since they are many and overlap.
    """
    images = used_images(plan, test_set)
    images = images.assign(
        identified=has_patient_id(images), **{name: text_column(images, name) for name in (SEX, AGE, "view")}
    )
    images["source"] = images["source"].mask(images["source"].isin([*UNNAMED_SOURCES, "(none)"]), "")
    classes = () if plan.config.multi_label else plan.classes
    parts = [*(images[images["label"] == label] for label in classes), images]
    rows = [*_sizes(parts), *_shares(parts, SEX), *_ages(parts)]
    rows += [row for column in ("view", "source", *_other_sites(images)) for row in _shares(parts, column)]
    for name, column in zip(plan.config.findings, target_columns(plan.config), strict=False):
        stated = images[column][images[column] != ""]
        rows.append([f"With {name}, of {len(stated):,} labelled for it", _share(stated == "1")])
    permuted = ", with the labels permuted" * (plan.config.permute_labels and not test_set)
    title = f"Cohort of {set_name(plan, test_set)}, {use_of(plan, test_set)}{permuted} (shares and ages are of images)"
    return Table(title, ["Characteristic", *classes, "All"], rows)


def count_patients(images: pd.DataFrame) -> int:
    """Return how many people the images with a patient id are of. Ids that share an image are one person's."""
    return images["group"][has_patient_id(images)].nunique()


def _other_sites(images: pd.DataFrame) -> list[str]:
    """Return the other columns of sites and scanners that tell images apart, each once."""
    columns = ["view", "source"]
    for name in filter(names_a_source, images.columns):
        if images[name].nunique() > 1 and not any(images[name].equals(images[other]) for other in columns):
            columns.append(name)
    return columns[2:]


def _sizes(parts: Sequence[pd.DataFrame]) -> list[list[str]]:
    patients = [
        f"{count_patients(part):,}" if part["identified"].any() or part.empty else UNKNOWN for part in parts
    ]
    rows = [["Images", *(f"{len(part):,}" for part in parts)], ["Patients", *patients]]
    if not parts[-1]["identified"].all():
        rows.append(["Images with no patient id", *(_share(~part["identified"]) for part in parts)])
    return rows


def _shares(parts: Sequence[pd.DataFrame], column: str) -> list[list[str]]:
    """Return a row for each common value of a column, for the other values, and for the empty cells."""
    title, cells = column.replace("_", " ").capitalize(), parts[-1][column]
    values = cells[cells != ""].value_counts().sort_index().sort_values(ascending=False, kind="stable").index
    if values.empty:
        return [[title, *[UNKNOWN] * len(parts)]]
    rare = values[_MOST_VALUES - 1 :] if len(values) > _MOST_VALUES else values[:0]
    rows = [(value, [value]) for value in values[: len(values) - len(rare)]]
    rows += [(f"{len(rare):,} others", list(rare)), (UNKNOWN, [""])]
    return [
        [f"{title}: {name}", *(_share(part[column].isin(wanted)) for part in parts)]
        for name, wanted in rows
        if cells.isin(wanted).any()
    ]


def _ages(parts: Sequence[pd.DataFrame]) -> list[list[str]]:
    """Return the quartiles of the ages in years, and the shares of those that are bands or unknown."""
    years = [pd.to_numeric(part[AGE].replace(POOLED_AGE, str(OLDEST + 1)), errors="coerce") for part in parts]
    if years[-1].isna().all():
        return _shares(parts, AGE)
    rows = [["Age in years: median (quartiles)", *(_quartiles(each.dropna()) for each in years)]]
    banded = [each.isna() & (part[AGE] != "") for each, part in zip(years, parts, strict=True)]
    others = {"known only as a band": banded, UNKNOWN: [part[AGE] == "" for part in parts]}
    return rows + [[f"Age: {name}", *map(_share, which)] for name, which in others.items() if which[-1].any()]


def _quartiles(years: pd.Series) -> str:
    """A quartile that rests on a pooled age is a lower limit, and is marked with a plus."""
    if years.empty:
        return MISSING
    shares = [0.25, 0.5, 0.75]
    pooled = np.quantile(years, shares, method="higher") > OLDEST
    low, median, high = (
        f"{value:g}{'+' * int(mark)}" for value, mark in zip(np.quantile(years, shares), pooled, strict=True)
    )
    return f"{median} ({low} to {high})"


def _share(which: pd.Series) -> str:
    return f"{which.sum():,} ({which.mean():.1%})" if len(which) else MISSING
