"""From a frame's stored values to a grey picture in [0, 1] with bone bright."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cxrprep.manifests.errors import UnreadableImageError
from cxrprep.pipeline.kernels import kernel
from cxrprep.pipeline.readers import contrast
from cxrprep.pipeline.readers.greyscale import GAS, Greyscale, LookupTable, Values, Window
from cxrprep.pipeline.readers.lookup import Ramp, as_ramp, look_up
from cxrprep.pipeline.readers.options import FrameRequest, ReadSettings, View
from cxrprep.pipeline.readers.raw_frame import RawFrame, Reduction, readonly
from cxrprep.pipeline.readers.shutters import Shutter
from cxrprep.pipeline.resize import reduced_taps, resize_bands

Plane = NDArray[np.float32]

_UPRIGHT = {1: (0, 0), 2: (1, 0), 3: (0, 2), 4: (1, 2), 5: (1, 3), 6: (0, 1), 7: (1, 1), 8: (0, 3)}
"""For each EXIF orientation: whether to mirror left and right, then the quarter turns clockwise."""
_GRID = 48
"""About how many pixels along each side are sampled to judge a window."""
_BROAD_SHARE = 0.97
_CRUSHED_SHARE = 0.9
"""A radiograph's own window is passed over if it leaves this share of the anatomy only a few grey levels."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Picture:
    """A decoded frame. The greyscale pipeline is folded into one table, which is applied as it is resized."""

    pixels: NDArray[Any]
    """Indices into ``table``, of which only the low bits count; or, without a table, the brightness."""
    table: Plane | None
    shutter: Shutter | None
    mirror: bool
    turns: int
    facts: dict[str, str | int | bool]
    """How it was read. No value is taken from the header's text."""
    ramp: Ramp | None = None
    """A quicker way to the values of ``table``."""
    reduction: Reduction | None = None
    decode_finer: "Callable[[int], Picture] | None" = None
    """Where there is a ``reduction``: decodes the frame again, keeping at least that many pixels a side."""

    def with_side(self, side: int) -> "Picture":
        """Return the frame with at least ``side`` pixels a side, or else with all that it has."""
        enough = not self.reduction or self.reduction.side >= side
        return self if enough or not self.decode_finer else self.decode_finer(side)

    def grey_values(self) -> int:
        """Count the stored values that come out as neither black nor white."""
        shades = self.pixels if self.table is None else self.table
        return int(((shades > 0.5 / 255) & (shades < 254.5 / 255)).sum())

    def has_broad_extremes(self) -> bool:
        """Say whether squares of four pixels are nearly as dark and as bright as any one pixel.

        If not, a reduced picture's extremes are a thin mark or the ringing of an edge, and unlike the whole one's.
        """
        plane = self.full()

        def of_squares(pick: np.ufunc) -> Plane:
            pairs = pick(plane[1:], plane[:-1])
            return pick(pairs[:, 1:], pairs[:, :-1])

        broad = of_squares(np.minimum).max(initial=0) - of_squares(np.maximum).min(initial=1)
        return bool(broad >= _BROAD_SHARE * np.ptp(plane))

    def full(self) -> Plane:
        """Return the picture at the size that it was decoded at."""
        plane = np.empty(self.pixels.shape, np.float32)
        self._fill(0, plane)
        return self._upright(plane)

    def views(self, views: Sequence[View]) -> list[Plane]:
        """Return a new square plane for each view, all from one pass over the pixels."""
        halvings, (rows, cols) = self.reduction[:2] if self.reduction else (0, self.pixels.shape)
        targets = [
            (
                reduced_taps(rows, halvings, view.size, _margin(rows, view)),
                reduced_taps(cols, halvings, view.size, _margin(cols, view)),
            )
            for view in views
        ]
        stretch = any(view.stretch for view in views)
        extremes = np.array([1, 0], np.float32)

        def fill(top: int, band: Plane) -> None:
            self._fill(top, band)
            if stretch:
                _update_extremes(extremes.view(np.int32), band.reshape(-1).view(np.int32))

        planes = resize_bands(fill, self.pixels.shape, targets)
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
            look_up(pixels, self.table, self.ramp, band)
        if self.shutter:
            np.copyto(band, self.shutter.brightness, where=self.shutter.covered[top : top + len(band)])

    def _upright(self, plane: Plane) -> Plane:
        if not (self.mirror or self.turns):
            return plane
        return np.ascontiguousarray(np.rot90(plane[:, ::-1] if self.mirror else plane, -self.turns))


