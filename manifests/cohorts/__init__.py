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
class Part:
    """The images of one class that a paper took from one source."""

    label: str
    source: str
    published: int


@dataclass(frozen=True, kw_only=True)
class Cohort:
    title: str
    seed: int
    parts: tuple[Part, ...]
    apart_from: str | None = None
    """Another cohort, none of whose patients may be in this one."""

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(part.source for part in self.parts))


@dataclass(frozen=True)
class Draw:
    rows: NDArray[np.intp]
    """Ascending positions in the manifest that was drawn from."""
    counts: pd.DataFrame
    """For each part: ``label``, ``source``, ``available`` to draw from, ``found`` and ``published``."""


COHORTS: Mapping[str, Cohort] = {
    name: Cohort(**{**entry, "parts": tuple(Part(**part) for part in entry["parts"])})
    for name, entry in tomllib.loads(Path(__file__).with_name("cohorts.toml").read_text("utf-8")).items()
}


def draw(name: str, manifest: pd.DataFrame) -> Draw:
    """Draw a cohort, patient by patient, from the pooled manifests of its sources.

    A patient's turn comes from a hash of the seed and their id. So a part does not depend on the order of the
    rows or on which other sources are built, and a few missing files change only a few of its images.
    """
    import numpy as np
    import pandas as pd

    cohort = COHORTS[name]
    images = _each_once(manifest)
    if cohort.apart_from:
        taken = images["patient"][images.index.isin(draw(cohort.apart_from, manifest).rows)]
        images = images[~images["patient"].isin(taken)]

    def turn(text: str) -> bytes:
        return hashlib.sha256(f"{cohort.seed} {text}".encode()).digest()

    rows: list[int] = []
    counts = []
    for part in cohort.parts:
        pool = images[(images["home"] == part.source) & (images["label"] == part.label)]
        queue = sorted(zip(map(turn, pool["patient"]), map(turn, pool["id"]), pool.index, strict=True))
        rows += [row for *_, row in queue[: part.published]]
        counts.append((part.label, part.source, len(pool), min(len(pool), part.published), part.published))
    columns = ["label", "source", "available", "found", "published"]
    return Draw(np.sort(np.array(rows, dtype=np.intp)), pd.DataFrame(counts, columns=columns))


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
        patient=source + "/" + manifest["patient_id"].mask(manifest["patient_id"] == "", manifest["id"]),
    )
    images = images[~(borrowed & source.isin(source[collection == ""].unique()))]
    # A source may be built twice under two names, one of them perhaps with labels that no part uses.
    return images.drop_duplicates(["home", "id", "label"])
