"""All that a user's table, paths and DICOM headers say about whose each image is.

`cxrprep.manifests.patients` later joins images on this evidence. What a header says leaves this module as
pseudonyms only.
"""

import contextlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from cxrprep.manifests.checks import text_column
from cxrprep.manifests.columns import (
    GIVEN_IDS,
    HEADER_ID,
    IGNORED_ID,
    NAME,
    PLACEHOLDER,
    SHARED,
    STUDY,
    TABLE_ID,
)
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.ids import is_placeholder, normalise_id
from cxrprep.manifests.labels import normalise_key
from cxrprep.manifests.patients import has_patient_id, missing_id_notes, real_ids
from cxrprep.manifests.pseudonyms import PSEUDONYM, existing_key, given_id_pseudonyms, pseudonyms, secret_key
from cxrprep.manifests.tables import map_text
from cxrprep.manifests.wording import counted
from cxrprep.pipeline.scan.options import ScanOptions

HEADER_KEYWORDS = {HEADER_ID: "PatientID", NAME: "PatientName", STUDY: "StudyInstanceUID"}

_NEEDS_KEY = "needs key"
_FEWEST_SHARING = 3
"""A header value that two given ids share may be one person's, however small the dataset."""
_BLANKED = re.compile(r"[\W_0]*|NA|X", re.IGNORECASE)
"""What anonymisers write in a header, and a table could mean as an id: there, 0 is the first patient."""
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d\d")
_FULL_NAME = re.compile(r"^\D*[^\W\d_]\.?[\s,^]+[^\W\d_]\D*$|[A-Z][a-z]+[\s,^]+[A-Z][a-z]+")
_ANY_NAME = re.compile(rf"{_FULL_NAME.pattern}|^\D*[^\W\d_]{{3}}\D*$")
_HEADING_OF_IDS = re.compile(r"id$|^id|mrn|number|no$|nr$|code")


def header_key(options: ScanOptions) -> bytes | None:
    """Return the key for `header_evidence`; None where headers are not used, or no key can be kept."""
    with contextlib.suppress(
        InputError
    ):  # `add_patients` raises it, once a header turns out to need the key.
        return None if options.given_ids_only else secret_key()
    return None


def header_evidence(key: bytes | None, header: Mapping[str, str]) -> dict[str, str]:
    """Return the pseudonyms of a DICOM header's patient id, name and study, by manifest column."""
    stated = {column: header.get(keyword, "").strip() for column, keyword in HEADER_KEYWORDS.items()}
    real = {
        column: text
        for column, text in stated.items()
        if not (is_placeholder(text) or _BLANKED.fullmatch(text))
    }
    if key is None:
        return {_NEEDS_KEY: "1"} if real else {}
    evidence = dict(zip(real, pseudonyms(key, list(real.values())), strict=True))
    if HEADER_ID not in real and (stated[HEADER_ID] or (stated[NAME] and NAME not in real)):
        evidence[IGNORED_ID] = PLACEHOLDER
    return evidence


def table_evidence(cells: pd.Series, heading: str, table: Path) -> dict[str, pd.Series]:
    """Return the manifest's columns for a table's column of patients, in which each name becomes a pseudonym.

    Every cell is judged by itself, so an id is stored the same way whatever else the column holds.
    """
    distinct = [cell for cell in cells.unique().tolist() if cell]
    if rounded := next(filter(_ROUNDED.fullmatch, distinct), None):
        raise InputError(
            f"{table}, line {cells.index[cells == rounded][0]}: a spreadsheet has rounded the patient id to "
            f"{rounded}. Export the table again with that column formatted as text."
        )
    heading = normalise_key(heading).replace("filename", "")
    looks_like_name = (_FULL_NAME if _HEADING_OF_IDS.search(heading) else _ANY_NAME).search
    people = [
        cell
        for cell in distinct
        if ("name" in heading or looks_like_name(cell))
        and not (is_placeholder(cell) or PSEUDONYM.fullmatch(cell))
    ]
    if not people:
        return {"patient_id": cells}
    names = cells.map(dict(zip(people, pseudonyms(secret_key(), people), strict=True))).fillna("").astype(str)
    return {"patient_id": _first_known(names, cells), NAME: names}


