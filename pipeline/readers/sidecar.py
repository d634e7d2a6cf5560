"""DICOM JSON (PS3.18 F.2) beside a picture that holds stored values, as in BIMCV."""

import base64
import dataclasses
import json
import re
from typing import Any

import numpy as np

from cxrprep.manifests.errors import UnreadableImageError
from cxrprep.pipeline.readers.greyscale import Greyscale, describe, numbers, text
from cxrprep.pipeline.readers.stored import Stored

_KEYWORDS = {
    "00080008": "ImageType",
    "00080060": "Modality",
    "00280004": "PhotometricInterpretation",
    "00280101": "BitsStored",
    "00280103": "PixelRepresentation",
    "00280120": "PixelPaddingValue",
    "00280121": "PixelPaddingRangeLimit",
    "00281050": "WindowCenter",
    "00281051": "WindowWidth",
    "00281052": "RescaleIntercept",
    "00281053": "RescaleSlope",
    "00281056": "VOILUTFunction",
    "00283000": "ModalityLUTSequence",
    "00283002": "LUTDescriptor",
    "00283006": "LUTData",
    "00283010": "VOILUTSequence",
    "20500020": "PresentationLUTShape",
}


def looks_like_sidecar(data: bytes) -> bool:
    """Tell DICOM JSON, even if it is damaged, from other JSON."""
    return re.search(rb'"[0-9A-Fa-f]{8}"\s*:\s*\{', data) is not None


def apply_sidecar(stored: Stored, sidecar: bytes) -> Stored:
    """Return the frame with the sidecar's transforms. Without a known polarity it could be a negative."""
    try:
        parsed = json.loads(sidecar)
        header = _header(parsed[0] if isinstance(parsed, list) else parsed)
        greyscale = describe(header)
    except UnreadableImageError:
        raise
    except (ValueError, TypeError, AttributeError, LookupError, OverflowError, RecursionError):
        raise UnreadableImageError(
            "its sidecar is not valid DICOM JSON, so its polarity is unknown"
        ) from None
    photometric = text(header, "PhotometricInterpretation")
    if not (photometric or text(header, "PresentationLUTShape")):
        raise UnreadableImageError(
            "its sidecar has no Photometric Interpretation (00280004), so its polarity is unknown"
        )
    if photometric and not photometric.startswith("MONOCHROME"):
        return stored
    pixels, slope = stored.pixels, stored.greyscale.slope
    if stored.greyscale.white == 255:
        if max(numbers(header, "BitsStored"), default=0) > 8:
            greyscale = Greyscale(inverted=greyscale.inverted, flags=("sidecar describes deeper pixels",))
        if pixels.dtype != np.uint8:  # Grey that was saved as colour.
            pixels = np.rint(pixels * np.float32(slope)).astype(np.uint8)
    elif numbers(header, "PixelRepresentation") == [1] and pixels.dtype == np.uint16:
        pixels = pixels.view(np.int16)
    return dataclasses.replace(stored, pixels=pixels, greyscale=greyscale)


def _header(elements: dict[str, Any]) -> dict[str, Any]:
    header: dict[str, Any] = {}
    for tag, keyword in _KEYWORDS.items():
        element = elements.get(tag) or {}
        if binary := element.get("InlineBinary"):
            header[keyword] = base64.b64decode(binary if isinstance(binary, str) else binary[0])
        elif keyword.endswith("Sequence"):
            header[keyword] = [_header(item or {}) for item in element.get("Value") or ()]
        else:
            header[keyword] = element.get("Value")
    return header
