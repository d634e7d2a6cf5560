"""Display shutters (DICOM PS3.3 C.7.6.11 and C.7.6.15): the area of a frame that a viewer covers."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from cxrprep.pipeline.readers.greyscale import Header, numbers, text

Mask = NDArray[np.bool_]
Shape = tuple[int, int]

OVERLAY_GROUPS = range(0x6000, 0x6020, 2)
OVERLAY_ROWS, OVERLAY_COLUMNS, OVERLAY_ORIGIN, OVERLAY_DATA = 0x0010, 0x0011, 0x0050, 0x3000
EDGES = (
    "ShutterUpperHorizontalEdge",
    "ShutterLowerHorizontalEdge",
    "ShutterLeftVerticalEdge",
    "ShutterRightVerticalEdge",
)

_FARTHEST = 1 << 20
"""No coordinate of a real shutter lies further from the picture."""


class Shutter(NamedTuple):
    """What is covered, and the brightness in [0, 1] that is shown in its place."""

    covered: Mask
    brightness: float


def read_shutter(header: Header, shape: Shape, byte_order: str = "<") -> tuple[Shutter | None, list[str]]:
    """Return all of a header's shutters as one, or None if they cover nothing, and any flags.

    A pixel shows only if it lies in the opening of every shape. A shape that is incomplete, or that would
    leave nothing to see, is passed over and flagged.
    """
    visible, flags = None, []
    for name in filter(None, text(header, "ShutterShape").split("\\")):
        try:
            opening = _OPENINGS[name](header, shape, byte_order)
            if visible is not None:
                opening &= visible
            if not opening.any():
                raise ValueError("it covers the whole picture")
            visible = opening
        except (KeyError, ValueError):
            flags.append("unusable shutter")
    if visible is None or visible.all():
        return None, flags
    value = next((value for value in numbers(header, "ShutterPresentationValue") if 0 <= value <= 0xFFFF), 0)
    return Shutter(np.logical_not(visible, out=visible), value / 0xFFFF), flags


def _integers(header: Header, *keywords: str | int) -> list[int]:
    values = [value for keyword in keywords for value in numbers(header, keyword)]
    if not all(abs(value) < _FARTHEST for value in values):
        raise ValueError("not a coordinate")
    return [round(value) for value in values]


def _rectangle(header: Header, shape: Shape, byte_order: str) -> Mask:
    """Rows and columns count from 1, and the edges themselves show."""
    upper, lower, left, right = _integers(header, *EDGES)
    opening = np.zeros(shape, np.bool_)
    opening[max(upper - 1, 0) : max(lower, 0), max(left - 1, 0) : max(right, 0)] = True
    return opening


def _circle(header: Header, shape: Shape, byte_order: str) -> Mask:
    """The radius is in pixels along a row, so pixels that are not square make an ellipse of the array."""
    row, col, radius = _integers(header, "CenterOfCircularShutter", "RadiusOfCircularShutter")
    if radius < 1:
        raise ValueError("no radius")
    down = (np.arange(1, shape[0] + 1) - row) * _aspect_ratio(header)
    across = np.arange(1, shape[1] + 1) - col
    return across**2 <= (radius**2 - down**2)[:, np.newaxis]


def _aspect_ratio(header: Header) -> float:
    """Return a pixel's height over its width."""
    for keyword in ("PixelAspectRatio", "ImagerPixelSpacing", "PixelSpacing"):
        sides = numbers(header, keyword)
        if len(sides) == 2 and all(0 < side < math.inf for side in sides):
            return sides[0] / sides[1]
    return 1.0


def _polygon(header: Header, shape: Shape, byte_order: str) -> Mask:
    values = _integers(header, "VerticesOfThePolygonalShutter")
    corners = [(col - 1, row - 1) for row, col in zip(values[::2], values[1::2], strict=True)]
    if len(set(corners)) < 3:
        raise ValueError("too few vertices")
    canvas = Image.new("L", shape[::-1])
    ImageDraw.Draw(canvas).polygon(corners, fill=1)
    return np.asarray(canvas) > 0


def _bitmap(header: Header, shape: Shape, byte_order: str) -> Mask:
    """The set bits of an overlay plane (C.9.2) are covered. Each word's lowest bit comes first."""
    (group,) = _integers(header, "ShutterOverlayGroup")
    if group not in OVERLAY_GROUPS:
        raise ValueError("not an overlay")
    rows, cols = _integers(header, group << 16 | OVERLAY_ROWS, group << 16 | OVERLAY_COLUMNS)
    top, left = (start - 1 for start in _integers(header, group << 16 | OVERLAY_ORIGIN) or (1, 1))
    element = header.get(group << 16 | OVERLAY_DATA)
    data = getattr(element, "value", element)
    if not isinstance(data, bytes) or not 0 < rows * cols <= 8 * len(data):
        raise ValueError("the overlay is incomplete")
    if (byte_order, getattr(element, "VR", "")) == (">", "OW"):
        data = np.frombuffer(data, ">u2").astype("<u2").tobytes()
    bits = np.unpackbits(np.frombuffer(data, np.uint8), count=rows * cols, bitorder="little")
    opening = np.ones(shape, np.bool_)
    under = opening[max(top, 0) : max(top + rows, 0), max(left, 0) : max(left + cols, 0)]
    under[:] = bits.reshape(rows, cols)[max(-top, 0) :, max(-left, 0) :][: len(under), : under.shape[1]] == 0
    return opening


_OPENINGS: Mapping[str, Callable[[Header, Shape, str], Mask]] = {
    "RECTANGULAR": _rectangle,
    "CIRCULAR": _circle,
    "POLYGONAL": _polygon,
    "BITMAP": _bitmap,
}
"""For each Shutter Shape, the pixels that it leaves visible. Each raises ValueError if it is incomplete."""
