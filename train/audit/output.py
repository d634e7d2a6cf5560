"""The audit's files: a page, and a draft override table for each dataset with odd images."""

import hashlib
import io
from collections import defaultdict
from pathlib import Path
from typing import Any

import pandas as pd

from cxrprep.cache import ownership
from cxrprep.cache.files import printable
from cxrprep.cache.outputs import AUDIT
from cxrprep.manifests.columns import INVERT, ROTATE
from cxrprep.manifests.tables import write_csv
from cxrprep.train.audit.findings import shortcut_table, source_table
from cxrprep.train.audit.inspection import Audit
from cxrprep.train.evaluation.finding_tables import guesses_table
from cxrprep.train.evaluation.outside import outside_table
from cxrprep.train.evaluation.pages import png_uri, render

SHOWN = 200
"""The most pairs of copies, and the most odd images of each kind, that the page has pictures of."""


def write_drafts(audit: Audit, folder: Path) -> dict[str, Path]:
    """Write each dataset's draft for ``cxrprep build --overrides``, and return where.

    A draft is named after its contents and never replaced, so a second audit cannot undo the user's edits.
    """
    columns = ["id", "exclude", INVERT, ROTATE, "looks"]
    table = pd.DataFrame(audit.results["oddities"], columns=["dataset", *columns], dtype=object)
    ownership.claim(folder, AUDIT)
    paths = {}
    for name, rows in table.groupby("dataset", sort=False):
        text = io.StringIO()
        write_csv(rows[columns].map(lambda cell: "" if cell is None else str(cell)), text)
        data = printable(text.getvalue()).encode()
        paths[name] = folder / f"overrides-{name}-{hashlib.sha256(data).hexdigest()[:6]}.csv"
        if not paths[name].exists():
            with ownership.writing(folder, AUDIT, paths[name].name) as partial:
                partial.write_bytes(data)
    return paths


def write_page(audit: Audit, folder: Path, drafts: dict[str, Path]) -> Path:
    """Write ``audit.html``, which needs no other file, and return its path."""
    results = audit.results
    oddities: dict[str, list[Any]] = defaultdict(list)
    for oddity in results["oddities"]:
        oddities[oddity["looks"]].append(oddity)
    images = [link[end] for link in results["copies"][:SHOWN] for end in "ab"]
    images += [oddity for kind in oddities.values() for oddity in kind[:SHOWN]]
    positions = sorted({image["position"] for image in images})
    outside = results["shortcuts"] and results["shortcuts"]["outside_lungs"]
    page = render(
        __package__,
        "audit.html",
        results=results,
        source_table=source_table(results),
        shortcut_table=results["shortcuts"] and shortcut_table(results),
        outside_table=outside and outside_table(outside),
        findings_table=results["by_finding"] and guesses_table(results["by_finding"]),
        oddities=oddities,
        drafts=drafts,
        shown=SHOWN,
        pictures=dict(zip(positions, map(png_uri, audit.sketches[positions]["thumbnail"]), strict=True)),
    )
    ownership.claim(folder, AUDIT)
    with ownership.writing(folder, AUDIT, "audit.html") as partial:
        partial.write_text(printable(page), encoding="utf-8")
    return folder / "audit.html"
