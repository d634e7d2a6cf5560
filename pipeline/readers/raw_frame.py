"""What every format's reader returns: one frame's stored values, and what they mean."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cxrprep.pipeline.kernels import kernel
from cxrprep.pipeline.readers.greyscale import Greyscale
from cxrprep.pipeline.readers.shutters import Shutter

_MOST_BIAS = 1 / 3
"""In grey levels of 255."""


class Reduction(NamedTuple):
    """How far short of a JPEG 2000 frame's full resolution its decoding stopped."""

    halvings: int
    whole_shape: tuple[int, int]
    rounds_up: bool
    """Whether the wavelet is the reversible one, whose every halving adds up to half a stored value."""

    @property
    def side(self) -> int:
        """The pixels that are left of the shorter side."""
        return min(self.whole_shape) >> self.halvings

    def brightens(self, values: int) -> bool:
        """Say whether the rounding would show where this many stored values lie between black and white."""
        return self.rounds_up and self.halvings / 2 * 255 > _MOST_BIAS * values


@dataclass(frozen=True, kw_only=True)
class RawFrame:
    """One frame as its file holds it."""

    pixels: NDArray[Any]
    """(rows, cols) of any real type, in the machine's byte order. It may be a view of the file's bytes."""
    decoder: str
    greyscale: Greyscale
    bits: int = 0
    """How many of the low bits hold the value; 0 for all."""
    orientation: int = 1
    """How to turn the frame upright, as an EXIF orientation from 1 to 8."""
    multi_frame: bool = False
    """Whether the file has other frames."""
    shutter: Shutter | None = None
    reduction: Reduction | None = None
    flags: tuple[str, ...] = ()
    """Beside those of ``greyscale``."""


def frame_from_pixels(
    pixels: NDArray[Any], decoder: str, *, white: int | None = None, **fields: Any
) -> RawFrame:
    """Describe pixels that come with no greyscale transforms: grey or RGB, with or without alpha.

    Eight-bit pictures are ready to show. Deeper ones seldom fill their type, so unless ``white`` is given
    they are left to be scaled by their range. Colour becomes ITU-R BT.601 luma, over black.
    """
    if pixels.dtype == np.bool_:
        pixels = np.where(pixels, np.uint8(255), np.uint8(0))
    if white is None and pixels.dtype == np.uint8:
        white = 255
    if pixels.ndim == 2:
        return RawFrame(pixels=pixels, decoder=decoder, greyscale=Greyscale(white=white), **fields)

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
    return RawFrame(pixels=grey, decoder=decoder, greyscale=Greyscale(slope=slope, white=white), **fields)


def apply_palette(indices: NDArray[Any], palette: NDArray[Any]) -> NDArray[np.uint8]:
    """Return 8-bit RGB pixels. ``palette`` is (entries, 3), of 8 or 16 bits."""
    return (palette >> 8 if palette.max() > 255 else palette).astype(np.uint8).take(indices, axis=0)


def readonly(array: NDArray[Any]) -> NDArray[Any]:
    """Return a contiguous read-only view, so that numba compiles a kernel once for each type of pixel."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@kernel
def _luma(rgb: Any) -> Any:
    """Return 256 times the luma. The weights add up to 65536, so a grey pixel keeps its exact value."""
    rows, cols, _ = rgb.shape
    grey = np.empty((rows, cols), np.uint16)
    for y in range(rows):
        for x in range(cols):
            grey[y, x] = (19595 * rgb[y, x, 0] + 38470 * rgb[y, x, 1] + 7471 * rgb[y, x, 2] + 128) >> 8
    return grey
