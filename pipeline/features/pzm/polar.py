"""The moments' integrals on a polar grid: sample rings, FFT round each, then sum over the radius.

Rings lie at Gauss-Legendre radii. Their angles are evenly spaced from half a step, so the grid has all the
symmetries of the square, and inner rings have fewer. Two neighbouring rings share one complex FFT, as its real
and imaginary parts.
"""

import itertools
import math
from typing import Any

import numpy as np
from numpy import float32, uint32
from numpy.typing import NDArray
from scipy.special import roots_legendre

from cxrprep.pipeline.features.fft import aligned, plan, workspace
from cxrprep.pipeline.features.pzm.basis import half_side, norm, radial
from cxrprep.pipeline.features.simd import kernel


def grid_size(size: int, order: int, mapping: str, fineness: float) -> tuple[int, int]:
    """Return the number of rings, which is even, and the least number of angles on the rim."""
    rings = fineness * max(size / 2 / half_side(mapping), 128) * math.sqrt(max(order + 1, 20) / 20)
    rings = max(rings, order + 2)
    return 2 * math.ceil(rings / 2), math.ceil(4 * rings)


def integrator(size: int, order: int, mapping: str, fineness: float) -> "Integrator":
    """Return this thread's `Integrator` for these settings."""
    rings, angles = grid_size(size, order, mapping, fineness)
    return workspace(Integrator, size, order, mapping, rings, angles, pixels=rings * angles // 4)


def _fast_length(least: float) -> int:
    """Return the first of 16, 24, 32, 48, 64, ... that is ``least`` or more."""
    power = max(16, 1 << math.ceil(math.log2(least)))
    return 3 * power // 4 if 3 * power // 4 >= max(least, 16) else power


def _share_inside(
    radius: NDArray[np.float64], angle: NDArray[np.float64], step: float
) -> NDArray[np.float64]:
    """Return how much of each arc of ``step`` radians, in the first quadrant, lies within the square [-1, 1]^2."""
    edge = np.arccos(1 / np.maximum(radius, 1))
    overlap = np.minimum(angle + step / 2, np.pi / 2 - edge) - np.maximum(angle - step / 2, edge)
    return np.maximum(overlap / step, 0)


class Integrator:
    """Tables, plans and working memory for one image size, order and grid."""

    def __init__(self, size: int, order: int, mapping: str, rings: int, angles: int) -> None:
        nodes, weights = roots_legendre(rings)
        radii = (nodes + 1) / 2
        lengths = np.array([_fast_length(max(angles * outer, 4 * (order + 1))) for outer in radii[1::2]])
        self._starts = np.concatenate([[0], lengths.cumsum()])
        samples, spectra = (aligned(int(self._starts[-1]), "complex64") for _ in range(2))
        self._samples, self._spectra = samples.view(float32), spectra

        self._transforms, corners, blends = [], [], []
        for length, run in itertools.groupby(range(len(lengths)), key=lambda pair: int(lengths[pair])):
            pairs = list(run)
            first, stop = pairs[0], pairs[-1] + 1
            band = slice(self._starts[first], self._starts[stop])
            self._transforms.append(
                plan(samples[band].reshape(-1, length), spectra[band].reshape(-1, length), axis=1)
            )
            corner, blend = _bilinear_table(radii[2 * first : 2 * stop] / half_side(mapping), length, size)
            corners.append(corner)
            blends.append(blend)
        self._corners, self._blends = np.concatenate(corners), np.concatenate(blends)

        repetitions = np.arange(order + 1)
        self._half_steps = np.exp(-1j * np.pi * repetitions / lengths[:, np.newaxis]).astype(np.complex64)
        area = radii * weights * np.pi / lengths.repeat(2)
        self._radial = np.array(
            [
                (norm(p, m) * area * polynomial).astype(float32)
                for m in range(order + 1)
                for p, polynomial in enumerate(radial(order, m, radii), start=m)
            ]
        )
        self._radial[abs(self._radial) < 1e-20] = 0  # Denormal products are slow.
        self._harmonics = aligned((order + 1, 2, rings))

    def __call__(self, image: NDArray[Any], out: NDArray[float32]) -> None:
        """Write the signed moments of one image to ``out``."""
        _sample(np.require(image, float32, "CAWE"), self._starts, self._corners, self._blends, self._samples)
        for transform in self._transforms:
            transform()
        _project(self._spectra, self._starts, self._half_steps, self._harmonics, self._radial, out)


def _bilinear_table(
    radii: NDArray[np.float64], length: int, size: int
) -> tuple[NDArray[uint32], NDArray[float32]]:
    """Return the top left pixel (n, 2) and four weights (n, 4) of each sample in the rings' first quadrant.

    ``radii`` are in half sides of the image. Samples are listed by pair of rings, angle and ring.
    """
    step = 2 * np.pi / length
    radius, angle = radii.reshape(-1, 1, 2), step * (np.arange(length // 4)[:, np.newaxis] + 0.5)
    centre, reach = (size - 1) / 2, radius * size / 2
    y = np.maximum(centre - reach * np.sin(angle), 0).ravel()
    x = np.minimum(centre + reach * np.cos(angle), size - 1).ravel()
    row, col = np.minimum(y, size - 2).astype(uint32), np.minimum(x, size - 2).astype(uint32)
    down, right = (y - row).astype(float32), (x - col).astype(float32)
    share = _share_inside(radius, angle, step).astype(float32).ravel()
    upper, lower = share * (1 - down), share * down
    blend = [upper * (1 - right), upper * right, lower * (1 - right), lower * right]
    return np.stack([row, col], axis=1), np.stack(blend, axis=1)


@kernel
def _sample(
    image: NDArray[float32],
    starts: NDArray[np.int64],
    corners: NDArray[uint32],
    blends: NDArray[float32],
    samples: NDArray[float32],
) -> None:
    """Interpolate every ring. A sample's three mirror images share its weights."""
    # Unsigned indices spare the test for negative ones.
    one, last = np.uint64(1), np.uint64(len(image) - 1)
    for pair in range(len(starts) - 1):
        start, half = np.uint64(2 * starts[pair]), np.uint64(starts[pair + 1] - starts[pair])
        entry = np.uint64(starts[pair] // 2)
        for i in range(half >> one):
            k = entry + np.uint64(i)
            top, left = np.uint64(corners[k, 0]), np.uint64(corners[k, 1])
            a, b, c, d = blends[k, 0], blends[k, 1], blends[k, 2], blends[k, 3]
            y0, y1, y2, y3 = top, top + one, last - top, last - top - one
            x0, x1, x2, x3 = left, left + one, last - left, last - left - one
            onward, back = start + np.uint64(i), start + half - one - (np.uint64(i) ^ one)
            samples[onward] = a * image[y0, x0] + b * image[y0, x1] + c * image[y1, x0] + d * image[y1, x1]
            samples[back] = a * image[y0, x2] + b * image[y0, x3] + c * image[y1, x2] + d * image[y1, x3]
            onward, back = onward + half, back + half
            samples[onward] = a * image[y2, x2] + b * image[y2, x3] + c * image[y3, x2] + d * image[y3, x3]
            samples[back] = a * image[y2, x0] + b * image[y2, x1] + c * image[y3, x0] + d * image[y3, x1]


@kernel
def _project(
    spectra: NDArray[np.complex64],
    starts: NDArray[np.int64],
    half_steps: NDArray[np.complex64],
    harmonics: NDArray[float32],
    table: NDArray[float32],
    out: NDArray[float32],
) -> None:
    """Part each pair of rings into cosine and sine sums, and weigh those by the radial table."""
    orders, _, rings = harmonics.shape
    half = float32(0.5)
    for pair in range(rings // 2):
        start, stop = starts[pair], starts[pair + 1]
        for m in range(orders):
            plus, minus = spectra[start + m], spectra[stop - m if m else start].conjugate()
            inner, outer = (plus + minus) * half_steps[pair, m], (plus - minus) * half_steps[pair, m]
            harmonics[m, 0, 2 * pair], harmonics[m, 1, 2 * pair] = half * inner.real, -half * inner.imag
            harmonics[m, 0, 2 * pair + 1], harmonics[m, 1, 2 * pair + 1] = (
                half * outer.imag,
                half * outer.real,
            )
    entry = 0
    for m in range(orders):
        for p in range(m, orders):
            cosine = sine = float32(0)
            for ring in range(rings):
                cosine += table[entry, ring] * harmonics[m, 0, ring]
                sine += table[entry, ring] * harmonics[m, 1, ring]
            out[p * p + p - m] = sine
            out[p * p + p + m] = cosine
            entry += 1
