"""What only a user's file itself can say: whether it is an image, whose it is, and how many frames it has."""

import functools
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

import pandas as pd

from cxrprep.manifests.checks import text_column
from cxrprep.manifests.columns import FRAME, MEMBER, SIDECAR
from cxrprep.manifests.errors import InputError, UnreadableImageError
from cxrprep.manifests.labels import canonical_view
from cxrprep.pipeline.sources.files import IMAGES, PLAIN, VIDEOS, present
from cxrprep.pipeline.sources.found import Found
from cxrprep.pipeline.sources.memo import remembered
from cxrprep.pipeline.sources.options import ScanOptions
from cxrprep.pipeline.sources.pseudonyms import key_name, pseudonym, secret_key

FRAMES_A_SECOND = 3
FRAMES_A_VIDEO = 30
MAX_FRAMES = 100_000

_KEYWORDS = (
    "PatientID",
    "PatientName",
    "StudyInstanceUID",
    "ViewPosition",
    "NumberOfFrames",
    "Modality",
)
_NO_PIXELS = ("SR", "PR", "KO", "DOC", "RTSTRUCT", "RTPLAN", "REG", "SEG")
_NOBODY = re.compile(r"(anon(ymous|ymi[sz]ed)?|unknown|none|removed|n/?a|[\W_0]*)", re.IGNORECASE)


class Contents(TypedDict, total=False):
    skip: str
    """Why the file is no image."""
    frames: Sequence[int]
    patient: str
    view: str


def video_frames(path: Path) -> list[int]:
    """Return the frames to keep by the rule of Born et al. (2021): three a second, and at most thirty."""
    from cxrprep.pipeline.readers.video import probe

    try:
        rate, count = probe(path)
    except UnreadableImageError:
        return []  # The file keeps one row, which the build fails with the reason.
    return list(range(0, count, max(1, int(rate / FRAMES_A_SECOND)))[:FRAMES_A_VIDEO])


def complete(rows: pd.DataFrame, root: Path, options: ScanOptions, *, listed: bool) -> Found:
    """Fill in patients and views, and give each frame a row. Files that are not images go, unless ``listed``."""
    rows = rows.reset_index(drop=True)
    paths = rows["path"].tolist()
    patients = text_column(rows, "patient_id")
    if options.patient_pattern:
        patients = pd.Series(_by_pattern(paths, options.patient_pattern), dtype=str)
    # DICOM is sometimes exported under the name of a picture, which one file of each ending gives away.
    samples = {path[-4:].lower(): path for path in paths}
    plain = tuple(end for end in PLAIN if end[-4:] not in samples or not _is_dicom(root / samples[end[-4:]]))
    members = text_column(rows, MEMBER).tolist()
    closed = [
        p for p, member in zip(paths, members, strict=True) if not member and not p.lower().endswith(plain)
    ]
    contents = _contents(closed, root, options)

    def said(name: str, given: pd.Series) -> pd.Series:
        stated = {path: facts.get(name, "") for path, facts in contents.items()}
        return given.mask(given == "", rows["path"].map(stated).fillna("")) if any(stated.values()) else given

    rows = rows.assign(patient_id=said("patient", patients), view=said("view", text_column(rows, "view")))
    if SIDECAR not in rows:
        rows[SIDECAR] = _sidecars(paths, root, options)
    skipped = {} if listed else {path: facts["skip"] for path, facts in contents.items() if "skip" in facts}
    frames = {path: facts["frames"] for path, facts in contents.items() if facts.get("frames")}
    rows = _each_frame(rows[~rows["path"].isin(skipped)], frames)
    notes = []
    if unknown := int((rows["patient_id"] == "").sum()):
        notes.append(
            f"{unknown:,} of {len(rows):,} images have no patient id, so they will be split by image. "
            "Give ids with --patient-column or --patient-pattern."
        )
    return Found(rows, list(skipped.items()), notes)


def _sidecars(paths: list[str], root: Path, options: ScanOptions) -> list[str]:
    """Return the DICOM JSON beside each PNG, without which stored values could be read as a negative."""
    names = [f"{path[:-4]}.json" if path[-4:].lower() == ".png" else "" for path in paths]
    described = remembered("sidecars", _is_sidecar, root, sorted(present(root, filter(None, names))), options)
    return [name if described.get(name, False) is not False else "" for name in names]