def add_patients(
    rows: pd.DataFrame, headers: Mapping[str, Mapping[str, str]], options: ScanOptions
) -> tuple[pd.DataFrame, list[str]]:
    """Return the rows with every column of evidence, given each path's `header_evidence`, and notes on it.

    ``patient_id`` is the first that is known of the pattern's id, the table's, the header's and the name.
    """
    given = text_column(rows, "patient_id")
    if options.patient_pattern:
        found = pd.Series(_by_pattern(rows["path"].tolist(), options.patient_pattern), rows.index, dtype=str)
        rows, given = rows.assign(**{TABLE_ID: given.mask(given == found, "")}), found
    rows = rows.assign(patient_id=given)
    if not options.given_ids_only and any(headers.values()):
        stated = pd.DataFrame(
            [headers.get(path, {}) for path in rows["path"].tolist()], rows.index, dtype=str
        )
        if _NEEDS_KEY in stated:
            secret_key()  # Raises the reason why no key can be kept.
        rows = _with_headers(rows, stated)
    notes = missing_id_notes(rows)
    if not has_patient_id(rows).all():
        notes.append("Give patient ids with --patient-column or --patient-pattern.")
    return rows, notes


def pseudonyms_of_given_ids(columns: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """Return the columns by which a manifest's given ids meet other datasets' header ids without the key.

    There are none if the user has no key yet.
    """
    key = existing_key()
    made = {
        hashed: given_id_pseudonyms(key, list(columns[plain]))
        for plain, hashed in GIVEN_IDS.items()
        if key and plain in columns
    }
    return {name: cells for name, cells in made.items() if any(cells)}


def _with_headers(rows: pd.DataFrame, stated: pd.DataFrame) -> pd.DataFrame:
    given, table_name = real_ids(rows["patient_id"]), text_column(rows, NAME)
    header_id, name, study = (text_column(stated, column) for column in HEADER_KEYWORDS)
    ignored = text_column(stated, IGNORED_ID)
    shared_id = _shared_by_most(header_id, given)
    header_id = header_id.mask(shared_id, "")
    ids = _first_known(given, header_id)
    shared_name, shared_study = _shared_by_most(name, ids), _shared_by_most(study, ids)
    name = _first_known(table_name, name.mask(shared_name, ""))
    return rows.assign(
        **{
            "patient_id": _first_known(_first_known(ids, name), rows["patient_id"]),
            HEADER_ID: header_id.mask(header_id == ids, ""),
            NAME: name,
            STUDY: study.mask(shared_study, ""),
            IGNORED_ID: ignored.mask(shared_id | shared_study | (shared_name & (ids == "")), SHARED),
        }
    )


def _first_known(preferred: pd.Series, other: pd.Series) -> pd.Series:
    return preferred.mask(preferred == "", other)


def _shared_by_most(values: pd.Series, ids: pd.Series) -> pd.Series:
    """Return where a header value is one that most of the dataset's patient ids have, and so is nobody's."""
    pairs = pd.DataFrame({"value": values, "id": map_text(ids, normalise_id)})[ids != ""].drop_duplicates()
    sharing = pairs["value"].value_counts()
    most = sharing[(sharing > pairs["id"].nunique() / 2) & (sharing >= _FEWEST_SHARING)]
    return values.isin(most.index) & (values != "")


def _by_pattern(paths: list[str], pattern: str) -> list[str]:
    try:
        search = re.compile(pattern).search
    except re.error as error:
        raise InputError(f"--patient-pattern {pattern!r} is not a regular expression: {error}.") from error
    ids = [(match[1] if match.re.groups else match[0]) if (match := search(path)) else "" for path in paths]
    if missed := [path for path, patient in zip(paths, ids, strict=True) if not patient]:
        raise InputError(
            f"--patient-pattern {pattern} finds no patient in {len(missed):,} of {counted(len(paths), 'path')}, "
            f"such as {missed[0]}. It is searched for in the whole path, and its first group is the id."
        )
    return ids
