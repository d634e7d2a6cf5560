"""What people call each column of a manifest, the most certain name first. Case and punctuation do not count."""

import re
from collections.abc import Callable, Mapping

import pandas as pd

from cxrprep.manifests import columns
from cxrprep.manifests.demographics import canonical_age, canonical_sex
from cxrprep.manifests.labels import canonical_label, canonical_part, canonical_view, normalise_key
from cxrprep.manifests.tables import map_text

_READING = (columns.MEMBER, columns.FRAME, columns.SIDECAR, columns.INVERT, columns.ROTATE, columns.WINDOW)
_OUR_COLUMNS = (*_READING, columns.COLLECTION, columns.TABLE_ID, columns.NAME)
_NAMED_ALIKE = "modality manufacturer site hospital institution centre center licence license severity"
_SPELLINGS = {
    "path": "path file filename image file_path image_path img_path relative_path dicom_path image_file "
    "image_filename image_name image_index img fname paths files filenames images image_id img_id dicom_id",
    "id": "id image_id img_id",
    "label": "label class diagnosis finding category target class_name finding_labels labels dx ground_truth",
    "patient_id": "patient_id subject_id participant_id person_id pat_id pt_id pid patient_number patient_no "
    "patient_nr patient_code mrn medical_record_number patient subject participant case_id case patient_name",
    "view": "view view_position projection",
    "source": "source data_source site hospital institution centre center",
    columns.MASK: "mask mask_path mask_file lung_mask",
    columns.SPLIT: "split subset set partition",
    columns.SEX: "sex gender patient_sex patient_gender",
    columns.AGE: "age patient_age age_years age_in_years age_yrs patient_age_years age_at_study",
    "origin": "origin dataset",
    **{name: name for name in (*_OUR_COLUMNS, *_NAMED_ALIKE.split())},
}

SPELLINGS: Mapping[str, tuple[str, ...]] = {role: tuple(names.split()) for role, names in _SPELLINGS.items()}
"""With `names_a_source`, all that is kept of a user's table unasked: any other column might identify a person."""

READERS = tuple(
    f"{who}{suffix}"
    for who in ("reader", "rad", "radiologist", "annotator", "rater", "labeller", "labeler", "observer")
    for suffix in ("_id", "", "_name")
)
"""The column that says whose opinion a line is. It is never kept."""
FINDING_NAMES = (
    "finding",
    "finding_name",
    "finding_label",
    "pathology",
    "observation",
    "class_name",
    "label",
)
FINDING_VALUES = ("present", "is_present", "presence", "value", "label", "target")
"""In a table with a line for each finding, the column of its name, and that of whether it is present."""

CANONICAL: Mapping[str, Callable[[str], str]] = {
    "label": canonical_label,
    "view": canonical_view,
    "source": str.casefold,
    columns.SPLIT: canonical_part,
    columns.SEX: canonical_sex,
    columns.AGE: canonical_age,
}
"""The columns whose cells have one spelling, each with the function that gives it."""

_PLACE = "source|origin|site|hospital|institution|institute|centre|center|clinic|facility|country|collection"
_ARCHIVE = "dataset|database|repository"
_MACHINE = "scanner|device|station|machine|equipment|detector|manufacturers?|vendor|modality"
_VIEW = "view|viewposition|projection"
_SOURCE_HEADING = re.compile(
    "(data|source|original|study|image|imaging|acquisition|xray|ct|medical|clinical|recruiting|referring)?"
    f"(({_PLACE}|{_ARCHIVE}|{_VIEW})|({_MACHINE})(make|model|type|manufacturer|vendor)?)(name|id|code)?"
)
_FEWEST_IDENTIFIERS = 5
"""Fewer different values than this may be sites, however small the dataset."""


def names_a_source(heading: str) -> bool:
    """Return whether a column's heading names a site, an origin, a view or a scanner.

    Examples
    --------
    >>> [names_a_source(heading) for heading in ("Hospital Name", "ScannerModel", "days_in_hospital")]
    [True, True, False]
    """
    return _SOURCE_HEADING.fullmatch(normalise_key(heading)) is not None


def is_identifier(cells: pd.Series, patients: pd.Series) -> bool:
    """Return whether a column has a value for nearly every one of the ``patients``, and so is no site."""
    known = (cells != "").to_numpy()
    values = cells[known].nunique()
    return values >= _FEWEST_IDENTIFIERS and values > 0.75 * patients[known].nunique()


def with_canonical_demographics(manifest: pd.DataFrame) -> pd.DataFrame:
    """Return the manifest with one spelling of sex and age, if it has them, and the greatest ages pooled."""
    present = [name for name in (columns.SEX, columns.AGE) if name in manifest]
    return manifest.assign(**{name: map_text(manifest[name], CANONICAL[name]) for name in present})
