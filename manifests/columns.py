"""The manifest's columns. Every cell is text, and an unknown value is the empty string."""

REQUIRED = ("id", "path", "source", "patient_id", "label", "view")
"""``id`` is unique in a dataset. ``path`` is relative to the dataset's root, with forward slashes."""

MEMBER = "member"
"""The image's name inside the tar archive at ``path``."""

FRAME = "frame"
"""The frame of a video or multi-frame file, from 0."""

SIDECAR = "sidecar"
"""A DICOM JSON file that describes the pixels: a path, or for an archive's row a member of the same archive."""

MASK = "mask"
"""The path of an image that is non-zero over the lungs, or those of each lung's, joined by `MASK_SEPARATOR`."""
MASK_SEPARATOR = " | "

INVERT = "invert"
"""``1`` to invert the image after the greyscale pipeline."""

ROTATE = "rotate"
"""``90``, ``180`` or ``270`` degrees clockwise."""

WINDOW = "window"
"""``centre/width``, in place of the file's own window."""

DATASET = "dataset"
"""Added on reading a pool or a cohort: the dataset that each row came from."""

COLLECTION = "collection"
"""The compilation that an image was taken from, such as ``covidx``, where ``source`` is its first home."""

SPLIT = "split"
"""``train``, ``validation`` or ``test``, where the data comes with a split of its own."""

SEX = "sex"
"""``female``, ``male`` or ``other``, or a table's own code."""

AGE = "age"
"""In completed years, with ``90+`` for all over 89; or a table's own band, such as ``40-49``."""

MANUFACTURER = "manufacturer"
"""Of the scanner."""

FINDINGS = (
    "no_finding",
    "enlarged_cardiomediastinum",
    "cardiomegaly",
    "lung_opacity",
    "lung_lesion",
    "edema",
    "consolidation",
    "pneumonia",
    "atelectasis",
    "pneumothorax",
    "pleural_effusion",
    "pleural_other",
    "fracture",
    "support_devices",
)
"""CheXpert's findings, in its order. `vocabulary` has all that sources share, and `findings` reads their columns."""

OWN_FINDING = "finding:"
"""Begins the column of a finding that is not in the vocabulary."""

UNNAMED_SOURCES = ("", "folder", "table")
"""Values of ``source`` that say how the user's files were listed, not where they came from."""

DRAWN_FROM = {"rsna": "nih"}
"""Sources whose patients are another source's, under the same ids."""

TABLE_ID = "table_patient_id"
"""The table's patient id, where ``patient_id`` is the one that a pattern found in the path; or RSNA's exam."""

HEADER_ID = "header_id_pseudonym"
"""Of the DICOM header's patient id, where ``patient_id`` is another."""

NAME = "name_pseudonym"
"""Of the patient's name. It is also the ``patient_id`` of an image that has no other."""

STUDY = "study_pseudonym"
"""Of the DICOM study."""

GIVEN_IDS = {"patient_id": "patient_id_pseudonym", TABLE_ID: "table_patient_id_pseudonym"}
"""The columns of ids that are stored as given, each with the column of the pseudonyms that a build adds."""

IGNORED_ID = "ignored_id"
"""Why a header's value that should have named the patient was not used: `PLACEHOLDER` or `SHARED`."""

PLACEHOLDER, SHARED = "placeholder", "shared"
