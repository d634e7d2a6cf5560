"""What a reader is asked for."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import ClassVar

from cxrprep.cache.recipes import JPEG2000_SIDE
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.settings import require_whole

MAX_SIZE = 8192
"""The longest side of a cached image."""

LUNG_WINDOW = (-600.0, 1500.0)
"""Centre and width in Hounsfield units."""

CORRECTIONS: Mapping[int, str] = {
    2: "display shutters; overlays in compressed data; YBR colour; outlying pixels and stale windows; "
    "CT that is not in Hounsfield units; extra samples in TIFF; the position of JPEG 2000 that is reduced",
}
"""What each revision of the reader corrected. Add one whenever a file's pixels come out differently."""


def parse_window(text: str) -> tuple[float, float]:
    """Return the centre and width written as ``centre/width``."""
    try:
        centre, width = map(float, text.split("/"))
    except ValueError:
        raise InputError(f"A window is written centre/width, such as -600/1500; got {text!r}.") from None
    _check_window(centre, width)
    return centre, width


def _check_window(centre: float, width: float) -> None:
    if not (math.isfinite(centre) and 0 < width < math.inf):
        raise InputError(f"A window needs a finite centre and a width above 0; got {centre:g}/{width:g}.")


@dataclass(frozen=True, kw_only=True)
class ReadSettings:
    """How every image of a build is read. Each field is part of every feature's key."""

    revision: ClassVar[int] = max(CORRECTIONS)
    voi: str = "auto"
    """``auto`` (first table, else first window, else the range), ``table:N``, ``window:N`` or ``range``."""
    ct_window: str = "lung"
    """For CT: ``lung``, ``centre/width`` in Hounsfield units, or ``file`` to read it like other images."""
    reduce_jpeg2000: int = JPEG2000_SIDE
    """Decode JPEG 2000 at its coarsest level that keeps this many pixels a side, or more for a feature that
    needs them; 0 decodes it whole."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"auto|range|(table|window):[1-9][0-9]*", self.voi):
            raise InputError(
                f"voi must be auto, range, table:N or window:N, with N from 1; got {self.voi!r}."
            )
        if self.ct_window not in ("lung", "file") and "/" not in self.ct_window:
            raise InputError(f"ct_window must be lung, file or centre/width; got {self.ct_window!r}.")
        if self.reduce_jpeg2000 < 0:
            raise InputError(f"reduce_jpeg2000 must be 0 or a side in pixels; got {self.reduce_jpeg2000}.")
        self.window_for_ct()

    def window_for_ct(self) -> tuple[float, float] | None:
        """Return the centre and width that replace a CT slice's own, if any."""
        if self.ct_window == "file":
            return None
        return LUNG_WINDOW if self.ct_window == "lung" else parse_window(self.ct_window)


@dataclass(frozen=True, kw_only=True)
class FrameRequest:
    """One picture out of a file, with the user's overrides for it."""

    frame: int | None = None
    """From 0. None takes the first, and flags the picture if there are others."""
    invert: bool = False
    rotate: int = 0
    """Degrees clockwise: 0, 90, 180 or 270."""
    window: tuple[float, float] | None = None
    """Centre and width, in place of the file's own."""

    def __post_init__(self) -> None:
        if self.frame is not None and self.frame < 0:
            raise InputError(f"Frames count from 0; got {self.frame}.")
        if self.rotate not in (0, 90, 180, 270):
            raise InputError(f"rotate must be 0, 90, 180 or 270 degrees; got {self.rotate!r}.")
        if self.window is not None:
            _check_window(*self.window)


@dataclass(frozen=True, kw_only=True)
class View:
    """A square float32 plane in [0, 1] that a feature is computed from."""

    size: int
    crop: float = 0.0
    """The share of each side to cut off before resizing, rounded to whole pixels."""
    stretch: bool = False
    """Map the whole picture's darkest value to 0 and its brightest to 1, before the crop."""

    def __post_init__(self) -> None:
        require_whole("size", self.size, 1, MAX_SIZE)
        if not (isinstance(self.crop, Real) and 0 <= self.crop < 0.5):
            raise InputError(
                f"crop is the share cut from each side, from 0 to under 0.5; got {self.crop!r}. "
                "For 200 pixels of 1024, give 0.1953125."
            )
