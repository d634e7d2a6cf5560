"""The three collections of The Cancer Imaging Archive, in which every patient has COVID-19."""

import contextlib
import functools
import math
import posixpath
import re
import zlib
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from cxrprep.manifests.columns import AGE, MANUFACTURER, SEX
from cxrprep.manifests.errors import InputError, UnreadableImageError
from cxrprep.manifests.labels import canonical_view, normalise_key
from cxrprep.manifests.tables import select_columns
from cxrprep.manifests.wording import counted
from cxrprep.pipeline.scan.files import first_middle_last, folders, is_document
from cxrprep.pipeline.scan.listed import only_listed
from cxrprep.pipeline.scan.memo import remembered
from cxrprep.pipeline.scan.options import ScanOptions
from cxrprep.pipeline.scan.result import Row, ScanResult
from cxrprep.pipeline.scan.traits import TRAIT_KEYWORDS, header_traits

Header = dict[str, str]


@dataclass(frozen=True, kw_only=True)
class Collection:
    """One collection, and how its radiographs are chosen."""

    name: str
    patient: str
    """The pattern of its patient ids."""
    trust_body_part: bool = True
    one_a_study: bool = False


AR = Collection(name="COVID-19-AR", patient=r"COVID-19-AR-\d+")
# One of RICORD's sites marks chest films as ABDOMEN.
RICORD = Collection(name="MIDRC-RICORD-1C", patient=r"MIDRC-RICORD-1C-\w+-\d+", trust_body_part=False)
# SBU stores most exposures twice, as two series of one study.
SBU = Collection(name="COVID-19-NY-SBU", patient=r"A\d{6}", one_a_study=True)

_RADIOGRAPHS = ("CR", "DX")
_IDC_SERIES = re.compile(r"/([A-Z]{2,8})_[\d.]{10,}/$")
_LATERAL = re.compile(r"\bLAT(ERAL)?\b", re.IGNORECASE)
_FRONTAL = re.compile(r"\b(AP|PA)\b", re.IGNORECASE)
_KEYWORDS = (
    "SOPInstanceUID",
    "Modality",
    "StudyDescription",
    "SeriesDescription",
    "ReferencedImageSequence",
    "PatientID",
    "BodyPartExamined",
    "ViewPosition",
    "StudyInstanceUID",
    "SeriesInstanceUID",
    "SeriesNumber",
    "InstanceNumber",
)


def scan(collection: Collection, root: Path, options: ScanOptions) -> ScanResult:
    """Return a collection's chest radiographs, chosen by their headers."""
    headers, left_out, notes = _headers(collection, root, options)
    images: dict[str, Header] = {}
    damaged, seen = [], {}
    for path, header in headers.items():
        if header.get("skip"):
            left_out.append((path, header["skip"]))
        elif not header:
            patient = re.search(rf"(?<![^/])({collection.patient})/", path)
            damaged.append(
                {"id": path, "path": path, "patient_id": patient[1] if patient else "", "label": "covid19"}
            )
        elif header["SOPInstanceUID"] in seen:
            left_out.append((path, "a second download of the same image"))
        else:
            seen[header["SOPInstanceUID"]] = images[path] = header
    if not options.all_images and not options.manifest:
        reasons = rejections(collection, images)
        left_out += reasons.items()
        images = {path: header for path, header in images.items() if path not in reasons}
        if unsure := [
            p for p, h in images.items() if not _view(h) and _LATERAL.search(h["StudyDescription"])
        ]:
            notes.append(
                f"No view is stated for {counted(len(unsure), 'image')} of frontal-and-lateral studies, such as "
                f"{unsure[0]}. Look at them with `cxrprep show`, and exclude any lateral with --overrides."
            )
    rows = [_row(path, header) for path, header in images.items()] + damaged
    found = only_listed(rows, options.manifest)
    return ScanResult(found.rows, left_out + found.left_out, notes)


scan_ar = functools.partial(scan, AR)
scan_ricord = functools.partial(scan, RICORD)
scan_sbu = functools.partial(scan, SBU)


def rejections(collection: Collection, images: dict[str, Header]) -> dict[str, str]:
    """Return the reason for each radiograph that the collection's rules leave out."""
    reasons = {}
    studies = defaultdict(list)
    for path, header in images.items():
        body_part, study = header["BodyPartExamined"].upper(), header["StudyDescription"].upper()
        if _view(header) == "lateral":
            reasons[path] = "lateral"
        elif collection.trust_body_part and (
            not re.search("^$|CHEST|THORAX|LUNG", body_part) or ("ABD" in study and "CHEST" not in study)
        ):
            reasons[path] = "not a chest film"
        else:
            studies[header["StudyInstanceUID"]].append(path)

    def rank(path: str) -> tuple[bool, float, float, str]:
        header = images[path]
        numbers = header["SeriesNumber"], header["InstanceNumber"]
        series, instance = (int(number) if number.isdecimal() else math.inf for number in numbers)
        return bool(header["ReferencedImageSequence"]), series, instance, header["SOPInstanceUID"]

    if collection.one_a_study:
        for paths in studies.values():
            reasons.update(dict.fromkeys(sorted(paths, key=rank)[1:], "another image of the study is used"))
    return reasons


