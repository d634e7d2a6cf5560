"""The POCUS lung ultrasound collection of Born et al. (2021): convex-probe videos, as frames, and stills."""

import posixpath
import re
from pathlib import Path

from cxrprep.manifests.columns import FRAME
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.names import fold_name, stem
from cxrprep.manifests.tables import select_columns
from cxrprep.pipeline.scan.files import is_document, walk
from cxrprep.pipeline.scan.frames import video_frames
from cxrprep.pipeline.scan.memo import DECODE_SECONDS, remembered
from cxrprep.pipeline.scan.options import ScanOptions
from cxrprep.pipeline.scan.result import Row, ScanResult

_TABLE = "dataset_metadata.csv"
_PATIENT = "Patient ID / Name"
_PLACE = re.compile(r"(?:^|/)pocus_(?P<kind>videos|images)/(?P<probe>[^/]+)/(?P<rest>.+)")
_LABELS = {"cov": "covid19", "pne": "pneumonia", "reg": "normal", "vir": "viral"}


def scan(root: Path, options: ScanOptions) -> ScanResult:
    """Return the convex-probe stills and some frames of each video, with the patients that the table gives."""
    files = walk(root)
    left_out, chosen = [], {}
    for path in files:
        if not (place := _PLACE.search(path)) or is_document(path):
            continue
        label = _LABELS.get(place["rest"][:3].lower())
        if "/" in place["rest"] or label is None:
            left_out.append((path, "its class is uncertain"))
        elif place["probe"] != "convex" and not options.all_images:
            left_out.append((path, "not a convex probe"))
        elif label == "viral" and not options.all_images:
            left_out.append((path, "another viral pneumonia"))
        else:
            chosen[path] = label
    if not chosen:
        return ScanResult([], left_out)
    table = options.manifest or next((root / p for p in files if posixpath.basename(p) == _TABLE), None)
    if table is None:
        raise InputError(
            f"{root} lacks {_TABLE}, which says which videos share a patient. Copy it from the repository's "
            "data folder, or give it with --manifest."
        )
    listed = select_columns(table, ("Filename", _PATIENT))
    patients = dict(zip(map(fold_name, listed["Filename"]), listed[_PATIENT], strict=True))
    videos = [path for path in chosen if "pocus_videos/" in path]
    frames = remembered("frames", video_frames, root, videos, options, seconds_each=DECODE_SECONDS)
    rows: list[Row] = []
    for path, label in chosen.items():
        name = stem(fold_name(posixpath.basename(path)))
        row = {"path": path, "patient_id": _patient(name, patients), "label": label, "modality": "US"}
        rows += [row | {FRAME: str(frame)} for frame in frames.get(path) or ()] or [row]
    return ScanResult(rows, left_out)


def _patient(name: str, patients: dict[str, str]) -> str:
    """The table gives each clip of a Northumbria set its own id, yet a set may be one patient's."""
    if clips := re.search(r"northumbria_\d+_set\d+", name):
        return clips[0]
    patient = patients.get(name, "")
    return "" if patient.lower() in ("", "n/a", "nd") else patient
