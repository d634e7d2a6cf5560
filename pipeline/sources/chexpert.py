"""CheXpert (Irvin et al. 2019). Its 14 findings become columns; its images have no single class."""

import posixpath
import re
from pathlib import Path

import pandas as pd

from cxrprep.manifests.columns import FINDINGS, SPLIT
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.labels import canonical_part, canonical_view
from cxrprep.manifests.tables import map_text, select_columns
from cxrprep.pipeline.sources.files import walk
from cxrprep.pipeline.sources.found import Found
from cxrprep.pipeline.sources.options import ScanOptions
from cxrprep.pipeline.sources.overrides import parse_cells, whole_number

_TABLE = re.compile(r"(train|valid|val|test)(_labels)?\.csv", re.IGNORECASE)
_IMAGE = re.compile(r"(?:([^/]*)/)?(patient\d+)/(study\d+/[^/]+)$")


def scan(root: Path, options: ScanOptions) -> Found:
    # The tables' paths begin with the release's name, and downloads are unpacked in many ways, so each
    # patient's folder is looked for. None of the 65,000 is entered.
    homes: dict[str, str] = {}

    def is_patient(folder: str) -> bool:
        if match := re.search(r"(?:^|/)(patient\d+)/$", folder):
            homes.setdefault(match[1], folder)
        return match is not None

    tables: dict[str, Path] = {}
    for path in walk(root, is_patient):
        if match := _TABLE.fullmatch(posixpath.basename(path)):
            tables.setdefault(canonical_part(match[1]), root / path)
    if not homes or not (options.manifest or tables):
        return Found([])
    paths = [options.manifest] if options.manifest else tables.values()
    rows = pd.concat([_read(path, homes) for path in paths], ignore_index=True)
    lateral = (rows["view"] == "lateral") & (not options.all_images)
    return Found(rows[~lateral], [(path, "lateral") for path in rows["path"][lateral].tolist()])


def _finding(text: str) -> str:
    return str(whole_number(text, (1, 0, -1), "1, 0, -1 for uncertain, or nothing"))


def _read(path: Path, homes: dict[str, str]) -> pd.DataFrame:
    table = select_columns(path, ("Path", *FINDINGS), ("AP/PA", "Sex", "Age"))
    if table.empty:
        raise InputError(f"{path} has a header but no rows.")
    images = []
    for line, listed in zip(table.index, table["Path"].tolist(), strict=True):
        if not (match := _IMAGE.search(listed.replace("\\", "/"))):
            raise InputError(
                f"{path}, line {line}: {listed!r} does not end like patient1/study1/view1_frontal.jpg."
            )
        part, patient, rest = match.groups("")
        images.append(
            (f"{patient}/{rest}", homes[patient] + rest if patient in homes else match[0], patient, part)
        )
    rows = pd.DataFrame(images, columns=["id", "path", "patient_id", SPLIT], index=table.index, dtype=str)
    return rows.assign(
        **{SPLIT: map_text(rows[SPLIT], canonical_part)},
        **{name: parse_cells(table[name], _finding, path) for name in FINDINGS},
        view=map_text(table["AP/PA"], canonical_view).mask(
            ["_lateral" in image[0] for image in images], "lateral"
        ),
        sex=map_text(table["Sex"], str.lower),
        age=table["Age"],
    )
