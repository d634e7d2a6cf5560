"""PNG of every depth and colour type.

Ordinary 8- and 16-bit pictures are inflated by libdeflate and unfiltered here, about twice as fast as by libpng.
The rare kinds go to Pillow, or to libpng where Pillow would lose bits.
"""

import io
import math
import struct
from collections.abc import Iterator, Sequence
from typing import Any

import imagecodecs
import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray
from PIL import PngImagePlugin

from cxrprep.manifests.errors import UnreadableImageError
from cxrprep.pipeline.kernels import kernel
from cxrprep.pipeline.readers.damage import check_frame, check_size, cut_short
from cxrprep.pipeline.readers.options import ReadSettings
from cxrprep.pipeline.readers.pillow import frames_of, orientation
from cxrprep.pipeline.readers.raw_frame import RawFrame, frame_from_pixels, readonly

_PALETTE = 3
_CHANNELS = {0: 1, 2: 3, _PALETTE: 1, 4: 2, 6: 4}
"""For each colour type."""

_SPARE = 1 << 20
"""Bytes of room beyond the rows, for an interlaced picture's further filter bytes and for padding."""


def count(data: bytes) -> int:
    """Return the number of frames: 1 unless it is animated."""
    return PngImagePlugin.PngImageFile(io.BytesIO(data)).n_frames


def frames(data: bytes, indices: Sequence[int], reading: ReadSettings) -> Iterator[RawFrame]:
    """Yield the picture, or these frames of an animated one."""
    chunks = read_chunks(data)
    cols, rows, depth, colour, interlaced = struct.unpack(">IIBB2xB", chunks[b"IHDR"][0])
    check_size(rows, cols)
    channels = _CHANNELS[colour]
    # Inflated for the rarer kinds too, because Pillow paints rows that are missing black.
    filtered = _inflate(b"".join(chunks[b"IDAT"]), rows * (1 + math.ceil(cols * channels * depth / 8)))
    rare = interlaced or depth < 8 or colour == _PALETTE or b"acTL" in chunks
    # Pillow would keep only the high byte of 16-bit colour, and 12-bit data would come out nearly black.
    if rare and (depth < 16 or channels == 1):
        yield from frames_of(PngImagePlugin.PngImageFile(io.BytesIO(data)), indices)
        return

    turn = orientation(b"".join(chunks.get(b"eXIf", ())))
    for index in indices:
        check_frame(index, 1)
        if rare:
            yield frame_from_pixels(imagecodecs.png_decode(data), "libpng", orientation=turn)
        else:
            pixels = np.empty((rows, cols, channels), f"u{depth // 8}")
            _unfilter(filtered.reshape(rows, -1), pixels.reshape(rows, -1), channels * depth // 8)
            yield frame_from_pixels(pixels[..., 0] if channels == 1 else pixels, "deflate", orientation=turn)


def _inflate(stream: bytes, size: int) -> NDArray[np.uint8]:
    """Return the first ``size`` bytes of a zlib stream."""
    inflated = np.empty(size + _SPARE, np.uint8)
    if len(imagecodecs.deflate_decode(stream, out=inflated.data)) < size:
        raise cut_short("its PNG data")
    return readonly(inflated[:size])


def read_chunks(data: bytes) -> dict[bytes, list[memoryview]]:
    """Return the chunks by type, having checked the CRC of those that the picture depends on."""
    chunks: dict[bytes, list[memoryview]] = {}
    view, at = memoryview(data), 8
    while b"IEND" not in chunks:
        end = at + 8 + int.from_bytes(view[at : at + 4])
        if end + 4 > len(data):
            raise cut_short("its PNG data")
        kind = data[at + 4 : at + 8]
        if kind[:1].isupper() and isal_zlib.crc32(view[at + 4 : end]) != int.from_bytes(view[end : end + 4]):
            raise UnreadableImageError("its PNG data fails its checksum; copy or download the file again")
        chunks.setdefault(kind, []).append(view[at + 8 : end])
        at = end + 4
    return chunks


@kernel
def _unfilter(filtered: NDArray[np.uint8], out: Any, step: int) -> None:
    """Undo each row's filter (PNG, section 9.2) and write its samples. A pixel has ``step`` bytes."""
    length = filtered.shape[1] - 1
    above, line = np.zeros(length, np.uint8), np.zeros(length, np.uint8)
    for y in range(len(filtered)):
        kind, source = filtered[y, 0], filtered[y, 1:]
        if kind > 4:
            raise ValueError("Unknown filter.")
        if kind in (0, 2):
            weight = np.uint8(kind // 2)
            for x in range(length):
                line[x] = source[x] + weight * above[x]
        else:
            # Each byte waits for the one a pixel to its left, so two such chains are run side by side.
            for lane in range(0, step, 2):
                left_a = left_b = corner_a = corner_b = np.int64(0)
                gap = np.uint64(lane + 1 < step)
                for pixel in range(length // step):
                    a = np.uint64(pixel * step + lane)
                    b = a + gap
                    up_a, up_b = np.int64(above[a]), np.int64(above[b])
                    left_a = (source[a] + _predict(kind, left_a, up_a, corner_a)) & 255
                    left_b = (source[b] + _predict(kind, left_b, up_b, corner_b)) & 255
                    line[a], line[b], corner_a, corner_b = left_a, left_b, up_a, up_b
        row = out[y]
        if len(row) == length:
            for x in range(length):
                row[x] = line[x]
        else:
            for x in range(len(row)):
                high = np.uint64(2 * x)
                row[x] = line[high] << 8 | line[high + np.uint64(1)]
        above, line = line, above


@kernel
def _predict(kind: int, left: Any, up: Any, corner: Any) -> Any:
    """Return what the Sub, Average or Paeth filter predicts from three neighbouring bytes."""
    if kind == 1:
        return left
    if kind == 3:
        return (left + up) >> 1
    # Paeth: whichever of the three is nearest to left + up - corner. Noise would defeat a branch predictor.
    to_left, to_up, to_corner = abs(up - corner), abs(left - corner), abs(left + up - 2 * corner)
    other = up ^ ((up ^ corner) & ((to_corner - to_up) >> 63))
    return left ^ ((left ^ other) & ((min(to_up, to_corner) - to_left) >> 63))
