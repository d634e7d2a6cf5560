"""The moments' integrals on a polar grid: sample rings, FFT round each, then sum over the radius.

Rings lie at Gauss-Legendre radii. Their angles are evenly spaced from half a step, so the grid has all the
symmetries of the square, and inner rings have fewer. Two neighbouring rings share one complex FFT, as its real
and imaginary parts.
"""

import itertools
from typing import Any

import numpy as np
from numpy import float32, uint32, uint64
from numpy.typing import NDArray
from scipy.special import roots_legendre

from cxrprep.pipeline.features.fft import aligned, padded_width, plan, workspace
from cxrprep.pipeline.features.pzm.basis import half_side, norm, radial
from cxrprep.pipeline.features.simd import inline, kernel


def integrator(size: int, order: int, mapping: str, rings: int) -> "Integrator":
    """Return this thread's `Integrator` for these settings."""
    return workspace(Integrator, size, order, mapping, rings, pixels=(size**2 + 16 * rings**2) // 16)


def _radial_rule(rings: int, edge: float) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return Gauss-Legendre radii and weights on [0, 1], in two intervals if rings leave the image at ``edge``."""
    outer = 0 if edge == 1 else rings // 3
    radii, weights = [], []
    for start, stop, count in ((0, edge, rings - outer), (edge, 1, outer)):
        if count:
            nodes, shares = roots_legendre(count)
            radii.append(start + (stop - start) * (nodes + 1) / 2)
            weights.append((stop - start) * shares / 2)
    return np.concatenate(radii), np.concatenate(weights)


def _fast_length(least: float) -> int:
    """Return the first of 32, 40, 48, 64, 80, 96, 128, ... that is ``least`` or more."""
    lengths = (base << shift for shift in itertools.count() for base in (32, 40, 48))
    return next(length for length in lengths if length >= least)


def _share_inside(
    radius: NDArray[np.float64], angle: NDArray[np.float64], step: float
) -> NDArray[np.float64]:
    """Return how much of each arc of ``step`` radians, in the first quadrant, lies within the square [-1, 1]^2."""
    edge = np.arccos(1 / np.maximum(radius, 1))
    overlap = np.minimum(angle + step / 2, np.pi / 2 - edge) - np.maximum(angle - step / 2, edge)
    return np.maximum(overlap / step, 0)


class Integrator:
    """Tables, plans and working memory for one image size, order and grid."""

    def __init__(self, size: int, order: int, mapping: str, rings: int) -> None:
        radii, weights = _radial_rule(rings, half_side(mapping))
        lengths = np.array([_fast_length(4 * max(rings * outer, order + 1)) for outer in radii[1::2]])
        self._starts = np.concatenate([[0], lengths.cumsum()])
        samples, spectra = (aligned(int(self._starts[-1]), "complex64") for _ in range(2))
        self._samples, self._spectra = samples.view(float32), spectra

        self._transforms, corners, blends = [], [], []
        for length, same_length in itertools.groupby(
            range(len(lengths)), key=lambda pair: int(lengths[pair])
        ):
            pairs = list(same_length)
            first, stop = pairs[0], pairs[-1] + 1
            band = slice(self._starts[first], self._starts[stop])
            source, target = samples[band].reshape(-1, length), spectra[band].reshape(-1, length)
            self._transforms.append(plan(source, target, axis=1))
            corner, blend = _bilinear_table(radii[2 * first : 2 * stop] / half_side(mapping), length, size)
            corners.append(corner)
            blends.append(blend)
        self._corners, self._blends = np.concatenate(corners), np.concatenate(blends)

        repetitions = np.arange(order + 1)
        self._half_steps = np.exp(-1j * np.pi * repetitions / lengths[:, np.newaxis]).astype(np.complex64)
        area = radii * weights * 2 * np.pi / lengths.repeat(2)
        self._radial = np.array(
            [
                (norm(p, m) * area * polynomial).astype(float32)
                for m in range(order + 1)
                for p, polynomial in enumerate(radial(order, m, radii), start=m)
            ]
        )
        self._radial[abs(self._radial) < 1e-20] = 0  # Denormal products are slow.
        self._harmonics = aligned((order + 1, 2, rings))
        # One straight copy fetches an image from memory far sooner than the rings' scattered reads would.
        self._image = aligned((size, padded_width(size)))

    def __call__(self, image: NDArray[Any], out: NDArray[float32]) -> None:
        """Write the signed moments of one image to ``out``."""
        self._image[:, : len(image)] = image
        _sample(self._image, self._starts, self._corners, self._blends, self._samples)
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


@inline
def _blend(
    upper: NDArray[float32],
    lower: NDArray[float32],
    at: uint64,
    a: float32,
    b: float32,
    c: float32,
    d: float32,
) -> float32:
    return a * upper[at] + b * upper[at + uint64(1)] + c * lower[at] + d * lower[at + uint64(1)]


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
    one, down, last = uint64(1), uint64(image.shape[1]), uint64(len(image) - 2)
    upper = image.ravel()
    lower = upper[down:]
    for pair in range(len(starts) - 1):
        start, half = uint64(2 * starts[pair]), uint64(starts[pair + 1] - starts[pair])
        entry = uint64(starts[pair] // 2)
        for i in range(half >> one):
            k = entry + uint64(i)
            top, right = corners[k, 0] * down, uint64(corners[k, 1])
            bottom, left = last * down - top, last - right
            a, b, c, d = blends[k, 0], blends[k, 1], blends[k, 2], blends[k, 3]
            onward, back = start + uint64(i), start + half - one - (uint64(i) ^ one)
            samples[onward] = _blend(upper, lower, top + right, a, b, c, d)
            samples[back] = _blend(upper, lower, top + left, b, a, d, c)
            samples[onward + half] = _blend(upper, lower, bottom + left, d, c, b, a)
            samples[back + half] = _blend(upper, lower, bottom + right, c, d, a, b)


@kernel
def _project(
    spectra: NDArray[np.complex64],
    starts: NDArray[np.int64],
    half_steps: NDArray[np.complex64],
    harmonics: NDArray[float32],
    table: NDArray[float32],
    out: NDArray[float32],
) -> None:
    """Separate each pair of rings into cosine and sine sums, and weigh those by the radial table."""
    orders, _, rings = harmonics.shape
    half = float32(0.5)
    for pair in range(rings // 2):
        start, stop = starts[pair], starts[pair + 1]
        for m in range(orders):
            plus, minus = spectra[start + m], spectra[stop - m if m else start].conjugate()
            inner, outer = (plus + minus) * half_steps[pair, m], (plus - minus) * half_steps[pair, m]
            ring = 2 * pair
            harmonics[m, 0, ring], harmonics[m, 1, ring] = half * inner.real, -half * inner.imag
            harmonics[m, 0, ring + 1], harmonics[m, 1, ring + 1] = half * outer.imag, half * outer.real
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
