"""BIMCV-COVID19+ and BIMCV-COVID19-: 16-bit PNGs with DICOM JSON sidecars, unpacked or in their archives."""

import posixpath
import re
import string
from collections.abc import Iterable
from pathlib import Path
from typing import TypedDict

from cxrprep.manifests.columns import MEMBER, SIDECAR
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.labels import canonical_view
from cxrprep.manifests.wording import counted
from cxrprep.pipeline.scan.archives import CorruptArchiveError, DamagedArchiveError, open_archive
from cxrprep.pipeline.scan.files import stat_file, walk
from cxrprep.pipeline.scan.listed import only_listed
from cxrprep.pipeline.scan.memo import TEXT_SECONDS, remembered
from cxrprep.pipeline.scan.options import ScanOptions
from cxrprep.pipeline.scan.result import Row, ScanResult
from cxrprep.pipeline.scan.traits import TRAIT_KEYWORDS, header_traits

NAME = re.compile(
    r"(?:^|/)(?P<id>(?P<patient>sub-S\d+)_ses-E\d+[^/]*?_(?P<modality>[a-z]+))\.(?P<type>png|nii\.gz|nii)$"
)
REST = "<the rest of this damaged archive>"
"""A member that no archive holds. Its row stands for the images that could not be listed, and fails."""

_ARCHIVE = re.compile(r"\.(tar\.gz|tgz|tar)$")
_NO_IMAGES = re.compile(r"_(metadata|derivatives?|head|sessions\w*)\.")
_NEGATIVE = re.compile(r"(covid|bimcv|cov-2).*[_ -]neg|^neg(a|ative)?$|(bimcv|covid-?19)-$", re.IGNORECASE)
_POSITIVE = re.compile(r"(covid|bimcv).*([_ -]pos|\+)|^pos(i|itive)?$|^labels_covid_123", re.IGNORECASE)
_MAX_SIDECAR_BYTES = 1 << 24
_ARCHIVE_BYTES_A_SECOND = 1e9


class FileIndex(TypedDict):
    """What one archive holds, or the unpacked folders. It is kept in the cache as JSON."""

    images: list[str]
    descriptions: dict[str, Row]
    """Each sidecar's ``series`` description, and the traits that it gives."""
    damage: str


def scan(root: Path, options: ScanOptions) -> ScanResult:
    """Return the frontal radiographs of both sets, each once, whether it is unpacked or in an archive."""
    files = walk(root)
    archives = [p for p in files if _ARCHIVE.search(p) and not _NO_IMAGES.search(posixpath.basename(p))]
    unpacked = [path for path in files if _is_image(path)]
    sidecars = {_sidecar(path) for path in unpacked if path.endswith(".png")}.intersection(files)
    described = remembered(
        "bimcv-sidecars", _read_description, root, sorted(sidecars), options, seconds_each=TEXT_SECONDS
    )
    descriptions = {path: stated or {} for path, stated in described.items()}
    indexes = {"": FileIndex(images=unpacked, descriptions=descriptions, damage="")}
    sizes = [state[0] for path in archives if (state := stat_file(str(root), path)[0])]
    seconds = sum(sizes) / max(len(sizes), 1) / _ARCHIVE_BYTES_A_SECOND
    packed = remembered("bimcv-archives", _index_archive, root, archives, options, seconds_each=seconds)
    for archive, index in packed.items():
        indexes[archive] = index or FileIndex(images=[], descriptions={}, damage="it cannot be opened")
    any_view = options.all_images or bool(options.manifest)
    tables = {_set_label([posixpath.basename(path)]) for path in files if path.endswith(".tsv")} - {""}

    rows: dict[str, Row] = {}
    without_sidecar: set[str] = set()
    left_out, broken = [], []
    notes = _missing_archives(files)
    for archive, index in indexes.items():
        for name in index["images"]:
            place = posixpath.join(archive, name.lstrip("/"))
            description = index["descriptions"].get(_sidecar(name))
            stated = dict(description or {})
            if reason := rejection(name, stated.pop("series", ""), any_view=any_view):
                left_out.append((place, reason))
                continue
            row = stated | _row(archive, name, _label(root, place, tables))
            if (earlier := rows.get(row["id"])) and earlier["label"] != row["label"]:
                raise InputError(
                    f"{row['id']} is in both the positive and the negative set. Build them apart."
                )
            if earlier and (row["id"] not in without_sidecar or description is None):
                left_out.append((place, "a second copy"))
                continue
            rows[row["id"]] = row
            if description is None:
                without_sidecar.add(row["id"])
            else:
                without_sidecar.discard(row["id"])
        if index["damage"]:
            broken.append({"path": archive, MEMBER: REST, "label": _label(root, archive, tables)})
            notes.append(f"{archive} is damaged: {index['damage']}. Download it again.")
    found = only_listed([rows[name] for name in sorted(rows)], options.manifest, r"sub-S\d+_ses-")
    if lacking := sorted(without_sidecar.intersection(row.get("id", "") for row in found.rows)):
        notes.append(
            f"There is no .json sidecar for {counted(len(lacking), 'image')}, such as {lacking[0]}. Without one the "
            "polarity is unknown, so an image fails unless the override table says whether to invert it."
        )
    return ScanResult([*found.rows, *broken], left_out + found.left_out, notes, without_sidecar)


