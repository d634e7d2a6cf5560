"""JPEG 2000, as a file or as a DICOM frame, whole or at a reduced resolution."""

import io
import struct
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Jpeg2KImagePlugin

from cxrprep.pipeline.readers.jpeg import Decoded
from cxrprep.pipeline.readers.options import Reading
from cxrprep.pipeline.readers.stored import Stored, check_frame, check_size, cut_short, plain


def count(data: bytes) -> int:
    return 1


def frames(data: bytes, indices: Sequence[int], reading: Reading) -> Iterator[Stored]:
    for index in indices:
        check_frame(index, 1)
        pixels, decoder, *_ = decompress(data, reading.reduce_jpeg2000)
        yield plain(pixels, decoder)


def decompress(stream: bytes, side: int = 0, signed_header: bool = False) -> Decoded:
    """Decode a stream. Given ``side``, try to stop at the coarsest level with that many pixels a side."""
    start = stream.index(b"\xff\x4f\xff\x51")
    right, bottom, left, top, channels, depth = struct.unpack_from(">4I16xHB", stream, start + 8)
    rows, cols, precision, signed = bottom - top, right - left, (depth & 0x7F) + 1, depth > 0x7F
    check_size(rows, cols * max(channels // 4, 1))
    if stream.rfind(b"\xff\xd9", start + 42) < 0:
        raise cut_short("its JPEG 2000 data")
    # Signed values that were coded as unsigned bit patterns cannot be averaged.
    if side and channels == 1 and precision <= 16 and signed == signed_header:
        for halvings in range((min(rows, cols) // side).bit_length() - 1, 0, -1):
            try:
                pixels = _reduced(stream[start:], halvings, precision, signed)
            except OSError:  # The stream has fewer levels, or Pillow rounds this level's size wrongly.
                continue
            return Decoded(pixels, f"pillow at 1/{2**halvings}", precision)

    import imagecodecs

    return Decoded(imagecodecs.jpeg2k_decode(stream), "openjpeg", precision)


def _reduced(codestream: bytes, halvings: int, precision: int, signed: bool) -> NDArray[Any]:
    image = Jpeg2KImagePlugin.Jpeg2KImageFile(io.BytesIO(codestream))
    image.reduce = halvings  # type: ignore[method-assign, assignment]
    image.load()
    pixels = np.asarray(image)
    pixels = pixels >> (
        8 * pixels.itemsize - precision
    )  # Pillow fills the type, and makes all values unsigned.
    return (pixels - (1 << (precision - 1))).view(f"i{pixels.itemsize}") if signed else pixels
