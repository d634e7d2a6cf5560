"""From a frame's stored values to a grey picture in [0, 1] with bone bright."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from cxrprep.manifests.errors import UnreadableImageError
from cxrprep.pipeline.readers.greyscale import Greyscale, Table, Values, Window
from cxrprep.pipeline.readers.options import Reading, Request, View
from cxrprep.pipeline.readers.stored import Stored, readonly
from cxrprep.pipeline.resize import resize_bands, taps

Plane = NDArray[np.float32]

_UPRIGHT = {1: (0, 0), 2: (1, 0), 3: (0, 2), 4: (1, 2), 5: (1, 3), 6: (0, 1), 7: (1, 1), 8: (0, 3)}
"""For each EXIF orientation: whether to mirror left and right, then the quarter turns clockwise."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Picture:
    """A decoded frame. The greyscale pipeline is folded into one table, which is applied as it is resized."""

    pixels: NDArray[Any]
    """Indices into ``table``, of which only the low bits count; or, without a table, the brightness."""
    table: Plane | None
    mirror: bool
    turns: int
    facts: dict[str, str | int | bool]
    """How it was read. No value is taken from the header's text."""

    def full(self) -> Plane:
        """Return the picture at its own size."""
        plane = np.empty(self.pixels.shape, np.float32)
        self._fill(0, plane)
        return self._upright(plane)

    def views(self, views: Sequence[View]) -> list[Plane]:
        """Return a new square plane for each view, all from one pass over the pixels."""
        rows, cols = self.pixels.shape
        targets = [
            (taps(rows, view.size, _margin(rows, view)), taps(cols, view.size, _margin(cols, view)))
            for view in views
        ]
        stretch = any(view.stretch for view in views)
        extremes = np.array([1, 0], np.float32)

        def fill(top: int, band: Plane) -> None:
            self._fill(top, band)
            if stretch:
                _widen(extremes.view(np.int32), band.reshape(-1).view(np.int32))

        planes = resize_bands(fill, (rows, cols), targets)
        for view, plane in zip(views, planes, strict=True):
            if view.stretch:
                plane -= extremes[0]
                plane /= extremes[1] - extremes[0]
            plane.clip(0, 1, out=plane)
        return [self._upright(plane) for plane in planes]

    def _fill(self, top: int, band: Plane) -> None:
        pixels = self.pixels[top : top + len(band)]
        if self.table is None:
            band[:] = pixels
        else:
            _look_up(pixels, self.table, band)

    def _upright(self, plane: Plane) -> Plane:
        if not (self.mirror or self.turns):
            return plane
        return np.ascontiguousarray(np.rot90(plane[:, ::-1] if self.mirror else plane, -self.turns))


