"""BIMCV-COVID19+ and BIMCV-COVID19-: 16-bit PNGs with DICOM JSON sidecars, unpacked or in their archives."""

import gzip
import json
import posixpath
import re
import string
import tarfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import TypedDict

from cxrprep.manifests.columns import MEMBER, SIDECAR
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.labels import canonical_view
from cxrprep.pipeline.sources.files import walk
from cxrprep.pipeline.sources.found import Found, Row
from cxrprep.pipeline.sources.listed import only_listed
from cxrprep.pipeline.sources.memo import remembered
from cxrprep.pipeline.sources.options import ScanOptions

NAME = re.compile(
    r"(?:^|/)(?P<id>(?P<patient>sub-S\d+)_ses-E\d+[^/]*?_(?P<modality>[a-z]+))\.(?P<type>png|nii\.gz|nii)$"
)
REST = "<the rest of this damaged archive>"
"""A member that no archive holds. Its row stands for the images that could not be listed, and fails."""

_ARCHIVE = re.compile(r"\.(tar\.gz|tgz|tar)$")
_NO_IMAGES = re.compile(r"_(metadata|derivatives?|head|sessions\w*)\.")
_NEGATIVE = re.compile(r"(covid|bimcv|cov-2).*[_ -]neg|^neg(a|ative)?$|(bimcv|covid-?19)-$", re.IGNORECASE)
_POSITIVE = re.compile(r"(covid|bimcv).*([_ -]pos|\+)|^pos(i|itive)?$|^labels_covid_123", re.IGNORECASE)
_MAX_SIDECAR = 1 << 24


class Listing(TypedDict):
    images: list[str]
    descriptions: dict[str, str]
    """Each sidecar's series description."""
    damage: str


def scan(root: Path, options: ScanOptions) -> Found:
    files = walk(root)
    archives = [p for p in files if _ARCHIVE.search(p) and not _NO_IMAGES.search(posixpath.basename(p))]
    unpacked = [path for path in files if _is_image(path)]
    sidecars = {_sidecar(path) for path in unpacked if path.endswith(".png")}.intersection(files)
    described = remembered(
        "bimcv-sidecars", lambda path: _describe(path.read_bytes()), root, sorted(sidecars), options
    )
    listings = {
        "": Listing(images=unpacked, descriptions={p: d or "" for p, d in described.items()}, damage="")
    }
    for archive, listing in remembered("bimcv-archives", _list, root, archives, options, slow=True).items():
        listings[archive] = listing or Listing(images=[], descriptions={}, damage="it cannot be opened")
    tables = {_sign([posixpath.basename(path)]) for path in files if path.endswith(".tsv")} - {""}

    rows: dict[str, Row] = {}
    bare: set[str] = set()
    left_out, broken = [], []
    notes = _gaps(files)
    for archive, listing in listings.items():
        for name in listing["images"]:
            place = posixpath.join(archive, name.lstrip("/"))
            description = listing["descriptions"].get(_sidecar(name))
            if reason := rejection(
                name, description or "", any_view=options.all_images or bool(options.manifest)
            ):
                left_out.append((place, reason))
                continue
            row = _row(archive, name, _label(root, place, tables))
            if (earlier := rows.get(row["id"])) and earlier["label"] != row["label"]:
                raise InputError(
                    f"{row['id']} is in both the positive and the negative set. Build them apart."
                )
            if earlier and (row["id"] not in bare or description is None):
                left_out.append((place, "a second copy"))
                continue
            rows[row["id"]] = row
            (bare.add if description is None else bare.discard)(row["id"])
        if listing["damage"]:
            broken.append({"path": archive, MEMBER: REST, "label": _label(root, archive, tables)})
            notes.append(f"{archive} is damaged: {listing['damage']}. Download it again.")
    chosen = [rows[name] for name in sorted(rows)]
    found = only_listed(chosen, options.manifest, r"sub-S\d+_ses-") if options.manifest else Found(chosen)
    if lacking := sorted(bare.intersection(row.get("id", "") for row in found.rows)):
        notes.append(
            f"{len(lacking):,} images have no .json sidecar, such as {lacking[0]}. Their polarity is unknown, so "
            "they fail unless the override table says whether to invert them."
        )
    return Found([*found.rows, *broken], left_out + found.left_out, notes, bare)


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


def _sign(names: Iterable[str]) -> str:
    for name in names:
        negative, positive = bool(_NEGATIVE.search(name)), bool(_POSITIVE.search(name))
        if negative != positive:
            return "negative" if negative else "covid19"
    return ""


def _label(root: Path, place: str, tables: set[str]) -> str:
    """The set is named by the nearest folder or archive, else by the label table. Negative is not normal."""
    inside = [name for name in reversed(place.split("/")) if not name.startswith(("sub-", "ses-", "mod-"))]
    label = _sign(inside) or (
        next(iter(tables)) if len(tables) == 1 else _sign([root.name, root.parent.name])
    )
    if not label and len(tables) > 1:
        raise InputError(
            f"{root} has tables of both BIMCV sets, and {place} could be of either. "
            "Keep the sets in folders called covid19_posi and covid19_neg."
        )
    return label or "covid19"


def _describe(sidecar: bytes) -> str:
    try:
        return str(json.loads(sidecar)["0008103E"]["Value"][0])[:200]
    except (ValueError, LookupError, TypeError, RecursionError):
        return ""  # If the sidecar is damaged, the build says so.


def _list(path: Path) -> Listing:
    """Read an archive once, in order and to its end, which is where gzip keeps its checksum."""
    listing = Listing(images=[], descriptions={}, damage="")
    try:
        with tarfile.open(path) as archive:
            for member in filter(tarfile.TarInfo.isfile, archive):
                name = posixpath.normpath(member.name)
                if _is_image(name):
                    listing["images"].append(name)
                elif name.endswith(".json") and (file := archive.extractfile(member)):
                    listing["descriptions"][name] = _describe(file.read(_MAX_SIDECAR))
            # tarfile takes a broken header for the end. The true end is padded with zeros.
            blank = {not block.strip(b"\0") for block in iter(lambda: archive.fileobj.read(1 << 20), b"")}
            if blank != {True}:
                listing["damage"] = "it breaks off before its end"
    except (gzip.BadGzipFile, zlib.error) as error:  # Any name in it may have come out wrong.
        return Listing(images=[], descriptions={}, damage=str(error))
    except (EOFError, tarfile.TarError):
        listing["damage"] = "it is cut short, or is no tar archive"
    return listing


def _gaps(files: list[str]) -> list[str]:
    """Return a note for each set of parts, ``partaa``, ``partab``..., with a gap or a listing too many."""
    series = [first + second for first in string.ascii_lowercase for second in string.ascii_lowercase]
    parts = [match for path in files if (match := re.search(r"^(.*_part)([a-z]{2})\.", path))]
    notes = []
    for name in sorted({part[1] for part in parts}):
        last = max(part[2] for part in parts if part[1] == name)
        here = {part[2] for part in parts if part[1] == name and _ARCHIVE.search(part.string)}
        if here and (absent := [letters for letters in series if letters <= last and letters not in here]):
            notes.append(f"The download lacks {len(absent)} of its parts, such as {name}{absent[0]}.")
    return notes
