"""JPEG in all its processes, as a file or as a DICOM frame: 8-bit, 12-bit, lossless and JPEG-LS."""

import io
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import JpegImagePlugin

from cxrprep.pipeline.readers.options import Reading
from cxrprep.pipeline.readers.pillow import orientation
from cxrprep.pipeline.readers.stored import Stored, check_frame, check_size, cut_short, plain

_LOSSLESS, _JPEG_LS, _START_OF_SCAN = 0xC3, 0xF7, 0xDA
_FRAME_MARKERS = {*range(0xC0, 0xD0), _JPEG_LS} - {0xC4, 0xC8, 0xCC}
_END = b"\xff\xd9"


class Decoded(NamedTuple):
    """A compressed frame's samples, as (rows, cols) or (rows, cols, channels)."""

    pixels: NDArray[Any]
    decoder: str
    precision: int
    exact: bool = False
    """Whether the samples are the very bit patterns that were encoded, with no colour transform."""


def count(data: bytes) -> int:
    return 1


def frames(data: bytes, indices: Sequence[int], reading: Reading) -> Iterator[Stored]:
    for index in indices:
        check_frame(index, 1)
        pixels, decoder, *_ = decompress(data)
        yield plain(pixels, decoder, orientation=orientation(_read_markers(data).exif))


def decompress(stream: bytes, *, rgb: bool = False) -> Decoded:
    """Decode a whole JPEG stream. Each process has one decoder, because lossy decoders differ slightly.

    ``rgb`` says that a colour stream with no marker to tell otherwise holds RGB, rather than YCbCr.
    """
    process, precision, scan, _ = _read_markers(stream)
    end = stream.rfind(_END, scan)
    if end < 0:
        raise cut_short("its JPEG data")
    if precision == 8 and process not in (_LOSSLESS, _JPEG_LS):
        return Decoded(
            _whole(lambda data: _by_pillow(data, rgb), stream, end, precision), "pillow", precision
        )

    import imagecodecs

    if process == _JPEG_LS:
        return Decoded(imagecodecs.jpegls_decode(stream), "charls", precision, exact=True)
    pixels = _whole(imagecodecs.jpeg8_decode, stream, end, precision)
    return Decoded(pixels, "libjpeg-turbo", precision, exact=process == _LOSSLESS)


class _Markers(NamedTuple):
    process: int
    precision: int
    first_scan: int
    exif: bytes


def _read_markers(stream: bytes) -> _Markers:
    """Read what comes before the first scan, and check the size."""
    at, process, precision, exif = 2, 0, 0, b""
    while 0 <= (at := stream.find(b"\xff", at)) < len(stream) - 9:
        marker = stream[at + 1]
        if marker in (0x00, 0xFF):  # Fill.
            at += 1
            continue
        if marker == _START_OF_SCAN:
            return _Markers(process, precision, at, exif)
        if marker in _FRAME_MARKERS:
            process = marker
            precision, rows, cols = struct.unpack_from(">BHH", stream, at + 4)
            check_size(rows, cols)
        start, at = at + 4, at + 2 + int.from_bytes(stream[at + 2 : at + 4])
        if not exif and stream.startswith(b"Exif\0\0", start):
            exif = stream[start:at]
    raise cut_short("its JPEG data")


def _whole(decoder: Callable[[bytes], NDArray[Any]], stream: bytes, end: int, precision: int) -> NDArray[Any]:
    """Decode, and refuse a stream whose end marker comes before its last pixel.

    libjpeg fills what is missing with mid grey. Bytes put in before the marker change only such a picture.
    """
    pixels = decoder(stream)
    if np.all(pixels[-1, -1] == 1 << (precision - 1)):
        longer = stream[:end] + bytes(range(1, 255)) * 16 + _END
        if not np.array_equal(pixels, decoder(longer)):
            raise cut_short("its JPEG data")
    return pixels


def _by_pillow(stream: bytes, rgb: bool) -> NDArray[np.uint8]:
    image = JpegImagePlugin.JpegImageFile(io.BytesIO(stream))
    if image.mode == "CMYK":
        return np.asarray(image.convert("RGB"))
    if image.mode == "RGB":
        names = bytes(name for name, *_ in image.layer)
        subsampled = len({(across, down) for _, across, down, _ in image.layer}) > 1
        unmarked = not ({"jfif", "adobe"} & image.info.keys() or names == b"RGB" or subsampled)
        # Asked for YCbCr, libjpeg leaves the samples alone. Asked for grey, it decodes the luma only.
        image.draft("YCbCr" if rgb and unmarked else "L", None)
    return np.asarray(image)
