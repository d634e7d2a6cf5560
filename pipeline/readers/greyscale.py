"""The greyscale transforms of DICOM PS3.3 C.11, and how a header describes them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from cxrprep.manifests.errors import UnreadableImageError

Values = NDArray[np.floating[Any]]

GAS = -500
"""In Hounsfield units, air and lung lie below this and all other tissue above."""

_SECONDARY_CAPTURE = "1.2.840.10008.5.1.4.1.1.7"


class Header(Protocol):
    """Attributes by keyword, or by tag if they repeat: a pydicom dataset, or a sidecar's."""

    def get(self, keyword: Any, /) -> Any:
        """Return an attribute, or None if it is absent."""


@dataclass(frozen=True)
class Window:
    """A VOI window (C.11.2.1.2 and C.11.2.1.3), taking modality values to [0, 1]."""

    centre: float
    width: float
    function: str = "LINEAR"

    @classmethod
    def between(cls, low: float, high: float) -> "Window":
        """Return the window that takes ``low`` to 0 and ``high`` to 1."""
        return cls((low + high) / 2, high - low, "LINEAR_EXACT")

    @property
    def usable(self) -> bool:
        """Whether the standard allows this centre and width."""
        wide_enough = self.width >= 1 if self.function == "LINEAR" else self.width > 0
        return wide_enough and math.isfinite(self.centre + self.width)

    def __call__(self, x: Values) -> Values:
        """Apply the window."""
        if self.function == "SIGMOID":  # The logistic curve, without overflow.
            return 0.5 + 0.5 * np.tanh(2 * (x - self.centre) / self.width)
        black, width = self.ramp()
        return np.clip((x - black) / width, 0, 1) if width else (x > black).astype(x.dtype)

    def ramp(self) -> tuple[float, float]:
        """Return where a linear window leaves black, and how much further it reaches white."""
        centre, width = self.centre, self.width
        if self.function == "LINEAR":
            centre, width = centre - 0.5, width - 1
        return centre - width / 2, width


@dataclass(frozen=True, eq=False)
class LookupTable:
    """A Modality or VOI look-up table (C.11.1.1, C.11.2.1.1). Inputs beyond its ends take the end values."""

    first: int
    entries: Values

    @property
    def usable(self) -> bool:
        """Whether the header gave all of its entries."""
        return len(self.entries) > 0

    def __call__(self, x: Values) -> Values:
        """Look each value up."""
        return self.entries.take(np.rint(x - self.first).astype(np.intp), mode="clip")


@dataclass(frozen=True, kw_only=True)
class Greyscale:
    """All that a file says about turning its stored values into brightness."""

    slope: float = 1.0
    intercept: float = 0.0
    modality_table: LookupTable | None = None
    tables: tuple[LookupTable, ...] = ()
    windows: tuple[Window, ...] = ()
    white: float | None = None
    """For a picture that is ready to show, such as an 8-bit PNG, the modality value of white."""
    padding: tuple[float, float] | None = None
    """The lowest and highest stored values that lie outside the picture."""
    inverted: bool = False
    hounsfield: bool | None = False
    """Whether the modality values are Hounsfield units; None for CT whose header leaves that open."""
    flags: tuple[str, ...] = ()

    def modality(self, stored: Values) -> Values:
        """Apply the Modality LUT, or else the rescale."""
        if self.modality_table:
            return self.modality_table(stored)
        return stored if (self.slope, self.intercept) == (1, 0) else stored * self.slope + self.intercept

    def outside(self, stored: Values) -> NDArray[np.bool_]:
        """Mark the padding, and values that are not numbers."""
        outside = ~np.isfinite(stored)
        if self.padding:
            outside |= (stored >= self.padding[0]) & (stored <= self.padding[1])
        return outside


