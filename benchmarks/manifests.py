"""Reading, checking and splitting a large manifest, and scanning trees of synthetic files."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pydicom
from sklearn.model_selection import StratifiedGroupKFold

from benchmarks.timing import Result, median_seconds
from cxrprep.manifests.labels import CLASSES
from cxrprep.manifests.patients import patient_groups
from cxrprep.manifests.splits import check_split, grouped_folds
from cxrprep.pipeline.inputs.datasets import scan_source
from cxrprep.pipeline.readers.dicom_writer import dicom_bytes
from cxrprep.pipeline.scan.options import ScanOptions


def run(quick: bool) -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as scratch:
        yield from _large_table(Path(scratch, "table"), 10_000 if quick else 250_000)
        yield from _headers(Path(scratch, "sbu"), Path(scratch, "memo"), 10 if quick else 50)


def _large_table(root: Path, rows: int) -> Iterator[Result]:
    rng = np.random.default_rng(0)
    patients = np.repeat(np.arange(rows), rng.geometric(0.3, rows))[:rows]
    labels = np.array(CLASSES)[np.where(rng.random(rows) < 0.2, rng.integers(3, size=rows), patients % 3)]
    paths = [f"{label}/{row // 5000}/{row:08}.png" for row, label in enumerate(labels)]
    for folder in {os.path.dirname(path) for path in paths}:
        (root / folder).mkdir(parents=True)
    for path in paths:
        os.close(os.open(f"{root}/{path}", os.O_CREAT, 0o644))
    table = root.with_suffix(".csv")
    columns = {"file": paths, "label": labels, "patient_id": patients, "view": "PA", "source": patients % 4}
    pd.DataFrame(columns).to_csv(table, index=False)

    def ours() -> None:
        manifest = scan_source("table", root, ScanOptions(manifest=table)).manifest
        groups = patient_groups(manifest)
        for split in grouped_folds(manifest["label"], groups, validation=True, sources=manifest["source"]):
            check_split(split, groups, manifest)

    def usual() -> None:
        frame = pd.read_csv(table, dtype=str, keep_default_na=False)
        all(os.path.exists(f"{root}/{path}") for path in frame["file"])
        list(StratifiedGroupKFold(5).split(frame, frame["label"], frame["patient_id"]))

    seconds, baseline = median_seconds(ours, usual, repeats=1)
    yield Result(
        work=f"Read, check and split a table of {rows:,} images",
        seconds=seconds,
        baseline="pandas, os.path.exists and StratifiedGroupKFold, without validation parts",
        baseline_seconds=baseline,
        target="under 10 s for 250,000",
    )
    (seconds,) = median_seconds(lambda: scan_source("folder", root), repeats=1)
    yield Result(
        work=f"Scan a folder of {rows:,} pictures", seconds=seconds, note=f"{rows / seconds:,.0f} a second"
    )


def _headers(root: Path, memo: Path, patients: int) -> Iterator[Result]:
    """Like COVID-19-NY-SBU: 10 radiographs and 3 CT series of 130 slices a patient, and no index."""
    pixels = np.zeros((8, 8), np.uint16)
    for patient in range(patients):
        for series in range(13):
            folder = root / f"A{patient:06}" / str(series // 2) / str(series)
            folder.mkdir(parents=True)
            data = dicom_bytes(
                pixels,
                Modality="CR" if series < 10 else "CT",
                PatientID=f"A{patient:06}",
                StudyInstanceUID=f"1.{patient}.{series // 2}",
                SeriesInstanceUID=f"2.{patient}.{series}",
            )
            for image in range(1 if series < 10 else 130):
                (folder / f"1-{image:03}.dcm").write_bytes(data)

    first, again, baseline = median_seconds(
        lambda: scan_source("sbu", root, ScanOptions(workers=1)),
        lambda: scan_source("sbu", root, ScanOptions(workers=1, memo=memo)),
        lambda: [pydicom.dcmread(path, stop_before_pixels=True).Modality for path in root.rglob("*.dcm")],
        repeats=1,
    )
    for when, seconds in (("", first), (" again, unchanged", again)):
        yield Result(
            work=f"Scan {400 * patients:,} DICOM files, mostly CT{when}",
            seconds=seconds,
            baseline="pydicom on each file's header",
            baseline_seconds=baseline,
        )
