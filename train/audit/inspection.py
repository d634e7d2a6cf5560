"""Everything that the audit finds, from the cache alone."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrprep.cache import Dataset
from cxrprep.cache.backends import open_backend
from cxrprep.cache.opening import open_each
from cxrprep.cache.sketches.rows import Sketches
from cxrprep.manifests.checks import text_column
from cxrprep.manifests.columns import DATASET, INVERT, ROTATE
from cxrprep.manifests.errors import CacheError
from cxrprep.manifests.patients import has_patient_id, patient_groups, placeholder_notes
from cxrprep.train.audit.copies import disagreeing
from cxrprep.train.audit.finding_shortcuts import measure_findings
from cxrprep.train.audit.findings import findings
from cxrprep.train.audit.lungs import frontal_chests, has_masks, unchecked_note
from cxrprep.train.audit.oddities import find_oddities
from cxrprep.train.audit.patients import patients_of, pooled_manifest
from cxrprep.train.audit.shortcuts import measure_shortcuts, own_folds, predict_from_outside
from cxrprep.train.audit.sources import describe_sources, source_columns, sources_of, varying_sources
from cxrprep.train.audit.summaries import image_summaries, outside_summary
from cxrprep.train.evaluation.classes import require_few_classes
from cxrprep.train.evaluation.outside import OUTSIDE
from cxrprep.train.evaluation.summary import Json


@dataclass(frozen=True)
class Audit:
    """The results as JSON holds them, and the sketches that each image's ``position`` in them refers to."""

    results: Json
    sketches: Sketches


def audit(cache: str | Path, names: Sequence[str] = (), *, source_column: str = "source") -> Audit:
    """Audit some datasets or cohorts together; without ``names``, all that were built.

    Parameters
    ----------
    cache : str or Path
        The cache, or a pack.
    names : sequence of str
        Datasets or cohorts that were built with sketches.
    source_column : str
        The manifest's column that says where each image came from. The source guess also uses every other
        column that names a site, origin, view or scanner.

    Returns
    -------
    Audit
        Its ``results`` are what ``cxrprep audit --json`` prints.
    """
    datasets = _open(Path(cache), names)
    sketches = Sketches(datasets)
    manifest = pooled_manifest(*datasets)
    require_few_classes("The data", set(manifest["label"]) - {""})
    column = str(sources_of(manifest, source_column).name)
    images = (
        manifest[[DATASET, "id", "patient_id", "label"]].assign(position=manifest.index).to_dict("records")
    )

    found, copies = patients_of(*datasets)
    patients, groups = patient_groups(manifest), found.groups
    copies["labels_disagree"] = copies.index.isin(disagreeing(copies, manifest["label"]).index)
    copies["joins_patients"] = patients[copies["a"]] != patients[copies["b"]]
    copies = copies.sort_values(["labels_disagree", "joins_patients"], ascending=False, kind="stable")

    labelled = (manifest["label"] != "").to_numpy()
    labels = manifest["label"].to_numpy(str)[labelled]
    every_origin = source_columns(manifest, column, groups)
    origins = every_origin[labelled]
    sources = varying_sources(origins, groups[labelled], column)
    folds = own_folds(labels, groups[labelled], origins["source"])
    numbers = image_summaries(datasets) | {OUTSIDE: np.vstack([outside_summary(data) for data in datasets])}
    summaries = {name: values[labelled] for name, values in numbers.items()}
    blanked = summaries.pop(OUTSIDE)
    outside = predict_from_outside(blanked, labels, groups[labelled], folds)
    results = {
        "datasets": {data.records[0].name: len(data) for data in datasets},
        "images": len(manifest),
        "classes": dict(sorted(Counter(labels.tolist()).items())),
        "unlabelled": int((~labelled).sum()),
        "without_patient_id": int((~has_patient_id(manifest)).sum()),
        "patient_notes": [*placeholder_notes(manifest), *found.joins, *found.unknown],
        "groups": int(groups.max()) + 1,
        "largest_group": int(np.bincount(groups).max()),
        "copies": [link | {end: images[link[end]] for end in "ab"} for link in copies.to_dict("records")],
        "sources": _sources(origins, list(sources.columns), column, labels),
        "shortcuts": measure_shortcuts(sources, labels, folds, summaries, outside),
        "by_finding": measure_findings(
            manifest, groups, varying_sources(every_origin, groups, column), numbers
        ),
        "outside_notes": list(filter(None, map(unchecked_note, datasets))),
        "oddities": _oddities(datasets, manifest, images, sketches),
    }
    return Audit({"findings": findings(results)} | results, sketches)


def _open(cache: Path, names: Sequence[str]) -> list[Dataset]:
    """Return the rows asked for, once each, grouped by the built dataset that they come from.

    They are not pooled, because each may have been read with its own settings.
    """
    backend = open_backend(cache)
    opened = open_each(backend, names)
    if not sum(map(len, opened)):
        raise CacheError(f"{cache} has no images to audit.\nStart with: {backend.remedy({'source': 'demo'})}")
    pool = Dataset.pool(opened)
    origins = text_column(pool.manifest, DATASET).replace("", pool.name)
    return [
        whole.take(pd.Index(whole.column("id")).get_indexer(pool.manifest["id"][origins == whole.name]))
        for whole in open_each(backend, origins.unique().tolist())
    ]


def _sources(origins: pd.DataFrame, used: list[str], column: str, labels: NDArray[np.str_]) -> Json:
    """Describe the ``column`` asked for or, if it does not vary, the used one that goes most with the class."""
    described = [
        {"column": name}
        | describe_sources(origins["source" if name == column else name].replace("", "(none)"), labels)
        for name in ([column] if column in used or not used else used)
    ]
    shown = max(described, key=lambda each: each["cramers_v"] or 0)
    return shown | {"columns": used} | ({} if used else {"cramers_v": None, "one_class": {}})


def _oddities(
    datasets: Sequence[Dataset], manifest: pd.DataFrame, images: list[Json], sketches: Sketches
) -> list[Json]:
    """Return each odd image with its overrides, which include any that it was built with."""
    inverted, turned = text_column(manifest, INVERT), text_column(manifest, ROTATE)
    found = []
    for data, rows in zip(datasets, manifest.groupby(DATASET, sort=False).indices.values(), strict=True):
        thumbnails = (batch["thumbnail"] for batch in sketches.batches(rows))
        for oddity in find_oddities(thumbnails, frontal_chests(data) if has_masks(data) else None):
            row = rows[oddity.position]
            overrides = {
                INVERT: int(not inverted[row]) if oddity.invert else None,
                ROTATE: (int(turned[row] or 0) + oddity.rotate) % 360 if oddity.rotate else None,
                "exclude": 1 if oddity.looks == "blank" else None,
            }
            found.append(images[row] | {"looks": oddity.looks} | overrides)
    return found
