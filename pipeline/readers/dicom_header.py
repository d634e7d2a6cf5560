"""A DICOM file's header, and where its pixels begin. The pixels themselves are neither read nor copied."""

import io
import os
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import BinaryIO

from pydicom import Dataset, uid
from pydicom.dataelem import RawDataElement
from pydicom.filereader import read_dataset
from pydicom.multival import MultiValue
from pydicom.sequence import Sequence
from pydicom.tag import Tag

from cxrprep.pipeline.readers.damage import cut_short, decoding
from cxrprep.pipeline.readers.formats import HEAD, format_name

FLOAT_PIXELS, DOUBLE_PIXELS, PIXELS = 0x7FE00008, 0x7FE00009, 0x7FE00010
UNDEFINED_LENGTH = 0xFFFFFFFF
_DEFLATED_HEADER = 1 << 24
"""How much of a deflated file is unpacked to find its header."""


@dataclass(frozen=True)
class ParsedHeader:
    """A header. Offsets count from the start of the file or, if it is deflated, of the unpacked dataset."""

    header: Dataset
    syntax: uid.UID
    byte_order: str
    dataset_start: int
    pixel_tag: int
    """The element that holds the pixels; 0 if there is none."""
    pixel_start: int
    pixel_length: int
    pixel_vr: str | None


def parse(file: BinaryIO, last_tag: int = 0xFFFFFFFF) -> ParsedHeader:
    """Read up to the pixels or ``last_tag``, with or without a preamble and file meta information."""
    file.seek(132 if file.read(132)[128:] == b"DICM" else 0)
    meta = read_dataset(file, False, True, stop_when=lambda tag, vr, length: tag >> 16 != 2)
    syntax = uid.UID(meta.get("TransferSyntaxUID") or "")
    dataset_start = file.tell()
    if syntax == uid.DeflatedExplicitVRLittleEndian:
        file = io.BytesIO(inflate(file.read(_DEFLATED_HEADER), _DEFLATED_HEADER))

    # The first element shows the encoding, which a file may leave unsaid or state wrongly.
    first = file.read(6)
    file.seek(-len(first), os.SEEK_CUR)
    implicit = not (first[4:].isalpha() and first[4:].isupper())
    little = syntax != uid.ExplicitVRBigEndian if syntax else first[:2] != b"\0\x08"
    pixels: tuple[int, int, int, str | None] = (0, 0, 0, None)

    def stop(tag: int, vr: str | None, length: int) -> bool:
        nonlocal pixels
        number = int(tag)  # A pydicom tag compares slowly.
        if number in (PIXELS, FLOAT_PIXELS, DOUBLE_PIXELS):
            pixels = number, file.tell(), length, vr
            return True
        return number > last_tag

    header = read_dataset(file, implicit, little, stop_when=stop)
    return ParsedHeader(header, syntax, "<" if little else ">", dataset_start, *pixels)


def inflate(deflated: bytes, size: int) -> bytes:
    """Return at most ``size`` bytes of a deflated dataset."""
    return zlib.decompressobj(-zlib.MAX_WBITS).decompress(deflated, size)


def read_header(path: str | os.PathLike[str], keywords: Iterable[str]) -> dict[str, str] | None:
    """Return these attributes as text, or None if the file is not DICOM. It is read only as far as needed.

    Every keyword is in the result, with an empty string if the attribute is absent or empty. Several values
    are joined by backslashes, and a sequence gives its number of items. Raises `UnreadableImageError` if the
    header is damaged.
    """
    tags = {keyword: Tag(keyword) for keyword in keywords}
    with open(path, "rb") as file:
        if format_name(file.read(HEAD)) != "dicom":
            return None
        file.seek(0)
        with decoding("dicom"):
            parsed = parse(file, int(max(tags.values(), default=0)))
            header = parsed.header
            if any(_is_cut_short(header.get_item(tag)) for tag in tags.values()):
                raise cut_short("its header")
            found = {key: _as_text(header[tag].value) if tag in header else "" for key, tag in tags.items()}
    if "TransferSyntaxUID" in found:
        found["TransferSyntaxUID"] = str(parsed.syntax)
    return found


def _is_cut_short(element: object) -> bool:
    if not isinstance(element, RawDataElement):
        return False
    return len(element.value or b"") < element.length < UNDEFINED_LENGTH


def _as_text(value: object) -> str:
    if isinstance(value, Sequence):
        return str(len(value) or "")
    if isinstance(value, MultiValue | list):
        return "\\".join(map(_as_text, value))
    return "" if value is None else str(value).strip()
