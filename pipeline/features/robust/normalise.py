"""Gives the lungs one histogram and one spectrum, which leaves little of any tone curve or filter.

Ranks are the same under any rising tone curve. Sharpening and blurring multiply each band of spatial frequencies by a
constant, which scaling the band to a fixed energy cancels. Each step disturbs the other a little, so they alternate,
as in Heeger and Bergen's texture synthesis (SIGGRAPH 1995).
"""

import functools

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import fft

from cxrprep.pipeline.features.robust.marks import grown
from cxrprep.pipeline.readers.picture import Plane

BLANK = 0.55
"""The grey outside the lungs. It is their mean, so that their outline is faint."""
DEVIATION = 0.19
BAND_CENTRES = 2 ** np.arange(1, 6.1, 2 / 3)
"""In cycles across the picture."""
SLOPE = 0.6
"""A band's amplitude is made to fall as this power of its frequency, much as a chest's does."""
CUTOFF = 26
"""Higher frequencies are removed. A blurred or noisy film has nothing there that could be restored."""
MARGIN = 5
"""The filters also read this many pixels around the lungs. A guess at them would leave a rim that shows the blur."""
_QUANTILES = np.linspace(0, 1, 9)
"""Few, because the kinks of a tone curve add fine detail."""
_TINY = 1e-6


def normalise(image: Plane, weight: Plane) -> Plane:
    """Return a square in [0, 1] that depends on nothing further than `MARGIN` from where ``weight`` is above 0.

    Its side is a power of 2.
    """
    known, measured = grown(weight > 0, MARGIN).astype(np.float32), weight > 0.5
    if not measured.any() or np.ptp(image[measured]) < _TINY:
        return np.full_like(image, BLANK)
    # Ranking before this step too would cancel a tone curve exactly, but takes more of the disease with it.
    image = _equalise_bands(_fill(image, known), measured)
    image = _equalise_bands(_fill(_ranks(image, measured), known), measured)
    scores = (image - image[measured].mean()) / image[measured].std()
    return (BLANK + weight * DEVIATION * scores).clip(0, 1).astype(np.float32)


def _ranks(image: Plane, measured: NDArray[np.bool_]) -> Plane:
    """Return about the share of the measured pixels that are darker than each pixel, continued past 0 and 1."""
    values = np.sort(image[measured])
    knots = values[(_QUANTILES * (len(values) - 1)).astype(int)] + 1e-9 * _QUANTILES  # Strictly rising.
    span = np.ptp(knots)
    ends = np.r_[knots[0] - span, knots, knots[-1] + span]
    return np.interp(image, ends, np.r_[-0.5, _QUANTILES, 1.5]).astype(np.float32)


def _fill(image: Plane, known: Plane) -> Plane:
    """Continue the known pixels smoothly over the rest, so that the filters meet no edge (Gortler et al. 1996)."""
    if len(image) <= 2:
        return np.full_like(image, (image * known).sum() / known.sum())
    share = np.asarray(cv2.pyrDown(known), np.float32)
    mean = np.asarray(cv2.pyrDown(image * known) / np.maximum(share, _TINY), np.float32)
    coarse = _fill(mean, np.minimum(2 * share, 1))
    smooth = np.asarray(cv2.pyrUp(coarse), np.float32)
    return smooth + known * (image - smooth)


def _equalise_bands(image: Plane, measured: NDArray[np.bool_]) -> Plane:
    """Scale each band by its amplitude over the measured pixels, and remove what is above `CUTOFF`."""
    (bands, low_pass), spectrum = _filters(len(image)), fft.dctn(image)
    parts = fft.idctn(spectrum * bands, axes=(1, 2))[:, measured]
    amplitudes = np.sqrt((parts**2).mean(axis=1))
    gains = BAND_CENTRES**-SLOPE / np.maximum(amplitudes, 1e-3 * amplitudes.max())
    response = np.exp(np.einsum("b,bij->ij", np.log(gains, dtype=np.float32), bands))
    return np.asarray(fft.idctn(spectrum * response * low_pass), np.float32)


@functools.cache
def _filters(side: int) -> tuple[Plane, Plane]:
    """Return the bands' responses, which are triangles in log frequency and sum to 1, and the low pass."""
    cycles = np.hypot(*np.ogrid[:side, :side]) / 2
    octaves, centres = np.log2(cycles.clip(1)), np.log2(BAND_CENTRES)
    bands = np.array([np.interp(octaves, centres, peak) for peak in np.eye(len(centres))], np.float32)
    bands[:, 0, 0] = 0  # The mean is in no band.
    return bands, (1 / (1 + (cycles / CUTOFF) ** 8)).astype(np.float32)
