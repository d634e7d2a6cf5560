"""The manifest's columns. Every cell is text, and an unknown value is the empty string."""

from collections.abc import Iterable

REQUIRED = ("id", "path", "source", "patient_id", "label", "view")
"""``id`` is unique in a dataset. ``path`` is relative to the dataset's root, with forward slashes."""

MEMBER = "member"
"""The image's name inside the tar archive at ``path``."""

FRAME = "frame"
"""The frame of a video or multi-frame file, from 0."""

SIDECAR = "sidecar"
"""A DICOM JSON file that describes the pixels: a path, or for an archive's row a member of the same archive."""

MASK = "mask"
"""The path of an image that is non-zero over the lungs."""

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
"""CheXpert's labels, in its order. A cell is ``1``, ``0``, ``-1`` for uncertain, or empty for not mentioned."""

PSEUDONYM = "anon-"
"""Starts a patient id made by keyed hashing: ``anon-<4 digits that name the key>-<16 digits>``, in hexadecimal."""


def count_patients(sources: Iterable[str], patient_ids: Iterable[str]) -> int:
    """Return the number of known patients. An id means something only within its source."""
    return len({(source, patient) for source, patient in zip(sources, patient_ids, strict=True) if patient})
