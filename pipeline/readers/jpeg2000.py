"""JPEG 2000, as a file or as a DICOM frame, whole or at a reduced resolution."""

import io
import struct
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Jpeg2KImagePlugin

from cxrprep.pipeline.readers.damage import check_frame, check_size, cut_short
from cxrprep.pipeline.readers.jpeg import Samples
from cxrprep.pipeline.readers.options import ReadSettings
from cxrprep.pipeline.readers.raw_frame import RawFrame, Reduction, frame_from_pixels

_CODING_STYLE = 0x52
_COLOUR_TRANSFORM, _WAVELET = 8, 13
"""Offsets in the coding style segment."""
_SYCC = b"colr\x01\0\0\0\0\0\x12"
"""The box of a JP2 file whose YCbCr the decoder converts."""
_PALETTE = b"pclr"
_EVERY_PIXEL = 0x0101
"""The spacing across and down of a channel that is not subsampled."""


def count(data: bytes) -> int:
    """Return 1: the file holds one picture."""
    return 1


def frames(data: bytes, indices: Sequence[int], reading: ReadSettings) -> Iterator[RawFrame]:
    """Yield the picture. One of over 8 bits is scaled by its range, which only all of its pixels show."""
    side = 0 if reading.voi == "range" else reading.reduce_jpeg2000
    for index in indices:
        check_frame(index, 1)
        decoded = decompress(data, side, bits=8, signed_header=False)
        yield frame_from_pixels(decoded.pixels, decoded.decoder, reduction=decoded.reduction)


def decompress(stream: bytes, side: int, *, bits: int, signed_header: bool) -> Samples:
    """Decode a stream. Given ``side``, try to stop at the coarsest level with that many pixels a side.

    Reducing averages neighbours, so it is done only to plain values: those of at most ``bits`` bits, since
    further bits may hold an overlay, and not signed ones that were coded as unsigned bit patterns.
    """
    start = stream.index(b"\xff\x4f\xff\x51")
    right, bottom, left, top, channels, depth, spacing = struct.unpack_from(">4I16xHBH", stream, start + 8)
    rows, cols, precision, signed = bottom - top, right - left, (depth & 0x7F) + 1, depth > 0x7F
    check_size(rows, cols * max(channels // 4, 1))
    if stream.rfind(b"\xff\xd9", start + 42) < 0:
        raise cut_short("its JPEG 2000 data")
    plain_values = precision <= min(bits, 16) and signed == signed_header and _PALETTE not in stream[:start]
    if side and plain_values and (channels, left, top, spacing) == (1, 0, 0, _EVERY_PIXEL):
        reversible = _coding_style(stream, start)[_WAVELET] == 1
        for halvings in range((min(rows, cols) // side).bit_length() - 1, 0, -1):
            if (reduction := Reduction(halvings, (rows, cols), reversible)).brightens(2**precision):
                continue
            try:
                pixels = _reduced(stream[start:], halvings, precision, signed)
            except OSError:  # The stream has fewer levels, or Pillow rounds this level's size wrongly.
                continue
            return Samples(pixels, f"pillow at 1/{2**halvings}", precision, reduction=reduction)

    import imagecodecs

    rgb = channels > 1 and (_coding_style(stream, start)[_COLOUR_TRANSFORM] != 0 or _SYCC in stream[:start])
    return Samples(imagecodecs.jpeg2k_decode(stream), "openjpeg", precision, rgb=rgb)


def _coding_style(stream: bytes, start: int) -> bytes:
    """Return the coding style segment (ISO 15444-1 A.6.1), as far as its wavelet."""
    at = start + 2
    while stream[at + 1] != _CODING_STYLE:
        at += 2 + int.from_bytes(stream[at + 2 : at + 4])
    return stream[at : at + _WAVELET + 1]


def _reduced(codestream: bytes, halvings: int, precision: int, signed: bool) -> NDArray[Any]:
    image = Jpeg2KImagePlugin.Jpeg2KImageFile(io.BytesIO(codestream))
    image.reduce = halvings  # type: ignore[method-assign, assignment]
    image.load()
    pixels = np.asarray(image)
    # Pillow fills the type, and makes all values unsigned.
    pixels = pixels >> (8 * pixels.itemsize - precision)
    return (pixels - (1 << (precision - 1))).view(f"i{pixels.itemsize}") if signed else pixels
