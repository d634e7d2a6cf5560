"""The steps of MF, from a grey plane to three channels."""

import math
from typing import Any

import cv2
import numpy as np
from numpy import float32
from numpy.typing import NDArray

from cxrprep.pipeline.features.checks import require_finite
from cxrprep.pipeline.features.fft import workspace
from cxrprep.pipeline.features.mf.monogenic import Monogenic
from cxrprep.pipeline.features.mf.transmission import Regulariser
from cxrprep.pipeline.features.simd import clip, exp2, kernel, log2

DARKEST, BRIGHTEST = 30 / 255, 300 / 255
"""C0 and C1, the bounds on the radiance (Meng et al. 2013)."""
LEAST_TRANSMISSION = 1e-4
ATTENUATION = 0.85
FLAT = 1e-6
"""A plane whose range is at most this share of its values holds only rounding errors."""


def enhance(image: NDArray[Any]) -> NDArray[float32]:
    """Return (LwPA, LPE, ELEA) for a real (H, W) array."""
    low, high = float(image.min()), float(image.max())
    require_finite("image", [low, high])
    if _is_flat(low, high):
        return np.zeros((3, *image.shape), float32)
    monogenic, regulariser = workspace(_make_filters, image.shape, pixels=image.size)

    # Centred in the image's own precision, so that a large offset costs no digits; halved against overflow.
    centred = np.subtract(image, low / 2 + high / 2, dtype=np.result_type(image, float32))
    np.divide(centred, max(high / 2 - low / 2, np.finfo(centred.dtype).tiny.item()), out=monogenic.image)
    monogenic.image -= monogenic.image.mean()

    channels = np.empty((3, *image.shape), float32)
    monogenic.phase_and_energy(channels)
    for channel in channels:
        _stretch(channel)

    energy = channels[2]
    ambient = energy.mean()
    first = monogenic.image  # Free again, so it holds the first estimate of the transmission.
    _boundary_constraint(energy.ravel(), ambient, first.ravel())
    cv2.morphologyEx(first, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8), dst=first)
    _recover(energy.ravel(), ambient, regulariser.refine(first, energy).ravel())
    return channels


def _make_filters(shape: tuple[int, int]) -> tuple[Monogenic, Regulariser]:
    return Monogenic(shape), Regulariser(shape)


def _is_flat(low: float, high: float) -> bool:
    return high - low <= FLAT * max(abs(low), abs(high))


def _stretch(plane: NDArray[float32]) -> None:
    """Map the least value to 0 and the greatest to 1, in place; a flat plane becomes 0."""
    low, high = plane.min(), plane.max()
    plane -= low
    plane /= math.inf if _is_flat(float(low), float(high)) else high - low


@kernel
def _boundary_constraint(energy: NDArray[float32], ambient: float32, bound: NDArray[float32]) -> None:
    """Write the least transmission that keeps each pixel's radiance between C0 and C1."""
    below = float32(1 / max(float(ambient) - DARKEST, 1 / 255))
    above = float32(1 / (BRIGHTEST - ambient))
    for i in range(energy.size):
        excess = energy[i] - ambient
        bound[i] = clip(excess * above, -excess * below, float32(1))


@kernel
def _recover(energy: NDArray[float32], ambient: float32, transmission: NDArray[float32]) -> None:
    """Replace the energy g by ``clip((g - rho) / max(|t|, epsilon) ** delta + rho, 0, 1)``."""
    for i in range(energy.size):
        gain = exp2(float32(-ATTENUATION) * log2(max(abs(transmission[i]), float32(LEAST_TRANSMISSION))))
        energy[i] = clip((energy[i] - ambient) * gain + ambient, float32(0), float32(1))
