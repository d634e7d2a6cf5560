"""Where the images came from, and how closely that goes with their class."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.stats.contingency import association

from cxrprep.cache.commands import flags
from cxrprep.manifests.columns import DATASET
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.spellings import is_identifier, names_a_source
from cxrprep.manifests.tables import find_column, map_text


def sources_of(manifest: pd.DataFrame, column: str = "source") -> pd.Series:
    """Return where each image came from, by the manifest's ``column``.

    ``folder`` and ``table`` say only how the user's files were listed, so their dataset's name stands for them.
    """
    found = find_column(manifest, [column])
    if found is None:
        raise InputError(
            f"The data has no column {column!r}, only {', '.join(manifest.columns)}.\n"
            f"To keep it from your table, add {flags({'keep_column': column})} to the dataset's build."
        )
    if found == "source" and DATASET in manifest:
        return manifest[found].mask(manifest[found].isin(["folder", "table"]), manifest[DATASET])
    return manifest[found].replace("", "(none)")


def source_columns(manifest: pd.DataFrame, column: str, groups: ArrayLike) -> pd.DataFrame:
    """Return `sources_of` as ``source``, and each other column that names a site, origin, view or scanner."""
    chosen, patients = sources_of(manifest, column), pd.Series(groups)
    names = [
        name for name in manifest if names_a_source(name) and not is_identifier(manifest[name], patients)
    ]
    own = {} if chosen.name == "source" else {"original_source": sources_of(manifest)}
    return manifest[names].assign(source=chosen, **own)


def varying_sources(table: pd.DataFrame, groups: ArrayLike, column: str = "source") -> pd.DataFrame:
    """Return those of the `source_columns` in a table that tell its images apart. With none, the source is unknown.

    Letter case does not count. Of columns that divide the images alike the first stays, and ``source`` comes
    first, under the name of the ``column`` that it was taken from.
    """
    found: dict[bytes, pd.Series] = {}
    for name in sorted(filter(names_a_source, table.columns), key=lambda name: name != "source"):
        cells = map_text(table[name], str.casefold)
        if (codes := pd.factorize(cells)[0]).any() and not is_identifier(cells, pd.Series(groups)):
            found.setdefault(codes.tobytes(), cells.rename(column if name == "source" else name))
    return pd.DataFrame({cells.name: cells for cells in found.values()})


def columns_text(names: Sequence[str]) -> str:
    """Return the names of columns as a sentence gives them.

    Examples
    --------
    >>> columns_text(["origin", "view", "scanner"])
    'the columns origin, view and scanner'
    """
    *first, last = names
    return f"the columns {', '.join(first)} and {last}" if first else f"the column {last}"


def describe_sources(sources: ArrayLike, labels: ArrayLike) -> dict[str, Any]:
    """Return the images of each source by class, Cramer's V, and each source that holds one class only.

    V is 0 where the source says nothing of the class, as with one class, and 1 at most. With one source it is None.
    """
    table = pd.crosstab(np.asarray(sources), np.asarray(labels))
    varied, no_association = min(table.shape) > 1, 0.0 if len(table) > 1 else None
    return {
        "table": table.to_dict("index"),
        "cramers_v": association(table.to_numpy(), method="cramer") if varied else no_association,
        "one_class": table[(table > 0).sum(axis=1) == 1].idxmax(axis=1).to_dict() if varied else {},
    }


def columns_note(alone: Mapping[str, float]) -> str:
    """Return the sentence on the columns that the source guess uses, given the balanced accuracy of each alone."""
    each = ", ".join(f"{name} {value:.1%}" for name, value in alone.items())
    apart = f" Balanced accuracy from each alone: {each}." if len(alone) > 1 else ""
    return f"The source guess uses {columns_text(list(alone))}.{apart}"


def given_away_note(label: str, columns: Sequence[str], balanced_accuracy: float) -> str:
    """Return the warning that the manifest's source ``columns`` are enough to recognise a class."""
    return (
        f"The source gives away {label}: a guess from {columns_text(columns)} tells it from the other classes with "
        f"{balanced_accuracy:.1%} balanced accuracy. A model can score well on it without seeing the disease."
    )