def _view(header: Header) -> str:
    position, description = canonical_view(header["ViewPosition"]), header["SeriesDescription"]
    frontal = _FRONTAL.search(description)
    if position == "lateral" or (_LATERAL.search(description) and not frontal):
        return "lateral"
    return position or (frontal[1].lower() if frontal else "")


def _row(path: str, header: Header) -> Row:
    return {
        "id": header["SOPInstanceUID"],
        "path": path,
        "patient_id": header["PatientID"],
        "label": "covid19",
        "view": _view(header),
        "modality": header["Modality"],
        **{name: header.get(name, "") for name in (SEX, AGE, MANUFACTURER)},
    }


def _headers(
    collection: Collection, root: Path, options: ScanOptions
) -> tuple[dict[str, Header], list[tuple[str, str]], list[str]]:
    """Return the header of each file that may be a radiograph, the folders passed over, and notes."""
    left_out: list[tuple[str, str]] = []
    modalities: dict[str, str] = {}

    def is_other_modality(folder: str) -> bool:
        match = _IDC_SERIES.search(f"/{folder}")
        modality = match[1] if match else modalities.get(folder, "")
        if other := modality not in ("", *_RADIOGRAPHS):
            left_out.append((folder, f"{modality}, not a radiograph"))
        return other

    series = {}
    for folder, names in folders(root, is_other_modality):
        if "metadata.csv" in names:
            modalities.update(_retriever_index(root, folder))
        if files := [folder + name for name in names if not is_document(name)]:
            series[folder] = files

    def read(paths: list[str]) -> dict[str, Header]:
        answers = remembered(
            normalise_key(collection.name),
            functools.partial(_read_radiograph, collection),
            root,
            paths,
            options,
        )
        return {path: answer or {} for path, answer in answers.items()}

    # A folder whose first, middle and last files are of one series is that series: the rest need no opening.
    samples = {folder: first_middle_last(files) for folder, files in series.items()}
    headers = read([path for paths in samples.values() for path in paths])
    for folder, paths in samples.items():
        verdicts = [(h.get("skip"), h.get("series")) for path in paths if (h := headers[path])]
        if len(verdicts) > 1 and len(set(verdicts)) == 1 and all(verdicts[0]):
            left_out.append((folder, headers[next(p for p in paths if headers[p])]["skip"]))
            del series[folder]
    wanted = [path for files in series.values() for path in files]
    if rest := [path for path in wanted if path not in headers]:
        headers |= read(rest)

    notes = []
    if absent := [f for f, modality in modalities.items() if modality in _RADIOGRAPHS and f not in samples]:
        notes.append(f"Did not find {len(absent):,} series that metadata.csv lists, such as {absent[0]}.")
    return {path: headers[path] for path in wanted}, left_out, notes


def _retriever_index(root: Path, folder: str) -> dict[str, str]:
    """Return each series folder's modality from the Data Retriever's table, which only saves time."""
    with contextlib.suppress(InputError):
        table = select_columns(root / folder / "metadata.csv", ("File Location", "Modality"))
        return {
            posixpath.normpath(folder + place.replace("\\", "/")) + "/": modality.upper()
            for place, modality in zip(table["File Location"], table["Modality"], strict=True)
        }
    return {}


def _read_radiograph(collection: Collection, path: Path) -> Header:
    """Return a radiograph's header, ``skip`` with a reason, or nothing for a damaged file.

    The answer is kept in the cache, so nothing of a file from outside the collection is in it.
    """
    from cxrprep.pipeline.readers.dicom_header import read_header

    try:
        header = read_header(path, (*_KEYWORDS, *TRAIT_KEYWORDS)) if path.is_file() else None
    except UnreadableImageError:
        return {}
    if header is None:
        return {} if path.suffix.lower() == ".dcm" else {"skip": "not DICOM"}
    if not all(header[keyword] for keyword in ("SOPInstanceUID", "Modality", "StudyInstanceUID")):
        return {}
    series = str(zlib.crc32(header.pop("SeriesInstanceUID").encode()) or "")
    if header["Modality"] not in _RADIOGRAPHS:
        return {"skip": f"{header['Modality']}, not a radiograph", "series": series}
    inside = normalise_key(collection.name) in map(normalise_key, path.parts)
    if not inside and not re.fullmatch(collection.patient, header["PatientID"]):
        return {"skip": f"not a patient of {collection.name}", "series": series}
    return {keyword: text for keyword, text in header.items() if keyword in _KEYWORDS} | header_traits(header)
