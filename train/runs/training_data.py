"""Finds again what a finished run was trained on, in a cache that may have changed since."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from cxrprep.cache import Dataset
from cxrprep.cache.backends import open_backend
from cxrprep.cache.opening import open_each
from cxrprep.cache.recipes import DIGEST_LENGTH
from cxrprep.manifests.columns import DATASET
from cxrprep.manifests.errors import CxrError
from cxrprep.manifests.pseudonyms import PSEUDONYM
from cxrprep.train.audit.patients import pooled_manifest
from cxrprep.train.learner import Indices
from cxrprep.train.runs.choice import open_for_run
from cxrprep.train.runs.plan import FINAL, TRAIN, Plan


@dataclass(frozen=True, kw_only=True)
class TrainingData:
    """What is left of a run's data."""

    data: Dataset
    trained: Indices
    """The rows of ``data`` that have the bytes, or the dataset and id, of an image in any fold."""
    folded: Dataset | None
    """The images that the folds divide, in the plan's order, if all of them are still there."""
    missing: int
    """How many images of the folds ``data`` lacks."""
    recorded: pd.DataFrame
    """A manifest, with a ``digest`` column, of the folds' images that are missing or have another patient id now."""


def find_training_data(plan: Plan, caches: Sequence[Path], nothing: Dataset) -> TrainingData:
    """Return the run's data from the cache that has most of it, or the empty dataset ``nothing`` if none has any.

    Images are recognised by their content, so a dataset may have been built again, extended or renamed.
    """
    images = plan.images[: plan.roles.shape[2]]
    images = images.assign(digest=images["digest"].str[:DIGEST_LENGTH])
    used = images.take(plan.rows(FINAL, TRAIN))
    data = nothing
    for cache in dict.fromkeys(caches):
        if not _held(used, data).all():
            data = max([data, *_candidates(plan, cache, used)], key=lambda each: _held(used, each).sum())

    now = pooled_manifest(data).assign(digest=data.digests)
    same_bytes = now["digest"].isin(used["digest"]) | pd.Index(data.originals).isin(used["digest"])
    held, changed = _held(used, data), ~_among(used, now, "digest", "patient_id")
    # A pseudonym from an earlier key can meet no id of today, and the image now has today's.
    changed &= ~(held & used["patient_id"].str.fullmatch(PSEUDONYM.pattern))
    row_of = {digest: row for row, digest in enumerate(data.digests)}
    rows = [row_of.get(digest, -1) for digest in images["digest"]]
    return TrainingData(
        data=data,
        trained=np.flatnonzero(same_bytes | _among(now, used, DATASET, "id")),
        folded=None if -1 in rows else data.take(rows),
        missing=int((~held).sum()),
        recorded=_as_manifest(used[changed], plan.config.source_column),
    )


def _candidates(plan: Plan, cache: Path, used: pd.DataFrame) -> list[Dataset]:
    """Return the run's datasets as they are now, if they have all of ``used``; or else all that have some."""
    with contextlib.suppress(CxrError):
        if _held(used, named := open_for_run(cache, plan.config, *plan.config.datasets)).all():
            return [named]
    with contextlib.suppress(CxrError):
        if holding := [each for each in open_each(open_backend(cache)) if _held(used, each).any()]:
            return [Dataset.pool(holding)]
    return []


def _held(images: pd.DataFrame, data: Dataset) -> pd.Series:
    # As objects, since pandas turns what it looks for in an Arrow column into scalars one by one.
    return images["digest"].astype(object).isin({*data.digests, *data.originals})


def _among(table: pd.DataFrame, other: pd.DataFrame, *columns: str) -> pd.Series:
    keys, known = (pd.MultiIndex.from_frame(each[list(columns)]) for each in (table, other))
    return pd.Series(keys.isin(known), table.index)


def _as_manifest(images: pd.DataFrame, source_column: str) -> pd.DataFrame:
    """Return a plan's rows with a source only where it is surely the manifest's, since a source can part equal ids."""
    named = (images["source"] != images[DATASET]) & (source_column == "source")
    return images[["id", DATASET, "path", "patient_id", "digest"]].assign(
        source=images["source"].where(named, "")
    )