def rejection(name: str, description: str = "", *, any_view: bool = False) -> str:
    """Return why a file is not taken as a frontal radiograph, or nothing if it is."""
    match = NAME.search(name)
    if not match or match["type"] != "png" or match["modality"] not in ("cr", "dx"):
        return "CT, not a radiograph"
    if any_view:
        return ""
    view, words = _view(match["id"]), set(re.findall(r"[A-Z]+", description.upper()))
    if view == "lateral" or (words & {"LAT", "LATERAL"} and not words & {"AP", "PA"}):
        return "lateral"
    if view not in ("ap", "pa"):
        return "no frontal view is stated"
    if view == "pa" and re.search(r"_(acq|run)-(?!0*1_)", match["id"]):
        return "a visit's second PA image, which is usually its lateral"
    return ""


def _is_image(name: str) -> bool:
    return NAME.search(name) is not None and "derivatives/" not in name


def _view(name: str) -> str:
    return canonical_view(match[1]) if (match := re.search(r"_vp-([^_]+)", name)) else ""


def _sidecar(name: str) -> str:
    return name.removesuffix(".png") + ".json"


def _row(archive: str, name: str, label: str) -> Row:
    match = NAME.search(name)
    assert match is not None
    return {
        "id": match["id"],
        "path": archive or name,
        "patient_id": match["patient"],
        "label": label,
        "view": _view(match["id"]),
        "modality": match["modality"].upper(),
        MEMBER: name if archive else "",
        SIDECAR: _sidecar(name),
    }


def _set_label(names: Iterable[str]) -> str:
    """Return the class of the first name that says whether it is of the positive or the negative set."""
    for name in names:
        negative, positive = bool(_NEGATIVE.search(name)), bool(_POSITIVE.search(name))
        if negative != positive:
            return "negative" if negative else "covid19"
    return ""


def _label(root: Path, place: str, tables: set[str]) -> str:
    """The set is named by the nearest folder or archive, else by the label table. Negative is not normal."""
    inside = [name for name in reversed(place.split("/")) if not name.startswith(("sub-", "ses-", "mod-"))]
    label = _set_label(inside) or (
        next(iter(tables)) if len(tables) == 1 else _set_label([root.name, root.parent.name])
    )
    if not label and len(tables) > 1:
        raise InputError(
            f"{root} has tables of both BIMCV sets, and {place} could be of either. "
            "Keep the sets in folders called covid19_posi and covid19_neg."
        )
    return label or "covid19"


def _read_description(path: Path) -> Row:
    return _describe(path.read_bytes())


def _describe(sidecar: bytes) -> Row:
    from cxrprep.pipeline.readers.sidecar import read_sidecar

    header = read_sidecar(sidecar, ("SeriesDescription", *TRAIT_KEYWORDS))
    return {"series": header["SeriesDescription"][:200], **header_traits(header)}


def _index_archive(path: Path) -> FileIndex:
    """List an archive's images, and read its sidecars' descriptions on the way."""
    index = FileIndex(images=[], descriptions={}, damage="")
    try:
        with open_archive(path) as members:
            for name, _, stream in members:
                if _is_image(name):
                    index["images"].append(name)
                elif name.endswith(".json"):
                    index["descriptions"][name] = _describe(stream.read(_MAX_SIDECAR_BYTES))
    except CorruptArchiveError as error:
        return FileIndex(images=[], descriptions={}, damage=str(error))
    except DamagedArchiveError as error:
        index["damage"] = str(error)
    return index


def _missing_archives(files: list[str]) -> list[str]:
    """Return a note for each series of archives, ``partaa``, ``partab``..., that lacks some."""
    series = [first + second for first in string.ascii_lowercase for second in string.ascii_lowercase]
    pieces = [match for path in files if (match := re.search(r"^(.*_part)([a-z]{2})\.", path))]
    notes = []
    for name in sorted({piece[1] for piece in pieces}):
        last = max(piece[2] for piece in pieces if piece[1] == name)
        here = {piece[2] for piece in pieces if piece[1] == name and _ARCHIVE.search(piece.string)}
        if here and (absent := [letters for letters in series if letters <= last and letters not in here]):
            notes.append(f"The download lacks {len(absent)} of its archives, such as {name}{absent[0]}.")
    return notes
