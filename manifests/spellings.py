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

_NAMED_ALIKE = "modality manufacturer origin site hospital institution centre center licence license severity"
_SPELLINGS = {
    "path": "path file filename image file_path image_path img_path relative_path dicom_path image_file "
    "image_filename image_name image_index img fname paths files filenames images image_id img_id dicom_id",
    "id": "id image_id img_id",
    "label": "label class diagnosis finding category target class_name finding_labels labels dx ground_truth",
    "patient_id": "patient_id subject_id participant_id person_id pat_id pt_id pid patient_number patient_no "
    "patient_nr patient_code mrn medical_record_number patient subject participant case_id case patient_name",
    "view": "view view_position projection",
    "source": "source data_source site hospital institution centre center",
    MASK: "mask mask_path mask_file lung_mask",
    SPLIT: "split subset set partition",
    "sex": "sex gender patient_sex patient_gender",
    "age": "age patient_age",
    **{name: name for name in (MEMBER, FRAME, SIDECAR, INVERT, ROTATE, WINDOW, COLLECTION, *FINDINGS)},
    **{name: name for name in _NAMED_ALIKE.split()},
}

SPELLINGS: Mapping[str, tuple[str, ...]] = {role: tuple(names.split()) for role, names in _SPELLINGS.items()}
"""Also all that is kept of a user's table unasked, since any other column might identify a person."""
