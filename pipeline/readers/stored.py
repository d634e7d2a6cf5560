"""What every format's reader returns: one frame's stored values, and what they mean."""

from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from cxrprep.manifests.errors import UnreadableImageError
from cxrprep.pipeline.readers.greyscale import Greyscale

MAX_PIXELS = 250_000_000
"""In one frame. The largest detectors give about 30 million."""

MAX_UNPACKED = 2**31
"""Bytes that a file compressed as a whole, such as ``.nii.gz``, may unpack to."""


@dataclass(frozen=True, kw_only=True)
class Stored:
    """One frame as its file holds it."""

    pixels: NDArray[Any]
    """(rows, cols) of any real type, in the machine's byte order. It may be a view of the file's bytes."""
    decoder: str
    greyscale: Greyscale
    bits: int = 0
    """How many of the low bits hold the value; 0 for all."""
    orientation: int = 1
    """How to turn the frame upright, as an EXIF orientation from 1 to 8."""
    more: bool = False
    """Whether the file has other frames."""


def check_size(rows: int, cols: int) -> None:
    """Refuse, before it is decoded, a frame that is empty or past the limit."""
    if rows < 1 or cols < 1:
        raise UnreadableImageError(f"its header gives a size of {rows} x {cols} pixels")
    if rows * cols > MAX_PIXELS:
        raise UnreadableImageError(
            f"it has {rows:,} x {cols:,} pixels, past the limit of {MAX_PIXELS // 10**6} megapixels"
        )


def check_unpacked(size: int) -> None:
    """Refuse, before it is unpacked, a file whose header promises more than the limit."""
    if size > MAX_UNPACKED:
        raise UnreadableImageError(
            f"it would unpack to {size / 2**30:,.1f} GiB, past the limit of {MAX_UNPACKED // 2**30} GiB"
        )


def check_frame(index: int, count: int) -> None:
    """Refuse a frame that the file lacks."""
    if index >= count:
        raise UnreadableImageError(f"it has no frame {index}: its {count} frame(s) count from 0")


def cut_short(what: str) -> UnreadableImageError:
    """Return the error for a file that ends early."""
    return UnreadableImageError(f"{what} is cut short; copy or download the file again")


def plain(pixels: NDArray[Any], decoder: str, *, white: int | None = None, **fields: Any) -> Stored:
    """Describe pixels that come with no greyscale transforms: grey or RGB, with or without alpha.

    Eight-bit pictures are ready to show. Deeper ones seldom fill their type, so unless ``white`` is given
    they are left to be scaled by their range. Colour becomes ITU-R BT.601 luma, over black.
    """
    if pixels.dtype == np.bool_:
        pixels = np.where(pixels, np.uint8(255), np.uint8(0))
    if white is None and pixels.dtype == np.uint8:
        white = 255
    if pixels.ndim == 2:
        return Stored(pixels=pixels, decoder=decoder, greyscale=Greyscale(white=white), **fields)

    channels, slope = pixels.shape[2], 1.0
    if channels < 3:
        grey = pixels[..., 0]
    elif pixels.dtype == np.uint8:
        grey, slope = _luma(readonly(pixels)), 1 / 256
    else:
        grey = (pixels[..., :3] @ np.array([0.299, 0.587, 0.114])).astype(np.float32)
    if channels in (2, 4):
        alpha, opaque = pixels[..., -1], np.iinfo(pixels.dtype).max if pixels.dtype.kind in "iu" else 1
        if alpha.min() < opaque:
            grey = grey * (alpha / np.float32(opaque))
    return Stored(pixels=grey, decoder=decoder, greyscale=Greyscale(slope=slope, white=white), **fields)


def readonly(array: NDArray[Any]) -> NDArray[Any]:
    """Return a contiguous read-only view, so that numba compiles a kernel once for each type of pixel."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@numba.njit(cache=True, nogil=True)
def _luma(rgb: Any) -> Any:
    """Return 256 times the luma. The weights add up to 65536, so a grey pixel keeps its exact value."""
    rows, cols, _ = rgb.shape
    grey = np.empty((rows, cols), np.uint16)
    for y in range(rows):
        for x in range(cols):
            grey[y, x] = (19595 * rgb[y, x, 0] + 38470 * rgb[y, x, 1] + 7471 * rgb[y, x, 2] + 128) >> 8
    return grey
