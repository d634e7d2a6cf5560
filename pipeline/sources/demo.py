"""The ``demo`` source: synthetic chests of three classes, written as DICOM and PNG files of several kinds."""

import io
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydicom import uid

from cxrprep.cache import ownership
from cxrprep.cache.files import atomic_write
from cxrprep.cache.outputs import DEMO
from cxrprep.manifests.errors import InputError
from cxrprep.pipeline.phantoms import LABELS, phantom
from cxrprep.pipeline.readers.dicom_writer import dicom_bytes
from cxrprep.pipeline.scan.options import ScanOptions
from cxrprep.pipeline.scan.result import ScanResult

PATIENTS, IMAGES_EACH = 60, 3
NOTICE = "SYNTHETIC.txt"
"""Tells whoever opens the folder what its images are."""

Plane = NDArray[np.float32]


def _levels(image: Plane, bits: int) -> NDArray[np.uint16]:
    return np.rint(image * (2**bits - 1)).astype(np.uint16)


def _png(pixels: NDArray[np.integer]) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", compress_level=1)
    return file.getvalue()


def _dx(image: Plane, **tags: Any) -> bytes:
    return dicom_bytes(_levels(image, 12), BitsStored=12, WindowCenter=2048, WindowWidth=4096, **tags)


def _negative_cr(image: Plane, **tags: Any) -> bytes:
    return _dx(
        1 - image,
        Modality="CR",
        SOPClassUID=uid.ComputedRadiographyImageStorage,
        PhotometricInterpretation="MONOCHROME1",
        TransferSyntaxUID=uid.ImplicitVRLittleEndian,
        **tags,
    )


def _signed_dx(image: Plane, **tags: Any) -> bytes:
    pixels = _levels(image, 14).astype(np.int16) - 8192
    return dicom_bytes(pixels, BitsStored=14, WindowCenter=0, WindowWidth=16384, **tags)


_KINDS: Sequence[tuple[str, Callable[..., bytes]]] = (
    ("dcm", _dx),
    ("dcm", _negative_cr),
    ("png", lambda image, **_: _png(_levels(image, 8).astype(np.uint8))),
    ("dcm", _signed_dx),
    ("png", lambda image, **_: _png(_levels(image, 12))),
)
"""Every class has each kind of file equally often, so the kind gives nothing away."""


def scan(root: Path, options: ScanOptions) -> ScanResult:
    """Write whichever phantoms the root lacks, and list them all.

    Each file depends on its number alone and appears in one step, so jobs may start together or be killed.
    """
    _claim(root)
    rows = []
    for number in range(PATIENTS * IMAGES_EACH):
        patient, visit = divmod(number, IMAGES_EACH)
        label, patient_id = LABELS[patient % len(LABELS)], f"phantom{patient:02}"
        extension, encode = _KINDS[(patient // len(LABELS) + visit) % len(_KINDS)]
        name = f"{patient_id}-{visit + 1}"
        path = f"{label}/{name}.{extension}"
        rows.append({"id": name, "path": path, "patient_id": patient_id, "label": label, "view": "pa"})
        if not os.path.lexists(root / path):
            rng = np.random.default_rng([patient, visit, 1])
            height, width = rng.integers(208, 257, size=2).tolist()
            image = phantom(rng, label, (height, width), patient=patient)
            tags = {"PatientID": patient_id, "ViewPosition": "PA", "BodyPartExamined": "CHEST"}
            with atomic_write(root / path) as partial:
                partial.write_bytes(encode(image, ImageComments="Synthetic phantom", **tags))
    return ScanResult(
        rows, notes=["The demo's images are synthetic: a score on them says nothing about real ones."]
    )


def _claim(root: Path) -> None:
    """Mark the root as the demo's, unless it holds anything else."""
    try:
        ownership.claim(root, DEMO)
    except InputError as error:
        raise InputError(f"{error} To read your own images, give --source folder.") from error
    if (root / NOTICE).exists():
        return
    with atomic_write(root / NOTICE) as partial:
        partial.write_text(
            "Synthetic chest phantoms, made by cxrprep's demo source. They show no real person.\n"
        )
