"""Turns a manifest's column into a few subgroups whose names identify nobody."""

import itertools
import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrprep.manifests import columns
from cxrprep.manifests.demographics import OLDEST, POOLED_AGE, canonical_age
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.spellings import CANONICAL, is_identifier
from cxrprep.manifests.tables import map_text

MISSING, RARE = "(missing)", "(rare values)"
MOST_SUBGROUPS = 30
FEWEST_PATIENTS = 5
"""A value that fewer patients have may identify them, so it is not named."""

_AGE_BANDS = (0, 18, 40, 60, 80, OLDEST + 1)
_MOST_CODES = 10
"""A column with no more numbers than this holds codes or grades, which need no bands."""
_YEARS_OF_AGE = re.compile(r"(?!.*(day|week|month)).*((?<![a-z])age|(?-i:Age))(?-i:(?![a-z]))", re.IGNORECASE)
_IDS = re.compile(r"id|path|member|sidecar|mask|digest|group|.*patient_id|.*_pseudonym")
_PUBLIC = ("label", "source", "view", columns.SEX, columns.DATASET, columns.SPLIT)
"""Their values are named however rare, as they are elsewhere in a run's results."""


def subgroups_of(column: str, cells: pd.Series, patients: NDArray[np.int64]) -> pd.Categorical:
    """Return each image's subgroup, with the categories in the order in which they are shown.

    Examples
    --------
    >>> subgroups_of("age", pd.Series(["058Y", "7", "101", ""]), np.arange(4)).tolist()
    ['40-59', '0-17', '90+', '(missing)']
    """
    if _IDS.fullmatch(column):
        raise InputError(f"{column} identifies images or patients, so it makes no subgroups.")
    cells = map_text(cells, CANONICAL[column] if column in (columns.SEX, "view") else str.strip)
    numbers = pd.to_numeric(cells, errors="coerce").replace([-np.inf, np.inf], np.nan)
    if _YEARS_OF_AGE.match(column) and (ages := map_text(cells, canonical_age)).ne("").any():
        cells = map_text(ages, _age_band)
        names = sorted(set(cells) - {""}, key=lambda band: (int(re.split(r"\D", band)[0]), band))
    elif column not in _PUBLIC and numbers.nunique() > max(_MOST_CODES, cells[numbers.isna()].nunique()):
        cells, names = _quartile_bands(numbers)
    else:
        cells = cells if column in _PUBLIC else _without_rare(column, cells, patients)
        names = sorted(
            set(cells) - {""}, key=lambda name: (name == RARE, name.zfill(20) * name.isdigit(), name)
        )
    _require_few(column, len(names))
    return pd.Categorical(cells.replace("", MISSING), list(dict.fromkeys([*names, MISSING])))


def _age_band(age: str) -> str:
    """Return the band of a canonical age. A table's own band stays as it is."""
    if not age.isdigit():
        return age
    bands = (f"{first}-{end - 1}" for first, end in itertools.pairwise(_AGE_BANDS) if int(age) < end)
    return next(bands, POOLED_AGE)


def _quartile_bands(numbers: pd.Series) -> tuple[pd.Series, list[str]]:
    """Cut at the quartiles, rounded so that no edge is one person's value. What is no number is missing."""
    quartiles = numbers.quantile([0.25, 0.5, 0.75]).to_numpy()
    spread = quartiles[-1] - quartiles[0] or numbers.std()
    edges = np.unique(quartiles.round(-int(np.floor(np.log10(spread / 3)))))
    shown = [np.format_float_positional(edge + 0.0, trim="-") for edge in edges]
    between = [f"{first} to under {end}" for first, end in itertools.pairwise(shown)]
    names = [f"under {shown[0]}", *between, f"{shown[-1]} or more"]
    bands = np.array(names, object)[np.searchsorted(edges, numbers.fillna(0), side="right")]
    return pd.Series(bands, numbers.index).where(numbers.notna(), ""), names


def _without_rare(column: str, cells: pd.Series, patients: NDArray[np.int64]) -> pd.Series:
    holders = pd.Series(patients, cells.index)
    if is_identifier(cells, holders):
        raise InputError(f"{column} has a value for nearly every patient, so it makes no subgroups.")
    _require_few(column, cells[cells != ""].nunique())
    return cells.mask((holders.groupby(cells).transform("nunique") < FEWEST_PATIENTS) & (cells != ""), RARE)


def _require_few(column: str, count: int) -> None:
    if count > MOST_SUBGROUPS:
        raise InputError(
            f"{column} has {count:,} values, and the limit for --by is {MOST_SUBGROUPS}. "
            "Build the dataset with a column that merges them."
        )
