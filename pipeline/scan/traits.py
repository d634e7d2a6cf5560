"""The sex, age, view and manufacturer that a DICOM header gives. No date leaves this module."""

from collections.abc import Mapping

from cxrprep.manifests.columns import AGE, MANUFACTURER, SEX
from cxrprep.manifests.demographics import age_on, canonical_age, canonical_sex
from cxrprep.manifests.labels import canonical_view

TRAIT_KEYWORDS = ("PatientSex", "PatientAge", "PatientBirthDate", "StudyDate", "ViewPosition", "Manufacturer")

_BLANKED_AGE = "000Y"
"""What anonymisers write. A baby's age is given in days, weeks or months."""


def header_traits(header: Mapping[str, str]) -> dict[str, str]:
    """Return what a header's `TRAIT_KEYWORDS` say, by manifest column. What is unknown is left out."""
    stated = "" if header["PatientAge"] == _BLANKED_AGE else canonical_age(header["PatientAge"])
    sex, view = canonical_sex(header["PatientSex"]), canonical_view(header["ViewPosition"])
    traits = {
        SEX: sex if sex in ("female", "male", "other") else "",
        AGE: stated or age_on(header["StudyDate"], header["PatientBirthDate"]),
        "view": view if view in ("ap", "pa", "lateral") else "",
        MANUFACTURER: " ".join(header["Manufacturer"].split()),
    }
    return {column: value for column, value in traits.items() if value}