def read_greyscale(header: Header, byte_order: str = "<") -> Greyscale:
    """Return the transforms that a monochrome image's header asks for."""
    flags: list[str] = []
    signed = numbers(header, "PixelRepresentation") == [1]
    slope, intercept = numbers(header, "RescaleSlope"), numbers(header, "RescaleIntercept")
    if not all(map(math.isfinite, slope + intercept)) or slope == [0]:
        slope, intercept = [], []
        flags.append("unusable rescale")

    modality_table = None
    if items := header.get("ModalityLUTSequence"):
        modality_table, _ = _table(items[0], signed, byte_order)
        if not modality_table.usable:
            raise UnreadableImageError("its Modality LUT is incomplete")
    may_be_negative = modality_table is None and (signed or min(slope + intercept, default=0) < 0)
    tables = [
        _voi_table(item, may_be_negative, byte_order, flags) for item in header.get("VOILUTSequence") or ()
    ]

    function = text(header, "VOILUTFunction")
    function = function if function in ("LINEAR_EXACT", "SIGMOID") else "LINEAR"
    pairs = zip(numbers(header, "WindowCenter"), numbers(header, "WindowWidth"), strict=False)

    padding = numbers(header, "PixelPaddingValue")
    if padding:
        padding = [_us_or_ss(end, signed) for end in padding + numbers(header, "PixelPaddingRangeLimit")]

    monochrome1 = text(header, "PhotometricInterpretation") == "MONOCHROME1"
    shape = text(header, "PresentationLUTShape")
    if shape == ("IDENTITY" if monochrome1 else "INVERSE"):
        flags.append("polarity attributes disagree")

    return Greyscale(
        slope=slope[0] if slope else 1.0,
        intercept=intercept[0] if intercept else 0.0,
        modality_table=modality_table,
        tables=tuple(tables),
        windows=tuple(Window(centre, width, function) for centre, width in pairs),
        padding=(min(padding), max(padding)) if padding else None,
        inverted=monochrome1 or shape == "INVERSE",
        hounsfield=_hounsfield(header, slope, intercept),
        flags=tuple(flags),
    )


def _hounsfield(header: Header, slope: list[float], intercept: list[float]) -> bool | None:
    """Tell whether the values are Hounsfield units, or return None where the header leaves that open.

    Planning radiographs, screen captures and material maps have the modality CT too.
    """
    units = text(header, "RescaleType")
    named = units.startswith(("HU", "HOUNSFIELD"))
    if text(header, "Modality") != "CT" or "LOCALIZER" in text(header, "ImageType"):
        return False
    if not named and units not in ("", "US", "UNSPECIFIED"):
        return False
    bits = next((bits for bits in numbers(header, "BitsStored") if 1 <= bits <= 32), 32)
    least = 0 if numbers(header, "PixelRepresentation") == [0] else -(2 ** (bits - 1))
    ends = np.array([least, least + 2**bits - 1]) * (slope or [1])[0] + (intercept or [0])[0]
    reaches = ends.min() < GAS < ends.max()
    captured = text(header, "SOPClassUID").startswith(_SECONDARY_CAPTURE)
    return True if reaches and (named or not (units or captured)) else None


def _values(header: Header, keyword: str | int) -> Iterable[Any]:
    value = header.get(keyword)
    if isinstance(keyword, int):  # Asked by tag, pydicom gives the element.
        value = getattr(value, "value", value)
    if isinstance(value, str | bytes) or not isinstance(value, Sequence):
        value = [value]
    return (item for item in value if item not in (None, "", b""))


def text(header: Header, keyword: str) -> str:
    """Return a coded attribute in capitals, its values joined by backslashes; empty if it is absent."""
    return "\\".join(str(item).strip().upper() for item in _values(header, keyword))


def numbers(header: Header, keyword: str | int) -> list[float]:
    """Return an attribute's values: none if it is absent or empty, and NaN if they are not numbers."""
    try:
        return [float(item) for item in _values(header, keyword)]
    except (TypeError, ValueError):
        return [math.nan]


def _us_or_ss(value: float, signed: bool) -> float:
    """Read a value that may have been written as either US or SS."""
    if signed:
        return value - 65536 if value > 32767 else value
    return value % 65536


def _table(item: Header, signed: bool, byte_order: str) -> tuple[LookupTable, int]:
    """Return a sequence item's table, with no entries if it is incomplete, and the bits that it declares."""
    descriptor, data = numbers(item, "LUTDescriptor"), item.get("LUTData")
    if len(descriptor) != 3 or data is None:
        return LookupTable(0, np.empty(0)), 0
    count, bits = int(descriptor[0]) % 65536 or 65536, int(descriptor[2])
    if isinstance(data, bytes):
        size = 1 if bits <= 8 and len(data) < 2 * count else 2
        data = np.frombuffer(data, f"{byte_order}u{size}", len(data) // size)
    entries = np.array(data, np.float64, ndmin=1)[:count] % 65536
    first = int(_us_or_ss(descriptor[1], signed))
    return LookupTable(first, entries if len(entries) == count else entries[:0]), bits


def _voi_table(item: Header, signed: bool, byte_order: str, flags: list[str]) -> LookupTable:
    table, bits = _table(item, signed, byte_order)
    used = max(int(table.entries.max(initial=0)).bit_length(), 1)
    if table.usable and not used <= bits <= used + 1:
        # Taken at its word, a 10-bit table that declares 16 would leave four grey levels.
        flags.append("VOI table declares the wrong depth")
        bits = used
    return LookupTable(table.first, table.entries / max(2**bits - 1, 1))
