"""The papers' cohorts: counts kept as data, drawn with a fixed seed from whichever sources are built."""

from __future__ import annotations

import hashlib
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cxrprep.manifests.columns import COLLECTION

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from numpy.typing import NDArray


@dataclass(frozen=True, kw_only=True)
class Quota:
    """The images of one class that a paper took from one source."""

    label: str
    source: str
    published: int


@dataclass(frozen=True, kw_only=True)
class Cohort:
    """One of a paper's samples, as a quota for each class and source."""

    title: str
    seed: int
    quotas: tuple[Quota, ...]
    apart_from: str | None = None
    """Another cohort, none of whose patients may be in this one."""

    @property
    def sources(self) -> tuple[str, ...]:
        """The sources that its quotas name, in order."""
        return tuple(dict.fromkeys(quota.source for quota in self.quotas))


@dataclass(frozen=True)
class Draw:
    """The images that were drawn for a cohort."""

    rows: NDArray[np.intp]
    """Ascending positions in the manifest that was drawn from."""
    counts: pd.DataFrame
    """For each quota: ``label``, ``source``, ``available`` to draw from, ``found`` and ``published``."""


COHORTS: Mapping[str, Cohort] = {
    name: Cohort(**{**entry, "quotas": tuple(Quota(**quota) for quota in entry["quotas"])})
    for name, entry in tomllib.loads(Path(__file__).with_name("cohorts.toml").read_text("utf-8")).items()
}


def draw(name: str, manifest: pd.DataFrame, apart_from: pd.DataFrame | None = None) -> Draw:
    """Draw a cohort, patient by patient, from the pooled manifests of its sources.

    A patient's turn comes from a hash of the seed and their id. So a quota does not depend on the order of the
    rows or on which other sources are built, and a few missing files change only a few of its images.

    ``apart_from`` is the manifest of the cohort that this one is kept apart from, where that one was not drawn.
    """
    import numpy as np
    import pandas as pd

    cohort = COHORTS[name]
    images = _each_once(manifest)
    if cohort.apart_from:
        taken = manifest.iloc[draw(cohort.apart_from, manifest).rows] if apart_from is None else apart_from
        images = images[~images["patient"].isin(_patients(taken))]

    def turn(text: str) -> bytes:
        return hashlib.sha256(f"{cohort.seed} {text}".encode()).digest()

    rows: list[int] = []
    counts = []
    for quota in cohort.quotas:
        pool = images[(images["home"] == quota.source) & (images["label"] == quota.label)]
        queue = sorted(zip(map(turn, pool["patient"]), map(turn, pool["id"]), pool.index, strict=True))
        rows += [row for *_, row in queue[: quota.published]]
        counts.append(
            (quota.label, quota.source, len(pool), min(len(pool), quota.published), quota.published)
        )
    columns = ["label", "source", "available", "found", "published"]
    return Draw(np.sort(np.array(rows, dtype=np.intp)), pd.DataFrame(counts, columns=columns))


def listed(manifest: pd.DataFrame, path: Path) -> NDArray[np.intp]:
    """Return the ascending positions of the images that given splits list, which take the place of a draw.

    A listed image counts once. COVIDx's copy of it is taken only if its own collection lacks it.
    """
    import numpy as np

    from cxrprep.manifests.lists import find_listed, read_lists

    lists, own = read_lists(path), _each_once(manifest).index.to_numpy()
    found = [own[rows] for rows in find_listed(lists, manifest.iloc[own])]
    rest = np.setdiff1d(np.arange(len(manifest)), own)
    found += [
        rest[rows] for rows in find_listed(lists[[not len(rows) for rows in found]], manifest.iloc[rest])
    ]
    return np.unique(np.concatenate([own[:0], *found]))


def _patients(manifest: pd.DataFrame) -> pd.Series:
    """Return a name for each row's patient. An image with no patient id is a patient of its own."""
    return (
        manifest["source"] + "/" + manifest["patient_id"].mask(manifest["patient_id"] == "", manifest["id"])
    )


def _each_once(manifest: pd.DataFrame) -> pd.DataFrame:
    """Return the rows that count, by position, with the ``home`` source that they count for.

    COVIDx's copies of another collection stand in for it until it is built, and are dropped from then on.
    """
    from cxrprep.manifests.checks import text_column

    manifest = manifest.reset_index(drop=True)
    source, collection = manifest["source"], text_column(manifest, COLLECTION)
    borrowed = (collection != "") & source.isin({s for cohort in COHORTS.values() for s in cohort.sources})
    images = manifest[["id", "label"]].assign(
        home=collection.mask(borrowed | (collection == ""), source),
        patient=_patients(manifest),
    )
    images = images[~(borrowed & source.isin(source[collection == ""].unique()))]
    # A source may be built twice under two names, one of them perhaps with labels that no quota uses.
    return images.drop_duplicates(["home", "id", "label"])
