"""The nine operations, on a square image in [0, 1]."""

import functools
import math
from typing import Any

import cv2
import numpy as np
from numpy import float32, uint16
from numpy.typing import NDArray
from scipy.special import ndtri

from cxrprep.pipeline.features.simd import clip, exp2, kernel, log2

SPECKLE_VARIANCE = 0.05
SALT_AND_PEPPER_DENSITY = 0.05
GAUSSIAN_VARIANCE = 0.01
LONGEST_SHIFT = 15 / 256
"""As a share of the side."""
LEVELS = 1 << 16
"""Each pixel's noise comes from 16 random bits, so one 64-bit draw serves four pixels."""


class Augmenter:
    """Makes the variants of one image. Each method is an operation, whose result lasts until the next."""

    def __init__(self, image: NDArray[Any], seed: int) -> None:
        self._image = np.array(image, float32, order="C")
        self._out = np.empty_like(self._image)
        self._seed = int(seed) % 2**128

    def apply(self, operation: str, amount: float | None, index: int) -> NDArray[float32]:
        """Return a variant. Without an amount, its random numbers depend on the seed and ``index`` alone."""
        if operation == "original":
            return self._image
        if amount is None:
            getattr(self, operation)(np.random.SFC64(np.random.SeedSequence(self._seed, spawn_key=[index])))
        else:
            getattr(self, operation)(amount)
        return self._out

    def speckle(self, bits: np.random.BitGenerator) -> None:
        """``g (1 + n)``, with n uniform about 0."""
        _speckle(self._image.ravel(), self._draw(bits), self._out.ravel())

    def salt_and_pepper(self, bits: np.random.BitGenerator) -> None:
        """Some pixels become 0, and as many become 1."""
        _salt_and_pepper(self._image.ravel(), self._draw(bits), self._out.ravel())

    def gaussian(self, bits: np.random.BitGenerator) -> None:
        """``g + n``, with n normal about 0."""
        _add_noise(self._image.ravel(), self._draw(bits), _normal_quantiles(), self._out.ravel())

    def horizontal_shear(self, k: float) -> None:
        """``x' = x + k y``, with y upwards."""
        self._warp(1, k, 0, 1)

    def vertical_shear(self, k: float) -> None:
        """``y' = y + k x``."""
        self._warp(1, 0, k, 1)

    def rotation(self, degrees: float) -> None:
        """Anticlockwise."""
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        self._warp(cos, -sin, sin, cos)

    def gamma(self, exponent: float) -> None:
        """``g ** exponent``."""
        _power(self._image.ravel(), float32(exponent), self._out.ravel())

    def translation(self, bits: np.random.BitGenerator) -> None:
        """By whole pixels, uniformly on each axis."""
        size = len(self._image)
        longest = max(1, round(LONGEST_SHIFT * size))
        shifts = [int(draw) % (2 * longest + 1) - longest for draw in bits.random_raw(2)]
        target = tuple(slice(max(shift, 0), size + min(shift, 0)) for shift in shifts)
        source = tuple(slice(max(-shift, 0), size + min(-shift, 0)) for shift in shifts)
        self._out.fill(0)
        self._out[target] = self._image[source]

    def scaling(self, factor: float) -> None:
        """Enlarges when ``factor`` is above 1."""
        self._warp(factor, 0, 0, factor)

    def _draw(self, bits: np.random.BitGenerator) -> NDArray[uint16]:
        return bits.random_raw(-(-self._image.size // 4)).view(uint16)

    def _warp(self, xx: float, xy: float, yx: float, yy: float) -> None:
        """Move (x, y) to (xx x + xy y, yx x + yy y) about the centre: bilinear, filling with 0."""
        centre = (len(self._image) - 1) / 2
        # OpenCV's y points down.
        matrix = np.array([[xx, -xy, centre * (1 - xx + xy)], [-yx, yy, centre * (1 + yx - yy)]])
        cv2.warpAffine(self._image, matrix, self._image.shape, dst=self._out, flags=cv2.INTER_LINEAR)
        self._out.clip(0, 1, out=self._out)


@functools.cache
def _normal_quantiles() -> NDArray[float32]:
    return (math.sqrt(GAUSSIAN_VARIANCE) * ndtri((np.arange(LEVELS) + 0.5) / LEVELS)).astype(float32)


@kernel
def _speckle(image: NDArray[float32], draws: NDArray[uint16], out: NDArray[float32]) -> None:
    step = float32(math.sqrt(12 * SPECKLE_VARIANCE) / LEVELS)
    for i in range(image.size):
        noise = step * (float32(draws[i]) - float32((LEVELS - 1) / 2))
        out[i] = clip(image[i] * (float32(1) + noise), float32(0), float32(1))


@kernel
def _salt_and_pepper(image: NDArray[float32], draws: NDArray[uint16], out: NDArray[float32]) -> None:
    each = int(LEVELS * SALT_AND_PEPPER_DENSITY / 2)
    for i in range(image.size):
        value, draw = image[i], draws[i]
        out[i] = float32(0) if draw < each else float32(1) if draw >= LEVELS - each else value


@kernel
def _add_noise(
    image: NDArray[float32], draws: NDArray[uint16], quantiles: NDArray[float32], out: NDArray[float32]
) -> None:
    for i in range(image.size):
        out[i] = quantiles[draws[i]]
    for i in range(image.size):
        out[i] = clip(image[i] + out[i], float32(0), float32(1))


@kernel
def _power(image: NDArray[float32], exponent: float32, out: NDArray[float32]) -> None:
    least = float32(1e-20)
    for i in range(image.size):
        value = clip(image[i], least, float32(1))
        out[i] = min(exp2(exponent * log2(value)), float32(1)) if value > least else float32(0)
