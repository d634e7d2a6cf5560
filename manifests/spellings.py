"""What people call each column of a manifest, the most certain name first. Case and punctuation do not count."""

from collections.abc import Mapping

from cxrprep.manifests.columns import (
    COLLECTION,
    FINDINGS,
    FRAME,
    INVERT,
    MASK,
    MEMBER,
    ROTATE,
    SIDECAR,
    SPLIT,
    WINDOW,
)


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


SPELLINGS: Mapping[str, tuple[str, ...]] = {
    "path": _words(
        "path file filename image file_path image_path img_path relative_path dicom_path image_file image_filename "
        "image_name image_index img fname paths files filenames images image_id img_id dicom_id"
    ),
    "id": _words("id image_id img_id"),
    "label": _words(
        "label class diagnosis finding category target class_name finding_labels labels dx ground_truth"
    ),
    "patient_id": _words(
        "patient_id subject_id participant_id person_id pat_id pt_id pid patient_number patient_no patient_nr "
        "patient_code mrn medical_record_number patient subject participant case_id case patient_name"
    ),
    "view": _words("view view_position projection"),
    "source": _words("source data_source site hospital institution centre center"),
    MASK: _words("mask mask_path mask_file lung_mask"),
    SPLIT: _words("split subset set partition"),
    "sex": _words("sex gender patient_sex patient_gender"),
    "age": _words("age patient_age"),
    **{
        name: (name,)
        for name in (MEMBER, FRAME, SIDECAR, INVERT, ROTATE, WINDOW, COLLECTION, *FINDINGS)
        + _words("modality manufacturer origin licence license severity")
    },
}
"""Also all that is kept of a user's table unasked, since any other column might identify a person."""