def _margin(length: int, view: View) -> int:
    return min(round(view.crop * length), (length - 1) // 2)


def develop(stored: Stored, request: Request, reading: Reading, file_format: str) -> Picture:
    """Run the greyscale pipeline: modality, VOI, polarity, then padding to black."""
    scale = stored.greyscale
    levels = _Levels(stored)
    inverted = scale.inverted != request.invert
    flags = list(scale.flags)
    if stored.more and request.frame is None:
        flags.append("first of several frames")

    choices = _voi_choices(scale, levels, request, reading)
    for name, voi, optional in choices:
        if voi.usable:
            brightness = _brightness(levels, scale, voi, inverted)
            flat = levels.nearly_constant(brightness)
            if not (flat and optional):
                break
        elif not optional:
            raise UnreadableImageError(f"its VOI {name} is not valid; choose another with --voi")
        flags.append(f"unusable {name}")
    if flat:
        if np.ptp(levels.inside(brightness)) == 0:
            cause = f" under its {name} window" if np.ptp(levels.inside(levels.values)) else ""
            raise UnreadableImageError(f"every pixel has the same value{cause}")
        flags.append("nearly constant")

    mirror, turns = _UPRIGHT.get(stored.orientation, (0, 0))
    turns = (turns + request.rotate // 90) % 4
    rows, cols = stored.pixels.shape[:: -1 if turns % 2 else 1]
    return Picture(
        pixels=brightness if levels.indices is None else levels.indices,
        table=None if levels.indices is None else brightness,
        mirror=bool(mirror),
        turns=turns,
        facts={
            "format": file_format,
            "decoder": stored.decoder,
            "rows": rows,
            "cols": cols,
            "bits": 8 if scale.white == 255 else levels.bits,
            "voi": name,
            "inverted": inverted,
            "flags": "; ".join(dict.fromkeys(flags)),
        },
    )


class _Levels:
    """The values that the pipeline is computed on: every possible one for up to 16 bits, else the pixels."""

    def __init__(self, stored: Stored) -> None:
        pixels = stored.pixels
        self.bits = min(stored.bits or 64, 8 * pixels.itemsize)
        if pixels.dtype.kind in "iu" and pixels.itemsize > 2:
            pixels = _narrowed(pixels, self.bits)
        self.indices: NDArray[Any] | None = None
        self.values: Values
        if pixels.dtype.kind in "iu" and pixels.itemsize <= 2:
            self.indices = readonly(pixels).view(f"u{pixels.itemsize}")
            self.values = _all_values(min(self.bits, 16), pixels.dtype.kind == "i")
        else:
            self.values = pixels.astype(np.result_type(pixels.dtype, np.float32), copy=False)
        self.outside = stored.greyscale.outside(self.values)

    @functools.cached_property
    def _in_use(self) -> NDArray[np.bool_]:
        in_use = ~self.outside
        if self.indices is not None:
            in_use &= _present(self.indices, len(self.values))
        if not in_use.any():
            raise UnreadableImageError("every pixel is padding")
        return in_use

    def inside(self, results: Values) -> Values:
        """Return the results for those values that occur in the picture and are not padding."""
        return results[self._in_use]

    def nearly_constant(self, brightness: Plane) -> bool:
        """Tell from a grid of pixels whether 99% of the picture lies within two grey levels of 255."""
        if self.indices is None:
            sample = _grid(brightness)[~_grid(self.outside)]
        else:
            patterns = _grid(self.indices) & (len(brightness) - 1)
            sample = brightness[patterns[~self.outside[patterns]]]
        sample.sort()
        spare = len(sample) // 100 + 1
        return not len(sample) or bool((sample[-spare:] - sample[:spare]).min() < 2 / 255)


def _narrowed(pixels: NDArray[Any], bits: int) -> NDArray[Any]:
    """Keep the low ``bits`` of wide integers, in a 16-bit type if they fit one."""
    if spare := 8 * pixels.itemsize - bits:
        pixels = pixels << spare >> spare
    low, high = int(pixels.min()), int(pixels.max())
    if low >= 0 and high < 2**16:
        return pixels.astype(np.uint16)
    return pixels.astype(np.int16) if low >= -(2**15) and high < 2**15 else pixels


def _grid(image: NDArray[Any]) -> NDArray[Any]:
    return image[:: max(image.shape[0] // 48, 1), :: max(image.shape[1] // 48, 1)]


@functools.cache
def _all_values(bits: int, signed: bool) -> Values:
    """Return the stored value that each pattern of ``bits`` bits stands for."""
    values = np.arange(2**bits, dtype=np.float32)
    if signed:
        values[2 ** (bits - 1) :] -= 2**bits
    return readonly(values)


def _voi_choices(
    scale: Greyscale, levels: _Levels, request: Request, reading: Reading
) -> Iterator[tuple[str, Window | Table, bool]]:
    """Yield the VOI transforms to try, each with its name and whether it may be passed over."""
    own: dict[str, Window | Table] = {f"table:{n}": table for n, table in enumerate(scale.tables, 1)}
    own |= {f"window:{n}": window for n, window in enumerate(scale.windows, 1)}
    chosen = request.window or (reading.window_for_ct() if scale.hounsfield else None)
    if chosen:
        function = "LINEAR" if chosen[1] >= 1 and levels.indices is not None else "LINEAR_EXACT"
        yield "override" if request.window else "ct", Window(*chosen, function), False
    elif reading.voi in own:
        yield reading.voi, own[reading.voi], False
    elif reading.voi != "range":
        if reading.voi != "auto" and own:
            raise UnreadableImageError(f"it has no VOI {reading.voi}, only {', '.join(own)}")
        yield from ((name, voi, True) for name, voi in own.items())
        if scale.white:
            yield "none", Window.between(0, scale.white), False
    inside = scale.modality(levels.inside(levels.values))
    if inside.min() == inside.max():
        raise UnreadableImageError("every pixel has the same value")
    yield "range", Window.between(float(inside.min()), float(inside.max())), False


def _brightness(levels: _Levels, scale: Greyscale, voi: Window | Table, inverted: bool) -> Plane:
    with np.errstate(invalid="ignore", over="ignore"):
        brightness = voi(scale.modality(levels.values)).astype(np.float32, order="C", copy=False)
    if inverted:
        np.subtract(1, brightness, out=brightness)
    brightness[levels.outside] = 0
    return brightness


@numba.njit(cache=True, nogil=True)
def _look_up(indices: Any, table: Any, out: Any) -> None:
    mask = np.uint32(len(table) - 1)
    source, target = indices.reshape(-1), out.reshape(-1)
    for i in range(len(source)):
        target[i] = table[source[i] & mask]


@numba.njit(cache=True, nogil=True)
def _present(indices: Any, count: int) -> Any:
    present, mask = np.zeros(count, np.bool_), np.uint32(count - 1)
    for index in indices.reshape(-1):
        present[index & mask] = True
    return present


@numba.njit(cache=True, nogil=True)
def _widen(extremes: Any, values: Any) -> None:
    """Update the least and greatest value. Floats from 0 up sort as their bits, and integers vectorise."""
    low, high = extremes[0], extremes[1]
    for i in range(len(values)):
        low, high = min(low, values[i]), max(high, values[i])
    extremes[0], extremes[1] = low, high
