"""What only a user's file itself can say: whether it is an image, whose it is, and how many frames it has."""

import functools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, TypedDict

import pandas as pd

from cxrprep.manifests.checks import text_column
from cxrprep.manifests.columns import FRAME, MEMBER, SIDECAR
from cxrprep.manifests.errors import UnreadableImageError
from cxrprep.manifests.pseudonyms import key_name
from cxrprep.pipeline.readers.formats import FORMATS, IMAGE_ENDINGS, PLAIN_ENDINGS
from cxrprep.pipeline.scan.files import existing_paths
from cxrprep.pipeline.scan.flat import is_flat
from cxrprep.pipeline.scan.frames import all_frames, frames_to_keep
from cxrprep.pipeline.scan.memo import DECODE_SECONDS, HEADER_SECONDS, TEXT_SECONDS, remembered
from cxrprep.pipeline.scan.options import ScanOptions
from cxrprep.pipeline.scan.patients import HEADER_KEYWORDS, add_patients, header_evidence, header_key
from cxrprep.pipeline.scan.result import ScanResult
from cxrprep.pipeline.scan.traits import TRAIT_KEYWORDS, header_traits

_TITLES = ("SeriesDescription", "ImageType")
_KEYWORDS = (
    *HEADER_KEYWORDS.values(),
    *_TITLES,
    *TRAIT_KEYWORDS,
    *("NumberOfFrames", "Modality", "SOPClassUID", "ConversionType", "Rows"),
)
_NO_ANATOMY = re.compile("SR|PR|KO|DOC|RTSTRUCT|RTPLAN|RTDOSE|REG|SEG|ECG|EPS|HD|AU")
"""DICOM modalities that are reports, plans, annotations or waveforms."""
_SECONDARY_CAPTURE = "1.2.840.10008.5.1.4.1.1.7"
_VIDEO_ENDINGS = tuple(ending for kind in FORMATS if kind.name == "video" for ending in kind.endings)
_PAGE = re.compile(
    r"dose[ _-]?(report|info|record|summary|sheet|page|screen)|(patient|exam)[ _]protocol|scanned doc|"
    r"(request|consent|order) form|requisition",
    re.IGNORECASE,
)
_PERHAPS_PAGE = re.compile(r"screen|dos[ei]|report|protocol|document|summary", re.IGNORECASE)
_SIDECAR_HEAD_BYTES = 1 << 20


class Contents(TypedDict, total=False):
    """What one file says of itself. It is kept in the cache as JSON."""

    skip: str
    """Why the file is no image."""
    page: bool
    """It has pixels, but they show text."""
    modality: str
    frames: Sequence[int]
    patient: dict[str, str]
    traits: dict[str, str]


def read_contents(paths: Sequence[str], root: Path, options: ScanOptions) -> dict[str, Contents]:
    """Return what each file says of itself. Plain pictures say nothing, and are not opened."""
    # DICOM is sometimes exported under the name of a picture, which one file of each ending gives away.
    samples = {path[-4:].lower(): path for path in paths}
    plain = tuple(
        end for end in PLAIN_ENDINGS if end[-4:] not in samples or not _is_dicom(root / samples[end[-4:]])
    )
    if not (paths := [path for path in paths if not path.lower().endswith(plain)]):
        return {}
    key = header_key(options)
    topic = f"contents-{key_name(key) if key else 'no-key'}"
    cost = DECODE_SECONDS if any(path.lower().endswith(_VIDEO_ENDINGS) for path in paths) else HEADER_SECONDS
    answers = remembered(topic, functools.partial(_inspect, key), root, paths, options, seconds_each=cost)
    return {path: answer or {} for path, answer in answers.items()}


def not_images(contents: dict[str, Contents], options: ScanOptions) -> dict[str, str]:
    """Return the files that their contents rule out, each with the reason."""
    page = "" if options.all_images else "a dose screen or a scanned page"
    reasons = {path: page if facts.get("page") else facts.get("skip") for path, facts in contents.items()}
    return {path: reason for path, reason in reasons.items() if reason}


def fill_from_headers(
    rows: pd.DataFrame, root: Path, options: ScanOptions, contents: dict[str, Contents] | None = None
) -> ScanResult:
    """Fill in patients, traits and sidecars, and give each frame a row. ``contents`` saves reading them again."""
    rows = rows.reset_index(drop=True)
    paths = rows["path"].tolist()
    if contents is None:
        contents = read_contents(rows["path"][text_column(rows, MEMBER) == ""].tolist(), root, options)

    if SIDECAR not in rows:
        rows[SIDECAR] = find_sidecars(
            paths, existing_paths(root, filter(None, map(_sidecar_name, paths))), root, options
        )
    rows = with_header_traits(rows, root, options, contents)
    beside = text_column(rows, SIDECAR)[text_column(rows, MEMBER) == ""]
    sidecars = _read_sidecars(beside[beside != ""].unique().tolist(), root, options)
    rows = _with_traits(rows, SIDECAR, {name: traits or {} for name, traits in sidecars.items()})
    frames = {path: facts["frames"] for path, facts in contents.items() if facts.get("frames")}
    headers = {path: facts.get("patient", {}) for path, facts in contents.items()}
    rows, notes = add_patients(_each_frame(rows, frames), headers, options)
    modalities = {path: facts["modality"] for path, facts in contents.items() if "modality" in facts}
    return ScanResult(rows, notes=notes, modalities=modalities)


