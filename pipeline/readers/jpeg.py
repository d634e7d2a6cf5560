"""JPEG in all its processes, as a file or as a DICOM frame: 8-bit, 12-bit, lossless and JPEG-LS."""

import functools
import io
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import JpegImagePlugin

from cxrprep.pipeline.readers.damage import check_frame, check_size, cut_short
from cxrprep.pipeline.readers.options import ReadSettings
from cxrprep.pipeline.readers.pillow import orientation
from cxrprep.pipeline.readers.raw_frame import RawFrame, Reduction, frame_from_pixels

_LOSSLESS, _JPEG_LS, _START_OF_SCAN = 0xC3, 0xF7, 0xDA
_JFIF, _ADOBE = 0xE0, 0xEE
_FRAME_MARKERS = {*range(0xC0, 0xD0), _JPEG_LS} - {0xC4, 0xC8, 0xCC}
_END = b"\xff\xd9"


class Samples(NamedTuple):
    """A compressed frame's samples, as (rows, cols) or (rows, cols, channels)."""

    pixels: NDArray[Any]
    decoder: str
    precision: int
    exact: bool = False
    """Whether the samples are the very bit patterns that were encoded."""
    rgb: bool = False
    """Whether the stream itself says that three channels come out as RGB, whatever a header calls them."""
    reduction: Reduction | None = None


def count(data: bytes) -> int:
    """Return 1: the file holds one picture."""
    return 1


def frames(data: bytes, indices: Sequence[int], reading: ReadSettings) -> Iterator[RawFrame]:
    """Yield the picture."""
    for index in indices:
        check_frame(index, 1)
        pixels, decoder, *_ = decompress(data)
        yield frame_from_pixels(pixels, decoder, orientation=orientation(_read_markers(data).exif))


def decompress(stream: bytes, *, rgb: bool = False) -> Samples:
    """Decode a whole JPEG stream. Each process has one decoder, because lossy decoders differ slightly.

    Of YCbCr, only the luma is returned. ``rgb`` says that a colour stream with no marker to tell holds RGB.
    """
    markers = _read_markers(stream)
    process, precision = markers.process, markers.precision
    end = stream.rfind(_END, markers.first_scan)
    if end < 0:
        raise cut_short("its JPEG data")
    # Lossless coding is not known to hold YCbCr unless it is marked so.
    ycbcr = not (rgb or process == _LOSSLESS) if markers.ycbcr is None else markers.ycbcr
    if precision == 8 and process not in (_LOSSLESS, _JPEG_LS):
        pixels = _decode_complete(lambda data: _by_pillow(data, ycbcr, markers), stream, end, precision)
        return Samples(pixels, "pillow", precision, rgb=True)

    import imagecodecs

    if process == _JPEG_LS:
        return Samples(imagecodecs.jpegls_decode(stream), "charls", precision, exact=True)
    # Told that the colour space is the one wanted, libjpeg leaves the samples alone.
    space = "RGB" if markers.channels == 3 else None
    libjpeg = functools.partial(imagecodecs.jpeg8_decode, colorspace=space, outcolorspace=space)
    pixels = _decode_complete(libjpeg, stream, end, precision)
    exact = process == _LOSSLESS
    pixels = pixels[..., 0] if space and ycbcr else pixels
    return Samples(pixels, "libjpeg-turbo", precision, exact=exact, rgb=not exact)


class _Markers(NamedTuple):
    process: int
    precision: int
    channels: int
    ycbcr: bool | None
    """Whether colour is marked as YCbCr or as RGB; None if it is not marked."""
    first_scan: int
    exif: bytes


def _read_markers(stream: bytes) -> _Markers:
    """Read what comes before the first scan, and check the size."""
    at, process, precision, exif, components = 2, 0, 0, b"", b""
    jfif, adobe = False, None
    while 0 <= (at := stream.find(b"\xff", at)) < len(stream) - 9:
        marker = stream[at + 1]
        if marker in (0x00, 0xFF):  # Fill.
            at += 1
            continue
        if marker == _START_OF_SCAN:
            ycbcr = _is_ycbcr(components, jfif, adobe)
            return _Markers(process, precision, len(components) // 3, ycbcr, at, exif)
        start, at = at + 4, at + 2 + int.from_bytes(stream[at + 2 : at + 4])
        if marker in _FRAME_MARKERS:
            process, components = marker, stream[start + 6 : at]
            precision, rows, cols = struct.unpack_from(">BHH", stream, start)
            check_size(rows, cols)
        elif not exif and stream.startswith(b"Exif\0\0", start):
            exif = stream[start:at]
        elif marker == _JFIF and stream.startswith(b"JFIF\0", start):
            jfif = True
        elif marker == _ADOBE and stream.startswith(b"Adobe", start):
            adobe = stream[start + 11 : start + 12] != b"\0"
    raise cut_short("its JPEG data")


def _is_ycbcr(components: bytes, jfif: bool, adobe: bool | None) -> bool | None:
    """Weigh the marks in libjpeg's order. Each component has a name, its sampling factors and a table."""
    if jfif or adobe is not None:
        return jfif or adobe
    if components[::3] == b"RGB":
        return False
    return True if len(set(components[1::3])) > 1 else None


def _decode_complete(
    decoder: Callable[[bytes], NDArray[Any]], stream: bytes, end: int, precision: int
) -> NDArray[Any]:
    """Decode, and refuse a stream whose end marker comes before its last pixel.

    libjpeg fills what is missing with mid grey. Bytes put in before the marker change only such a picture.
    """
    pixels = decoder(stream)
    if np.all(pixels[-1, -1] == 1 << (precision - 1)):
        longer = stream[:end] + bytes(range(1, 255)) * 16 + _END
        if not np.array_equal(pixels, decoder(longer)):
            raise cut_short("its JPEG data")
    return pixels


def _by_pillow(stream: bytes, ycbcr: bool, markers: _Markers) -> NDArray[np.uint8]:
    image = JpegImagePlugin.JpegImageFile(io.BytesIO(stream))
    if image.mode == "CMYK":
        return np.asarray(image.convert("RGB"))
    if image.mode == "RGB" and markers.ycbcr is not False:
        # Asked for grey, libjpeg decodes the luma only. Asked for YCbCr, it leaves the samples alone.
        image.draft("L" if ycbcr else "YCbCr", None)
    return np.asarray(image)
