"""COVIDx: folders of images, and a text list for each part with lines of ``patient file label [source]``."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from cxrprep.manifests.columns import COLLECTION, SPLIT, TABLE_ID
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.labels import canonical_part
from cxrprep.manifests.tables import read_text
from cxrprep.manifests.wording import counted
from cxrprep.pipeline.readers.formats import IMAGE_ENDINGS
from cxrprep.pipeline.scan.files import walk
from cxrprep.pipeline.scan.options import ScanOptions
from cxrprep.pipeline.scan.release import is_named
from cxrprep.pipeline.scan.result import Row, ScanResult
from cxrprep.pipeline.sources.rsna import MAPPING, nih_patients

_LIST = re.compile(r"(train|val|test)(|_split.*|_covidx.*?)\.txt(?:\.gz)?", re.IGNORECASE)
_LABELS = {
    "normal": "normal",
    "pneumonia": "pneumonia",
    "covid-19": "covid19",
    "positive": "covid19",
    "negative": "negative",  # Normal and pneumonia, mixed.
}
_SOURCE_SPELLINGS = {"rnsa": "rsna", "stonybrook": "sbu"}
_ID_PREFIXES = {"ricord": "MIDRC-RICORD-1C-", "bimcv": "sub-"}
"""What COVIDx cut off the patient ids of the collections that it copies."""
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_HANNOVER = re.compile(r"[0-9a-f]{8}\.jpg")


def scan(root: Path, options: ScanOptions) -> ScanResult:
    """Return the rows of the lists that best fit the files on disk, preferring three classes to two."""
    files = walk(root)
    images = defaultdict(list)
    for path in files:
        if path.lower().endswith(IMAGE_ENDINGS):
            images[_normalise_name(posixpath.basename(path))].append(path)
    releases = {
        name: _rows(lists, images) for name, lists in _releases(root, files, options.manifest).items()
    }
    on_disk = {path for paths in images.values() for path in paths}

    def rank(release: str) -> tuple[bool, bool, float, int]:
        """Prefer lists whose images are mostly here, then those of three classes, then the most complete."""
        rows, _ = releases[release]
        present = sum(row["path"] in on_disk for row in rows)
        fraction = present / max(len(rows), 1)
        return fraction >= 0.5, all(row["label"] != "negative" for row in rows), round(fraction, 1), present

    if not releases or not (score := rank(best := max(releases, key=rank)))[-1]:
        return ScanResult([])
    rows, disputed = releases[best]
    notes = [f"Lists used: {best}." + (" Choose others with --manifest." if len(releases) > 1 else "")]
    if not score[1]:
        notes.append(
            "These lists are two-class: 'negative' mixes normal and pneumonia. For three classes, put the "
            "same version's A lists, such as train_COVIDx9A.txt and test_COVIDx9A.txt, in the root."
        )
    if wrong := sum(row["source"] == "ir" and row["label"] == "negative" for row in rows):
        notes.append(
            f"The lists call {counted(wrong, 'image')} of COVID-19 patients (source ir) negative. They are kept so."
        )
    if mapping := next((path for path in files if "mappings" in path and is_named(path, MAPPING)), None):
        patients = nih_patients(root / mapping)
        for row in rows:
            if row["source"] == "rsna" and (exam := row["patient_id"]) in patients:
                row |= {"patient_id": patients[exam], TABLE_ID: exam}
        notes.append(f"RSNA's exams have their NIH patients, from {mapping}.")
    left_out = [(path, "listed twice with different labels") for path in disputed]
    left_out += [
        (path, "in no list") for path in sorted(on_disk.difference(disputed, (r["path"] for r in rows)))
    ]
    return ScanResult(rows, left_out, notes)


def read_list(path: Path) -> Iterator[Row]:
    """Yield a list's lines. The label is the last word that is one, since a patient's id may hold a space."""
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not (words := line.split()):
            continue
        at = next((i for i in range(len(words) - 1, 1, -1) if words[i].lower() in _LABELS), None)
        if at is None:
            raise InputError(
                f"{path}, line {number}: expected 'patient file label [source]' with one of the labels "
                f"{', '.join(_LABELS)}, but found {line.strip()[:200]!r}."
            )
        patient, file, stated = " ".join(words[: at - 1]), words[at - 1], " ".join(words[at + 1 :]).lower()
        source = _SOURCE_SPELLINGS.get(stated, stated) or ("rsna" if _UUID.fullmatch(patient) else "covidx")
        if source == "cohen" and _HANNOVER.fullmatch(file):
            source = "ir"
        prefix = _ID_PREFIXES.get(source, "")
        yield {
            "id": file,
            "source": source,
            "patient_id": prefix + patient.removeprefix(prefix),
            "label": _LABELS[words[at].lower()],
            COLLECTION: "covidx",
        }


def _normalise_name(name: str) -> str:
    """``COVID(1).png`` is ``COVID-1.png`` in some downloads."""
    return re.sub(r" ?\((\d+)\)", r"-\1", name.lower()) if "(" in name else name.lower()


def _releases(root: Path, files: list[str], given: Path | None) -> dict[str, list[Path]]:
    """Return each release's lists by their names. One list that is given brings those of its other parts."""
    if given is None:
        paths = [root / path for path in files if _LIST.fullmatch(posixpath.basename(path))]
    elif given.is_dir():
        paths = sorted(given.iterdir())
    elif given.exists() and (match := _LIST.fullmatch(given.name)):
        beside = sorted(given.parent.iterdir())
        paths = [p for p in beside if (other := _LIST.fullmatch(p.name)) and other[2] == match[2]]
    else:
        return {given.name: [given]}
    groups = defaultdict(list)
    for path in paths:
        if match := _LIST.fullmatch(path.name):
            groups[path.parent, match[2].lower()].append(path)
    return {", ".join(path.name for path in lists): lists for lists in groups.values()}


def _rows(lists: list[Path], images: dict[str, list[str]]) -> tuple[list[Row], list[str]]:
    """Return one release's rows, and apart from them the paths that it gives two labels."""
    rows: dict[str, Row] = {}
    disputed = set()
    for path in sorted(lists, key=lambda path: not path.name.lower().startswith("train")):
        folder = match[1].lower() if (match := _LIST.fullmatch(path.name)) else ""
        part = canonical_part(folder)
        for row in read_list(path):
            # Releases moved images between the folders, so the list's own folder is only preferred.
            file = row["id"]
            place = min(
                images.get(_normalise_name(file)) or [posixpath.join(folder, file)],
                key=lambda p: (not p.endswith(f"/{file}"), f"/{folder}/" not in f"/{p}", p.count("/")),
            )
            if rows.setdefault(file, row | {"path": place, SPLIT: part})["label"] != row["label"]:
                disputed.add(file)
    paths = [rows.pop(file)["path"] for file in sorted(disputed)]
    return list(rows.values()), paths
