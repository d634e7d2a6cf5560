"""DICOM JSON (PS3.18 F.2) beside a picture that holds stored values, as in BIMCV."""

import base64
import contextlib
import dataclasses
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from pydicom.datadict import tag_for_keyword

from cxrprep.manifests.errors import UnreadableImageError
from cxrprep.pipeline.readers.damage import check_size
from cxrprep.pipeline.readers.greyscale import Greyscale, Header, numbers, read_greyscale, text
from cxrprep.pipeline.readers.presentation import presentation_flags
from cxrprep.pipeline.readers.raw_frame import RawFrame
from cxrprep.pipeline.readers.shutters import Shutter, read_shutter
from cxrprep.pipeline.resize import resize

_PHOTOMETRIC = "00280004"


class _JsonHeader:
    """A DICOM JSON dataset as a `Header`.

    `pydicom.Dataset.from_json` converts every element, and so fails on faults in ones that are never read.
    """

    def __init__(self, elements: dict[str, Any]) -> None:
        self._elements = {tag.upper(): element for tag, element in elements.items()}

    def get(self, keyword: str | int) -> Any:
        """Return an attribute's values, its bytes or its items; None if it is absent."""
        tag = keyword if isinstance(keyword, int) else tag_for_keyword(keyword)
        element = self._elements.get(f"{tag:08X}") or {}
        if binary := element.get("InlineBinary"):
            return base64.b64decode(binary if isinstance(binary, str) else binary[0])
        if str(keyword).endswith("Sequence"):
            return [_JsonHeader(item or {}) for item in element.get("Value") or ()]
        return element.get("Value")


def looks_like_sidecar(data: bytes) -> bool:
    """Tell DICOM JSON from other JSON. In a file that is cut short, the elements before the cut decide."""
    objects: list[dict[str, Any]] = []
    with contextlib.suppress(ValueError, RecursionError):
        json.loads(data.decode("utf-8-sig", "replace"), object_hook=objects.append)
    return any("vr" in found or _PHOTOMETRIC in found for found in objects)


def read_sidecar(data: bytes, keywords: Sequence[str]) -> dict[str, str]:
    """Return these attributes as text. All are empty if the sidecar is damaged, which a build then reports."""
    try:
        header = _parse(data)
        return {keyword: str((header.get(keyword) or [""])[0] or "").strip() for keyword in keywords}
    except (ValueError, TypeError, AttributeError, LookupError, RecursionError):
        return dict.fromkeys(keywords, "")


def _parse(sidecar: bytes) -> _JsonHeader:
    parsed = json.loads(sidecar)
    return _JsonHeader(parsed[0] if isinstance(parsed, list) else parsed)


def apply_sidecar(raw: RawFrame, sidecar: bytes) -> RawFrame:
    """Return the frame with the sidecar's transforms. Without a known polarity it could be a negative."""
    try:
        header = _parse(sidecar)
        greyscale = read_greyscale(header)
        shutter, flags = _shutter(header, *raw.pixels.shape)
        flags += presentation_flags(header)
    except UnreadableImageError:
        raise
    except (ValueError, TypeError, AttributeError, LookupError, OverflowError, RecursionError):
        raise UnreadableImageError(
            "its sidecar is not valid DICOM JSON, so its polarity is unknown"
        ) from None
    photometric = text(header, "PhotometricInterpretation")
    if not (photometric or text(header, "PresentationLUTShape")):
        raise UnreadableImageError(
            f"its sidecar has no Photometric Interpretation ({_PHOTOMETRIC}), so its polarity is unknown"
        )
    raw = dataclasses.replace(raw, shutter=shutter, flags=tuple(flags))
    if photometric and not photometric.startswith("MONOCHROME"):
        return raw
    pixels, slope = raw.pixels, raw.greyscale.slope
    if raw.greyscale.white == 255:
        if max(numbers(header, "BitsStored"), default=0) > 8:
            greyscale = Greyscale(inverted=greyscale.inverted, flags=("sidecar describes deeper pixels",))
        if pixels.dtype != np.uint8:  # Grey that was saved as colour.
            pixels = np.rint(pixels * np.float32(slope)).astype(np.uint8)
    elif numbers(header, "PixelRepresentation") == [1] and pixels.dtype == np.uint16:
        pixels = pixels.view(np.int16)
    return dataclasses.replace(raw, pixels=pixels, greyscale=greyscale)


def _shutter(header: Header, rows: int, cols: int) -> tuple[Shutter | None, list[str]]:
    """Return the shutter at the picture's size. Its coordinates are those of the DICOM image, before any resizing."""
    if not text(header, "ShutterShape"):
        return None, []
    size = [side for side in numbers(header, "Rows") + numbers(header, "Columns") if side >= 1]
    height, width = map(int, size) if len(size) == 2 else (rows, cols)
    if (height - width) * (rows - cols) < 0:  # It was turned, and nothing says which way.
        return None, ["unusable shutter"]
    check_size(height, width)
    shutter, flags = read_shutter(header, (height, width))
    if shutter and (height, width) != (rows, cols):
        shutter = shutter._replace(covered=resize(shutter.covered.astype(np.float32), (rows, cols)) > 0)
    return shutter, flags