def _is_sidecar(path: Path) -> bool:
    from cxrprep.pipeline.readers.sidecar import looks_like_sidecar

    return looks_like_sidecar(path.read_bytes())


def _is_dicom(path: Path) -> bool:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as stream:
        return stream.read(132)[128:] == b"DICM"


def _contents(paths: list[str], root: Path, options: ScanOptions) -> dict[str, Contents]:
    if not paths:
        return {}
    key = secret_key()
    answers = remembered(f"contents-{key_name(key)}", functools.partial(_inspect, key), root, paths, options)
    return {path: answer or {} for path, answer in answers.items()}


def _inspect(key: bytes, path: Path) -> Contents:
    """Only the pseudonym leaves this function, since its answer is kept in the cache."""
    from cxrprep.pipeline.readers.decode import frame_count, looks_like_image
    from cxrprep.pipeline.readers.dicom_header import read_header

    if not path.is_file():
        return {"skip": "not a regular file"}
    name = path.name.lower()
    try:
        if (header := read_header(path, _KEYWORDS)) is not None:
            return _from_header(key, header)
        if name.endswith(VIDEOS):
            frames = video_frames(path)
            return {"frames": frames} if frames != [0] or not name.endswith(".gif") else {}
        with path.open("rb") as stream:
            head = stream.read(1024)
        if looks_like_image(head):
            return {"frames": _all_frames(frame_count(path.read_bytes()))}
    except UnreadableImageError:
        return {}
    return {} if name.endswith(IMAGES) or not head else {"skip": "not an image"}


def _from_header(key: bytes, header: dict[str, str]) -> Contents:
    if header.get("Modality") in _NO_PIXELS:
        return {"skip": f"DICOM {header['Modality']}, not an image"}
    # Where an anonymiser gave everyone one id, or none, the name or else the study still keeps images together.
    identities = (header.get(keyword, "").strip() for keyword in _KEYWORDS[:3])
    identity = next((text for text in identities if not _NOBODY.fullmatch(text)), "")
    count = header.get("NumberOfFrames", "").strip()
    return {
        "patient": pseudonym(key, identity),
        "view": view
        if (view := canonical_view(header.get("ViewPosition", ""))) in ("ap", "pa", "lateral")
        else "",
        "frames": _all_frames(int(count) if count.isdecimal() else 1),
    }


def _all_frames(count: int) -> list[int]:
    return list(range(count)) if 1 < count <= MAX_FRAMES else []


def _by_pattern(paths: list[str], pattern: str) -> list[str]:
    try:
        search = re.compile(pattern).search
    except re.error as error:
        raise InputError(f"--patient-pattern {pattern!r} is not a regular expression: {error}.") from error
    ids = [(match[1] if match.re.groups else match[0]) if (match := search(path)) else "" for path in paths]
    if missed := [path for path, patient in zip(paths, ids, strict=True) if not patient]:
        raise InputError(
            f"--patient-pattern {pattern} finds no patient in {len(missed):,} of {len(paths):,} paths, such as "
            f"{missed[0]}. It is searched for in the whole path, and its first group is the id."
        )
    return ids


def _each_frame(rows: pd.DataFrame, frames: dict[str, Sequence[int]]) -> pd.DataFrame:
    """Repeat the row of each video or volume, unless it names a frame. A file's frames are one patient's."""
    if not frames:
        return rows
    whole = rows["path"].isin(frames) & (text_column(rows, FRAME) == "")
    nameless = rows["path"].isin(frames) & (rows["patient_id"] == "")
    rows = rows.assign(patient_id=rows["patient_id"].mask(nameless, rows["path"]))
    numbers = [
        list(map(str, frames[path])) if split else [frame]
        for path, frame, split in zip(rows["path"], text_column(rows, FRAME), whole, strict=True)
    ]
    rows = rows.assign(**{FRAME: numbers}).explode(FRAME).astype(str)
    ids = text_column(rows, "id")
    return rows.assign(id=ids.mask(whole[rows.index].to_numpy() & (ids != ""), ids + "#" + rows[FRAME]))
