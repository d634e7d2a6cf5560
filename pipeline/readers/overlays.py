"""Overlays that older DICOM files keep in the bits above Bits Stored (PS3.5 8.1.2, retired)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cxrprep.pipeline.readers.greyscale import Header, numbers
from cxrprep.pipeline.readers.shutters import OVERLAY_GROUPS

_BIT_POSITION = 0x0102


def lowest_overlay_bit(header: Header, bits: int) -> int | None:
    """Return the lowest bit above the ``bits`` of a value that the header gives to an overlay."""
    positions = (bit for group in OVERLAY_GROUPS for bit in numbers(header, group << 16 | _BIT_POSITION))
    return min((int(bit) for bit in positions if bits <= bit < 32), default=None)


def overflows(pixels: NDArray[Any], bits: int) -> bool:
    """Tell whether any value needs more than ``bits`` bits."""
    least = -(1 << bits - 1) if pixels.dtype.kind == "i" else 0
    return int(pixels.max()) >= least + (1 << bits) or int(pixels.min()) < least


def without_overlays(pixels: NDArray[Any], bits: int, header: Header, *, lossy: bool) -> NDArray[Any]:
    """Clear the high bits of a stream that is deeper than Bits Stored, unless they belong to the values.

    They belong where lossy coding overshoots or Bits Stored is wrong. Anonymisers remove an overlay's
    attributes and leave its bits, so without those the pixels decide: the low bits run on smoothly across
    the edge of an overlay, but wrap round where a value outgrows them.
    """
    if not overflows(pixels, bits):
        return pixels
    spare = 8 * pixels.itemsize - bits
    values: NDArray[Any] = pixels << spare >> spare
    if (lowest := lowest_overlay_bit(header, bits)) is not None:
        if lossy and pixels.dtype.kind == "u":  # Values stray past both ends, and must not wrap round.
            margin = ((1 << lowest) - (1 << bits)) // 2
            strayed = (pixels.astype(np.int64) + margin) % (1 << lowest) - margin
            return strayed.clip(0, (1 << bits) - 1).astype(pixels.dtype)
        return values
    high = pixels - values
    steps = []
    for upper, lower in ((high, values), (high.T, values.T)):
        edges = upper[1:] != upper[:-1]
        steps.append(np.abs(lower[1:][edges].astype(np.int64) - lower[:-1][edges]))
    across = np.concatenate(steps)
    return values if len(across) and across.mean() < (1 << bits) / 4 else pixels
