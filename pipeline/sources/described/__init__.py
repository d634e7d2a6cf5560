"""The sources that are only tables and a naming rule, each described by a TOML file in this folder.

`description` says what such a file holds, `reading` reads the tables that it names, and `scan` applies its rules.
"""

import string
from pathlib import Path

import numpy as np
import pandas as pd

from cxrprep.manifests.checks import text_column
from cxrprep.manifests.columns import AGE, MANUFACTURER, REQUIRED, SEX, SPLIT
from cxrprep.manifests.labels import read_number
from cxrprep.manifests.spellings import CANONICAL
from cxrprep.manifests.tables import map_text
from cxrprep.manifests.vocabulary import is_finding_column
from cxrprep.pipeline.scan.contents import with_header_traits
from cxrprep.pipeline.scan.options import ScanOptions
from cxrprep.pipeline.scan.release import Release
from cxrprep.pipeline.scan.result import ScanResult
from cxrprep.pipeline.sources.described.description import Description, load
from cxrprep.pipeline.sources.described.reading import read_rows

_STORED = (*REQUIRED, SPLIT, SEX, AGE, MANUFACTURER)


def scan(name: str, root: Path, options: ScanOptions) -> ScanResult:
    """Return the images of the source that ``NAME.toml`` describes."""
    source = load(name)
    release = Release(root, options, source.patient_folders)
    found = ScanResult([], notes=list(source.notes))
    rows = read_rows(source, release, options.manifest, found.left_out, found.notes)
    if rows.empty:
        return found
    rows = _derived(rows, source)
    if not source.tables[0].paths:
        if (paths := release.locate(rows["file"].tolist(), rows["path"].tolist(), found.left_out)) is None:
            return ScanResult([], [(rows["path"].iloc[0], "no such file")] * len(rows))
        rows["path"] = paths
    if source.views and not options.all_images:
        other = ~rows["view"].isin(source.views)
        reasons = map_text(
            rows["view"][other], lambda view: view if view == "lateral" else "not known as frontal"
        )
        found.left_out += zip(rows["path"][other].tolist(), reasons.tolist(), strict=True)
        rows = rows[~other]
    rows = rows[
        [name for name in rows.columns if name in (*_STORED, *source.keep) or is_finding_column(name)]
    ]
    found.rows = with_header_traits(rows, root, options) if source.headers else rows
    return found


def _derived(rows: pd.DataFrame, source: Description) -> pd.DataFrame:
    """Apply the templates, sums and codes, and give each column its one spelling."""
    for name, template in source.templates.items():
        cells = pd.Series("", index=rows.index, dtype=str)
        for text, field, _, _ in string.Formatter().parse(template):
            cells += text + text_column(rows, field or "")
        rows[name] = cells.str.lstrip("/")
    for name, terms in source.sums.items():
        total = np.zeros(len(rows))
        for term in terms:
            positions, distinct = pd.factorize(text_column(rows, term.lstrip("-")))
            total += np.array(list(map(read_number, distinct)))[positions] * (-1 if term[0] == "-" else 1)
        rows[name] = total.astype(str)
    for name, codes in source.values.items():
        rows[name] = map_text(text_column(rows, name), str.casefold).replace(codes)
    return rows.assign(**{name: map_text(rows[name], CANONICAL[name]) for name in CANONICAL if name in rows})
