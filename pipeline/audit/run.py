"""Everything that the audit finds, from the cache alone."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cxrprep.cache import Dataset
from cxrprep.cache.copies import disagreeing, find_copies
from cxrprep.cache.copies.layout import Sketches
from cxrprep.cache.opening import open_each
from cxrprep.cache.shelves import open_shelf
from cxrprep.cache.shortcuts import MAX_CLASSES, pixel_summaries, sources_of
from cxrprep.manifests.checks import text_column
from cxrprep.manifests.columns import DATASET, INVERT, ROTATE
from cxrprep.manifests.errors import CacheError, InputError
from cxrprep.manifests.splits import patient_groups
from cxrprep.pipeline.audit.findings import findings
from cxrprep.pipeline.audit.leaks import describe_sources, file_metadata, measure_shortcuts
from cxrprep.pipeline.audit.oddities import find_oddities

Json = dict[str, Any]


@dataclass(frozen=True)
class Audit:
    """The results as JSON holds them, and the sketches that each image's ``position`` in them refers to."""

    results: Json
    sketches: Sketches


def audit(cache: Path, names: Sequence[str] = (), *, source_column: str = "source") -> Audit:
    """Audit some datasets or cohorts together; without ``names``, all that were built."""
    datasets = _open(cache, names)
    sketches = Sketches(datasets)
    manifest = pd.concat([data.manifest for data in datasets], ignore_index=True).fillna("")
    manifest[DATASET] = [data.records[0].name for data in datasets for _ in range(len(data))]
    if (classes := len(set(manifest["label"]) - {""})) > MAX_CLASSES:
        raise InputError(
            f"the data has {classes:,} classes, and the limit is {MAX_CLASSES}. "
            "Build it with the right --label-column, or merge classes with --label-map."
        )
    origins = sources_of(manifest, source_column)
    images = (
        manifest[[DATASET, "id", "patient_id", "label"]].assign(position=manifest.index).to_dict("records")
    )

    copies = find_copies(*datasets)
    patients, groups = patient_groups(manifest), patient_groups(manifest, copies[["a", "b"]].to_numpy())
    copies["labels_disagree"] = copies.index.isin(disagreeing(copies, manifest["label"]).index)
    copies["joins_patients"] = patients[copies["a"]] != patients[copies["b"]]
    copies = copies.sort_values(["labels_disagree", "joins_patients"], ascending=False, kind="stable")

    labelled = (manifest["label"] != "").to_numpy()
    labels = manifest["label"].to_numpy(str)[labelled]
    sources = origins.to_numpy(str)[labelled]
    facts = [row for data in datasets for row in data.array("sketch").facts()]
    numbers = pixel_summaries(*datasets) | {"metadata": file_metadata(facts)}
    results = {
        "datasets": {data.records[0].name: len(data) for data in datasets},
        "images": len(manifest),
        "classes": dict(sorted(Counter(labels.tolist()).items())),
        "unlabelled": int((~labelled).sum()),
        "without_patient_id": int((manifest["patient_id"] == "").sum()),
        "groups": int(groups.max()) + 1,
        "largest_group": int(np.bincount(groups).max()),
        "copies": [link | {end: images[link[end]] for end in "ab"} for link in copies.to_dict("records")],
        "sources": {"column": origins.name} | describe_sources(sources, labels),
        "shortcuts": measure_shortcuts(
            sources, labels, groups[labelled], {name: values[labelled] for name, values in numbers.items()}
        ),
        "oddities": _oddities(manifest, images, sketches),
    }
    return Audit({"findings": findings(results)} | results, sketches)


def _open(cache: Path, names: Sequence[str]) -> list[Dataset]:
    """Return the rows asked for, once each, as one part for each built dataset that they come from.

    Parts are not pooled, because each may have been read with its own settings.
    """
    shelf = open_shelf(cache)
    opened = open_each(shelf, names)
    if not sum(map(len, opened)):
        raise CacheError(f"{cache} has no images to audit.\nStart with: cxrprep build --source demo")
    pool = Dataset.pool(opened)
    origins = text_column(pool.manifest, DATASET).replace("", pool.name)
    return [
        whole.take(pd.Index(whole.column("id")).get_indexer(pool.manifest["id"][origins == whole.name]))
        for whole in open_each(shelf, origins.unique().tolist())
    ]


def _oddities(manifest: pd.DataFrame, images: list[Json], sketches: Sketches) -> list[Json]:
    """Return each odd image with its overrides, which include any that it was built with."""
    inverted, turned = text_column(manifest, INVERT), text_column(manifest, ROTATE)
    found = []
    for rows in manifest.groupby(DATASET, sort=False).indices.values():
        for oddity in find_oddities(batch["thumbnail"] for batch in sketches.batches(rows)):
            row = rows[oddity.position]
            overrides = {
                INVERT: int(not inverted[row]) if oddity.invert else None,
                ROTATE: (int(turned[row] or 0) + oddity.rotate) % 360 if oddity.rotate else None,
                "exclude": 1 if oddity.looks == "blank" else None,
            }
            found.append(images[row] | {"looks": oddity.looks} | overrides)
    return found
