"""The copies among cached datasets, remembered for as long as the data stays the same."""

import contextlib
import hashlib
import json
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from cxrprep.cache import Dataset
from cxrprep.cache.files import read_json_gz, write_json_gz
from cxrprep.cache.layout import memo_folder
from cxrprep.cache.sketches.rows import Sketches
from cxrprep.manifests.columns import DATASET, MEMBER
from cxrprep.manifests.errors import CacheError
from cxrprep.train.audit.copies.linking import Link, link_copies

REVISION = 2
"""Part of the memo's name: raise it when the search would find other links."""
COLUMNS = {"a": "int64", "b": "int64", "kind": "str", "similarity": "float64"}


def has_sketches(*datasets: Dataset) -> bool:
    """Tell whether `find_copies` can find more than exact copies."""
    records = (record for data in datasets for record in data.records)
    return all(any(version.recipe.feature == "sketch" for version in record.versions) for record in records)


def find_copies(*datasets: Dataset) -> pd.DataFrame:
    """Link the images that are the same picture, within and across ``datasets``.

    Each row has positions ``a < b`` in the datasets laid end to end, a ``kind`` such as ``exact``,
    ``re-encoded`` or ``turned, mirrored``, and a ``similarity`` up to 1. A set of k copies has k - 1 links.
    Frames of one file are linked only if they are exact copies, as is everything where a sketch is missing.
    """
    digests = [digest for data in datasets for digest in data.digests]
    content = pd.factorize(np.array(digests, dtype=object))[0]
    distinct = np.unique(content, return_index=True)[1]
    links = [(a, b, "exact", 1.0) for b, a in enumerate(distinct[content].tolist()) if a != b and digests[a]]
    if has_sketches(*datasets):
        links += _altered_copies(datasets, digests, distinct)
    return pd.DataFrame(sorted(links), columns=list(COLUMNS)).astype(COLUMNS)


def disagreeing(copies: pd.DataFrame, labels: ArrayLike) -> pd.DataFrame:
    """Return the links of `find_copies` whose images have different labels, neither of them empty."""
    a, b = (np.asarray(labels)[copies[end]] for end in "ab")
    return copies[(a != b) & (a != "") & (b != "")]


def _altered_copies(
    datasets: Sequence[Dataset], digests: list[str], distinct: NDArray[np.int64]
) -> list[Link]:
    origins = pd.concat(
        data.manifest.reindex(columns=[DATASET, "path", MEMBER], fill_value="").assign(position=position)
        for position, data in enumerate(datasets)
    )
    files = origins.groupby(list(origins.columns), sort=False).ngroup().to_numpy()[distinct]
    sketches = Sketches(datasets)
    name = hashlib.sha256(
        json.dumps([REVISION, sketches.keys, digests, files.tolist()]).encode()
    ).hexdigest()[:32]
    folder = memo_folder(datasets[0].cache, "copies")
    if folder:
        with contextlib.suppress(OSError, CacheError):  # A missing or damaged memo is made again.
            return [tuple(link) for link in read_json_gz(folder / f"{name}.json.gz")]
    links = list(link_copies(sketches, distinct, files))
    if folder:
        with contextlib.suppress(OSError):  # A full disk costs only time.
            write_json_gz(folder / f"{name}.json.gz", links)
    return links
