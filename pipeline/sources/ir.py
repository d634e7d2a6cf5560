"""The COVID-19 Image Repository of Hannover Medical School: ``data.csv`` with PNG or NIfTI files."""

import posixpath
from pathlib import Path

from cxrprep.manifests.errors import InputError
from cxrprep.manifests.labels import canonical_view
from cxrprep.manifests.tables import select_columns
from cxrprep.pipeline.scan.files import walk
from cxrprep.pipeline.scan.options import ScanOptions
from cxrprep.pipeline.scan.result import ScanResult


def scan(root: Path, options: ScanOptions) -> ScanResult:
    """Take the raw NIfTI release if as much of it is there as of the PNGs, which were equalised."""
    files = walk(root)
    tables = [root / path for path in files if posixpath.basename(path) == "data.csv"]
    if not options.manifest and not tables:
        return ScanResult([])
    path = options.manifest or tables[0]
    table = select_columns(path, ("image_id", "patient_id"), ("projection", "sex"))
    ids = [image.lower() for image in table["image_id"]]
    if "" in ids:
        raise InputError(f"{path}, line {table.index[ids.index('')]}: the image_id is empty.")

    def release(*endings: str) -> dict[str, str]:
        named = {
            posixpath.basename(f).partition(".")[0].lower(): f for f in files if f.lower().endswith(endings)
        }
        return {image: named[image] for image in ids if image in named}

    raw, equalised = release(".nii.gz", ".nii"), release(".png")
    chosen, other = (raw, equalised) if len(raw) >= len(equalised) else (equalised, raw)
    if not chosen:
        return ScanResult([])
    folder, name = posixpath.split(next(iter(chosen.values())))
    rows = [
        {
            "id": image,
            "path": chosen.get(image) or posixpath.join(folder, f"{image}.{name.partition('.')[2]}"),
            "patient_id": patient,
            "label": "covid19",
            "view": canonical_view(view),
            "sex": sex.lower(),
        }
        for image, patient, view, sex in zip(
            ids, table["patient_id"], table["projection"], table["sex"], strict=True
        )
    ]
    reason = f"the {'NIfTI' if chosen is raw else 'PNG'} release is used"
    return ScanResult(rows, [(path, reason) for path in other.values()])