def _margin(length: int, view: View) -> int:
    return min(round(view.crop * length), (length - 1) // 2)


def apply_greyscale(raw: RawFrame, request: FrameRequest, reading: ReadSettings, file_format: str) -> Picture:
    """Run the greyscale pipeline: modality, VOI, polarity, then padding to black and the shutter."""
    greyscale = raw.greyscale
    levels = _PixelValues(raw)
    inverted = greyscale.inverted != request.invert
    flags = [*greyscale.flags, *raw.flags]
    if raw.multi_frame and request.frame is None:
        flags.append("first of several frames")

    choices = _voi_choices(greyscale, levels, request, reading, flags)
    for name, voi, optional in choices:
        if voi.usable and not (optional and _made_for_other_pixels(voi, levels)):
            brightness = _brightness(levels, greyscale, voi, inverted)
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

    mirror, turns = _UPRIGHT.get(raw.orientation, (0, 0))
    turns = (turns + request.rotate // 90) % 4
    shape = raw.reduction.whole_shape if raw.reduction else raw.pixels.shape
    rows, cols = shape[:: -1 if turns % 2 else 1]
    return Picture(
        pixels=brightness if levels.indices is None else levels.indices,
        table=None if levels.indices is None else brightness,
        ramp=None if levels.indices is None else as_ramp(brightness, voi, inverted),
        shutter=raw.shutter,
        mirror=bool(mirror),
        turns=turns,
        reduction=raw.reduction,
        facts={
            "format": file_format,
            "decoder": raw.decoder,
            "rows": rows,
            "cols": cols,
            "bits": 8 if greyscale.white == 255 else levels.bits,
            "voi": name,
            "inverted": inverted,
            "flags": "; ".join(dict.fromkeys(flags)),
        },
    )


class _PixelValues:
    """The values that the pipeline is computed on: every possible one for up to 16 bits, else the pixels."""

    def __init__(self, raw: RawFrame) -> None:
        pixels = raw.pixels
        self.bits = min(raw.bits or 64, 8 * pixels.itemsize)
        if pixels.dtype.kind in "iu" and pixels.itemsize > 2:
            pixels = _narrowed(pixels, self.bits)
        self.indices: NDArray[Any] | None = None
        self.values: Values
        if pixels.dtype.kind in "iu" and pixels.itemsize <= 2:
            self.indices = readonly(pixels).view(f"u{pixels.itemsize}")
            self.values = _all_values(min(self.bits, 16), pixels.dtype.kind == "i")
        else:
            self.values = pixels.astype(np.result_type(pixels.dtype, np.float32), copy=False)
        self.outside = raw.greyscale.outside(self.values)
        self._scale = raw.greyscale
        self._covered = raw.shutter.covered if raw.shutter else None

    @functools.cached_property
    def _in_use(self) -> NDArray[np.bool_]:
        in_use = ~self.outside
        if self.indices is not None:
            shown = self.indices if self._covered is None else readonly(self.indices[~self._covered][None])
            in_use &= _present(shown, len(self.values))
        elif self._covered is not None:
            in_use &= ~self._covered
        if not in_use.any():
            raise UnreadableImageError("every pixel is padding")
        return in_use

    def inside(self, results: Values) -> Values:
        """Return the results for those values that occur in the picture, neither as padding nor covered."""
        return results[self._in_use]

    def _sample(self, results: Values) -> Values:
        """Return the results for a grid of the pixels that `inside` counts."""
        if self.indices is None:
            sample, hidden = _grid(results), _grid(self.outside)
        else:
            patterns = _grid(self.indices) & (len(results) - 1)
            sample, hidden = results[patterns], self.outside[patterns]
        return sample[~hidden if self._covered is None else ~(hidden | _grid(self._covered))]

    @functools.cached_property
    def present(self) -> Values:
        """The modality values that `inside` counts."""
        return self._scale.modality(self.inside(self.values))

    @functools.cached_property
    def anatomy(self) -> Values:
        """A sorted sample of the modality values, without markers and blanked borders."""
        return contrast.anatomy(np.sort(self._scale.modality(self._sample(self.values))))

    @functools.cached_property
    def hounsfield(self) -> bool:
        """Whether this is CT in Hounsfield units. Where the header leaves that open, gas and tissue show it."""
        if self._scale.hounsfield is None:
            return bool(self.present.min() < GAS < self.present.max())
        return self._scale.hounsfield

    def nearly_constant(self, brightness: Plane) -> bool:
        """Tell from a grid of pixels whether 99% of the picture lies within two grey levels of 255."""
        sample = np.sort(self._sample(brightness))
        spare = len(sample) // 100 + 1
        return not len(sample) or bool((sample[-spare:] - sample[:spare]).min() < 2 / 255)


def _made_for_other_pixels(voi: Window | LookupTable, levels: _PixelValues) -> bool:
    """Whether it was made for other pixels. A CT window is meant to show one tissue, and may crush the rest."""
    return contrast.crushes(voi, levels.anatomy, share=1 if levels.hounsfield else _CRUSHED_SHARE)


def _narrowed(pixels: NDArray[Any], bits: int) -> NDArray[Any]:
    """Keep the low ``bits`` of wide integers, in a 16-bit type if they fit one."""
    if spare := 8 * pixels.itemsize - bits:
        pixels = pixels << spare >> spare
    low, high = int(pixels.min()), int(pixels.max())
    if low >= 0 and high < 2**16:
        return pixels.astype(np.uint16)
    return pixels.astype(np.int16) if low >= -(2**15) and high < 2**15 else pixels


def _grid(image: NDArray[Any]) -> NDArray[Any]:
    return image[:: max(image.shape[0] // _GRID, 1), :: max(image.shape[1] // _GRID, 1)]


@functools.cache
def _all_values(bits: int, signed: bool) -> Values:
    """Return the stored value that each pattern of ``bits`` bits stands for."""
    values = np.arange(2**bits, dtype=np.float32)
    if signed:
        values[2 ** (bits - 1) :] -= 2**bits
    return readonly(values)


def _voi_choices(
    greyscale: Greyscale, levels: _PixelValues, request: FrameRequest, reading: ReadSettings, flags: list[str]
) -> Iterator[tuple[str, Window | LookupTable, bool]]:
    """Yield the VOI transforms to try, each with its name and whether it may be passed over."""
    own: dict[str, Window | LookupTable] = {
        f"table:{n}": table for n, table in enumerate(greyscale.tables, 1)
    }
    own |= {f"window:{n}": window for n, window in enumerate(greyscale.windows, 1)}
    chosen = request.window or (reading.window_for_ct() if levels.hounsfield else None)
    if greyscale.hounsfield is None and not levels.hounsfield:
        flags.append("CT not in Hounsfield units")
    if chosen:
        function = "LINEAR" if chosen[1] >= 1 and levels.indices is not None else "LINEAR_EXACT"
        yield "override" if request.window else "ct", Window(*chosen, function), False
    elif reading.voi in own:
        yield reading.voi, own[reading.voi], False
    elif reading.voi != "range":
        if reading.voi != "auto" and own:
            raise UnreadableImageError(f"it has no VOI {reading.voi}, only {', '.join(own)}")
        yield from ((name, voi, True) for name, voi in own.items())
        if greyscale.white:
            yield "none", Window.between(0, greyscale.white), False
    extremes = float(levels.present.min()), float(levels.present.max())
    if extremes[0] == extremes[1]:
        raise UnreadableImageError("every pixel has the same value")
    if (ends := contrast.robust_range(levels.present, levels.anatomy)) != extremes:
        flags.append("outliers clipped")
    yield "range", Window.between(*ends), False


def _brightness(
    levels: _PixelValues, greyscale: Greyscale, voi: Window | LookupTable, inverted: bool
) -> Plane:
    with np.errstate(invalid="ignore", over="ignore"):
        brightness = voi(greyscale.modality(levels.values)).astype(np.float32, order="C", copy=False)
    if inverted:
        np.subtract(1, brightness, out=brightness)
    brightness[levels.outside] = 0
    return brightness


@kernel
def _present(indices: Any, count: int) -> Any:
    present, mask = np.zeros(count, np.bool_), np.uint32(count - 1)
    for index in indices.reshape(-1):
        present[index & mask] = True
    return present


@kernel
def _update_extremes(extremes: Any, values: Any) -> None:
    """Update the least and greatest value. Floats from 0 up sort as their bits, and integers vectorise."""
    low, high = extremes[0], extremes[1]
    for i in range(len(values)):
        low, high = min(low, values[i]), max(high, values[i])
    extremes[0], extremes[1] = low, high
