"""The RSNA Pneumonia Detection Challenge (Shih et al. 2019), whose images are NIH's under new names."""

import contextlib
import json
from pathlib import Path

import pandas as pd

from cxrprep.manifests.columns import SPLIT, TABLE_ID
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.tables import read_text, select_columns
from cxrprep.manifests.vocabulary import NO_FINDING
from cxrprep.pipeline.scan.contents import with_header_traits
from cxrprep.pipeline.scan.options import ScanOptions
from cxrprep.pipeline.scan.overrides import parse_cells, whole_number
from cxrprep.pipeline.scan.release import Release
from cxrprep.pipeline.scan.result import ScanResult

MAPPING = "pneumonia-challenge-dataset-mappings_2018"
"""RSNA's JSON file, which gives each exam's NIH image. Kaggle does not have it."""

_CLASSES = {"normal": "normal", "lung opacity": "pneumonia", "no lung opacity / not normal": "other"}


def scan(root: Path, options: ScanOptions) -> ScanResult:
    """Return the labelled exams, each with its NIH patient if the mapping is there."""
    release, found = Release(root, options), ScanResult([])
    if not (labels := options.manifest or release.table("stage_2_train_labels")):
        return found
    table = select_columns(labels, ("patientId", "Target"))
    if table.empty:
        raise InputError(f"{labels} has no rows.")
    target = parse_cells(table["Target"], lambda text: str(whole_number(text, (0, 1), "0 or 1")), labels)
    rows = pd.DataFrame({"id": table["patientId"], "pneumonia": target}).drop_duplicates()
    files = (rows["id"] + ".dcm").tolist()
    if not (paths := release.locate(files, [f"stage_2_train_images/{f}" for f in files], found.left_out)):
        return found
    label = rows["pneumonia"].map({"1": "pneumonia", "0": "negative", "": ""})
    if details := release.table("stage_2_detailed_class_info"):
        detailed = rows["id"].map(_classes(details))
        label = label.mask((label == "negative") & detailed.isin(["normal", "other"]), detailed)
        rows[NO_FINDING] = label.map({"normal": "1", "pneumonia": "0", "other": "0"}).fillna("")
    else:
        found.notes.append(
            "There is no stage_2_detailed_class_info.csv, so 'negative' mixes normal images with other diseases."
        )
    mapping = release.table(MAPPING)
    if not mapping:
        found.notes.append(
            "RSNA's ids name exams, so the patients are unknown, and one person's exams can land on both sides of a "
            f"split. To have them, put {MAPPING}.json from the challenge's page at rsna.org in the root."
        )
    rows = rows.assign(
        path=paths,
        label=label,
        patient_id=rows["id"].map(nih_patients(mapping)).fillna("") if mapping else "",
        lung_opacity=rows["pneumonia"],
        **{TABLE_ID: rows["id"], SPLIT: "train"},  # COVIDx knows the images by these ids.
    )
    found.rows = with_header_traits(rows, root, options)
    return found


def nih_patients(path: Path) -> dict[str, str]:
    """Return the NIH patient of each exam in RSNA's mapping: ``00000013`` of the image ``00000013_008.png``."""
    patients = {}
    with contextlib.suppress(json.JSONDecodeError, KeyError, TypeError, AttributeError):
        exams = json.loads(read_text(path))
        patients = {exam["subset_img_id"]: exam["img_id"].partition("_")[0] for exam in exams}
    if not patients:
        raise InputError(f"{path} is not RSNA's mapping of exams to NIH's images. Download it again.")
    return patients


def _classes(path: Path) -> dict[str, str]:
    def known(text: str) -> str:
        if (text := " ".join(text.split())) not in _CLASSES:
            raise ValueError("Normal, Lung Opacity or No Lung Opacity / Not Normal")
        return _CLASSES[text]

    table = select_columns(path, ("patientId", "class"))
    return dict(zip(table["patientId"], parse_cells(table["class"], known, path), strict=True))
