"""What a reader is asked for."""

from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How every image of a build is read. Each field is part of every feature's key."""

    revision: ClassVar[int] = 1
    voi: str = "auto"
    """``auto`` (first table, else first window, else the range), ``table:N``, ``window:N`` or ``range``."""
    ct_window: str = "lung"
    """For CT: ``lung``, ``centre/width`` in Hounsfield units, or ``file`` to treat it like any other image."""


@dataclass(frozen=True, kw_only=True)
class Request:
    """One picture out of a file, with the user's overrides for it."""

    frame: int | None = None
    invert: bool = False
    rotate: int = 0
    """Degrees clockwise: 0, 90, 180 or 270."""
    window: tuple[float, float] | None = None
    """Centre and width, in place of the file's own."""


@dataclass(frozen=True, kw_only=True)
class View:
    """A square float32 plane in [0, 1] that a feature is computed from."""

    size: int
    crop: float = 0.0
    """The share of each side to cut off before resizing."""
    stretch: bool = False
    """Map the whole picture's darkest value to 0 and its brightest to 1, before the crop."""
