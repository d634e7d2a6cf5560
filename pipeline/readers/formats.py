"""The file formats that can be read, and how each is recognised. This module imports no decoder."""

import re
import zlib
from typing import NamedTuple

HEAD = 1024
"""How many of a file's first bytes `identify` needs."""

GZIP = b"\x1f\x8b"


class Format(NamedTuple):
    """One file format. Its content decides how a file is read; its ending only says what to list."""

    name: str
    reader: str
    """The module of this package that reads it."""
    signature: bytes
    """The pattern that its files begin with."""
    endings: tuple[str, ...] = ()


DICOM_ENDINGS = (".dcm", ".dicom", ".ima")

FORMATS = (
    Format("dicom", "dicom", rb".{128}DICM", DICOM_ENDINGS),  # First: its preamble may hold a TIFF header.
    Format("png", "png", rb"\x89PNG\r\n\x1a\n", (".png",)),
    Format("jpeg", "jpeg", rb"\xff\xd8\xff", (".jpg", ".jpeg")),
    Format("jpeg2000", "jpeg2000", rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  ", (".jp2", ".j2k")),
    Format("tiff", "tiff", rb"II[*+]\0|MM\0[*+]", (".tif", ".tiff")),
    Format("bmp", "pillow", rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0", (".bmp",)),
    Format("webp", "pillow", rb"RIFF....WEBP", (".webp",)),
    Format("gif", "pillow", rb"GIF8[79]a", (".gif",)),
    Format("nifti", "nifti", rb".{344}n\+1\0|.{4}n\+2\0", (".nii", ".nii.gz")),
    Format("video", "video", rb"RIFF....AVI ", (".avi",)),
    Format("video", "video", rb"\0\0\x01[\xba\xb3]", (".mpeg", ".mpg")),
    Format("video", "video", rb"\x1a\x45\xdf\xa3", (".mkv", ".webm")),
    Format(
        "video",
        "video",
        rb"\0...(ftyp(?!hei[cx]|avif|mif1|M4A )|moov|wide)|....mdat",
        (".mp4", ".m4v", ".mov"),
    ),
    # Last, because DICOM without a preamble shows only in its first element.
    Format("dicom", "dicom", rb"(\x02\0[\0-\x10]\0|\x08\0[\0-\x70]\0|\0\x08\0[\0-\x70])([A-Z]{2}|.\0\0\0)"),
)

_UNREADABLE_ENDINGS = (".wmv",)
"""Listed although no reader takes them, so that a build reports such a file and does not pass over it."""

IMAGE_ENDINGS = (*(ending for kind in FORMATS for ending in kind.endings), *_UNREADABLE_ENDINGS)
"""Endings that promise an image, so that such a file fails in a build if it is none."""

PLAIN_ENDINGS = tuple(
    ending for kind in FORMATS if kind.name in ("png", "jpeg", "bmp") for ending in kind.endings
)
"""Endings of files that hold one picture and no patient id, and so need not be opened to be listed."""


def identify(head: bytes) -> Format | None:
    """Return the format of the file that begins with these bytes. Only NIfTI may be gzipped."""
    if not head.startswith(GZIP):
        return _by_signature(head)
    try:
        inner = _by_signature(zlib.decompressobj(wbits=31).decompress(head[: 64 * HEAD], HEAD))
    except zlib.error:
        return None
    return inner if inner and inner.name == "nifti" else None


def format_name(head: bytes) -> str:
    """Return the name of the format that `identify` finds, or an empty string."""
    found = identify(head)
    return found.name if found else ""


def _by_signature(head: bytes) -> Format | None:
    return next((kind for kind in FORMATS if re.match(kind.signature, head, re.DOTALL)), None)