def with_header_traits(
    rows: pd.DataFrame, root: Path, options: ScanOptions, contents: dict[str, Contents] | None = None
) -> pd.DataFrame:
    """Fill in the sex, age, view and manufacturer that no table gave. Without ``contents``, no patient is read."""
    if contents is None:
        contents = read_contents(rows["path"].tolist(), root, replace(options, given_ids_only=True))
    return _with_traits(rows, "path", {path: facts.get("traits", {}) for path, facts in contents.items()})


def find_sidecars(paths: Sequence[str], files: Iterable[str], root: Path, options: ScanOptions) -> list[str]:
    """Return each PNG's DICOM JSON among ``files``, without which stored values could be read as a negative."""
    if not (candidates := {file for file in files if file.endswith(".json")}):
        return [""] * len(paths)
    names = list(map(_sidecar_name, paths))
    verdicts = _read_sidecars(sorted(candidates.intersection(names)), root, options)
    # One that cannot be opened has no verdict, and is kept so that the build reports it.
    return [name if verdicts.get(name, False) is not False else "" for name in names]


def _sidecar_name(path: str) -> str:
    return f"{path[:-4]}.json" if path[-4:].lower() == ".png" else ""


def _with_traits(rows: pd.DataFrame, by: str, traits: Mapping[str, Mapping[str, str]]) -> pd.DataFrame:
    """Fill the cells that no table gave with the ``traits`` of the file that the column ``by`` names."""
    if not any(traits.values()):
        return rows
    stated = pd.DataFrame([traits.get(file, {}) for file in rows[by].tolist()], rows.index, dtype=str)
    given = {name: text_column(rows, name) for name in stated.columns}
    return rows.assign(
        **{name: cells.mask(cells == "", text_column(stated, name)) for name, cells in given.items()}
    )


def _read_sidecars(
    names: Sequence[str], root: Path, options: ScanOptions
) -> dict[str, dict[str, str] | Literal[False] | None]:
    return remembered("sidecars", _sidecar_traits, root, names, options, seconds_each=TEXT_SECONDS)


def _sidecar_traits(path: Path) -> dict[str, str] | Literal[False]:
    """Return the traits that a sidecar gives, or False if the file is no sidecar."""
    from cxrprep.pipeline.readers.sidecar import looks_like_sidecar, read_sidecar

    if not path.is_file():
        return False
    with path.open("rb") as stream:
        data = stream.read(_SIDECAR_HEAD_BYTES)
    return looks_like_sidecar(data) and header_traits(read_sidecar(data, TRAIT_KEYWORDS))


def _is_dicom(path: Path) -> bool:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as stream:
        return stream.read(132)[128:] == b"DICM"


def _inspect(key: bytes | None, path: Path) -> Contents:
    """Read one file. Only pseudonyms leave this function, since its answer is kept in the cache."""
    from cxrprep.pipeline.readers.dicom_header import read_header

    if not path.is_file():
        return {"skip": "not a regular file"}
    try:
        if (header := read_header(path, _KEYWORDS)) is not None:
            return _from_header(key, header, path)
        if (frames := frames_to_keep(path)) is not None:
            return {"frames": frames}
    except UnreadableImageError:
        return {}
    return (
        {}
        if path.name.lower().endswith(IMAGE_ENDINGS) or not path.stat().st_size
        else {"skip": "not an image"}
    )


def _is_page(header: dict[str, str], path: Path) -> bool:
    """Whether a DICOM image is a dose screen or a form. Films are captured too, so the pixels settle a doubt."""
    title = " ".join(header[keyword] for keyword in _TITLES)
    if _PAGE.search(title) or header["ConversionType"] == "SD":
        return True
    captured = header["SOPClassUID"].startswith(_SECONDARY_CAPTURE) or "SCREEN" in title.upper()
    doubtful = header["Modality"] in ("OT", "SC", "") or _PERHAPS_PAGE.search(title)
    return bool(captured and doubtful and is_flat(path))


def _from_header(key: bytes | None, header: dict[str, str], path: Path) -> Contents:
    from pydicom import config, uid

    kind = uid.UID(header["SOPClassUID"], config.IGNORE)
    if _NO_ANATOMY.fullmatch(header["Modality"]):
        return {"skip": f"DICOM {header['Modality']}, not an image"}
    # An image that is cut short has no rows either, and must fail in the build.
    if kind.type == "SOP Class" and "Image" not in kind.name and not header["Rows"]:
        return {"skip": f"DICOM {kind.name.removesuffix(' Storage')}, not an image"}
    count = header.get("NumberOfFrames", "").strip()
    return {
        "page": _is_page(header, path),
        "modality": header["Modality"] if re.fullmatch("[A-Z]{2,8}", header["Modality"]) else "",
        "patient": header_evidence(key, header),
        "traits": header_traits(header),
        "frames": all_frames(int(count) if count.isdecimal() else 1),
    }


def _each_frame(rows: pd.DataFrame, frames: dict[str, Sequence[int]]) -> pd.DataFrame:
    """Repeat the row of each video or volume, unless it names a frame."""
    if not frames:
        return rows
    whole = rows["path"].isin(frames) & (text_column(rows, FRAME) == "")
    numbers = [
        list(map(str, frames[path])) if split else [frame]
        for path, frame, split in zip(rows["path"], text_column(rows, FRAME), whole, strict=True)
    ]
    rows = rows.assign(**{FRAME: numbers}).explode(FRAME).astype(str)
    ids = text_column(rows, "id")
    return rows.assign(
        id=ids.mask(whole[rows.index].to_numpy() & (ids != ""), ids + "#" + rows[FRAME])
    ).reset_index(drop=True)
