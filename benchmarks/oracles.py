"""MF and the pseudo-Zernike moments written straight from their definitions, in float64, sharing no product code.

The tests check against them, and the benchmarks time against them.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import fft, ndimage, special

Floats = NDArray[np.float64]

HALF_SIDES = {"over": 1.0, "inside": 0.5**0.5}


def _unit(values: Floats) -> Floats:
    span = values.max() - values.min()
    return np.zeros_like(values) if span <= 1e-6 * abs(values).max() else (values - values.min()) / span


def literal_multi_feature(image: ArrayLike) -> Floats:
    """Return (LwPA, LPE, ELEA) with plain NumPy and SciPy, keeping nothing between calls."""
    plane = _unit(np.asarray(image, np.float64))
    if not plane.any():
        return np.zeros((3, *plane.shape))
    rows, cols = plane.shape
    u, v = np.meshgrid(fft.fftfreq(cols), fft.fftfreq(rows))
    r = np.hypot(u, v)
    riesz_x, riesz_y = (1j * axis / np.where(r == 0, 1, r) for axis in (u, v))
    if cols % 2 == 0:
        riesz_x[:, cols // 2] = 0
    if rows % 2 == 0:
        riesz_y[rows // 2] = 0

    spectrum = fft.fft2(plane - plane.mean())
    even, odd_x, odd_y, energy = np.zeros((4, rows, cols))
    for wavelength in (25, 75):
        q = r * wavelength * np.sqrt(rows * cols) / 1024
        band = spectrum * (q**1.838 * np.exp(1.838 / 0.4 * (1 - q**0.4)) / (1 + (r / 0.4) ** 20))
        e, ox, oy = (fft.ifft2(filtered).real for filtered in (band, band * riesz_x, band * riesz_y))
        even, odd_x, odd_y = even + e, odd_x + ox, odd_y + oy
        energy = energy + e - np.sqrt(ox**2 + oy**2)
    phase = np.arctan2(even, np.sqrt(odd_x**2 + odd_y**2))

    g = _unit(energy)
    rho = g.mean()
    bound = np.minimum(1, np.maximum((rho - g) / max(rho - 30 / 255, 1 / 255), (g - rho) / (300 / 255 - rho)))
    first = ndimage.minimum_filter(ndimage.maximum_filter(bound, 3, mode="nearest"), 3, mode="nearest")

    offsets = [(-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1)]
    kernels = np.zeros((8, 3, 3))
    for j in range(8):
        for n, (dy, dx) in enumerate(offsets):
            kernels[j, dy + 1, dx + 1] = (5 if (n - j) % 8 < 3 else -3) / np.sqrt(120)
    weights = [np.exp(-3 * ndimage.correlate(g, kernel, mode="wrap") ** 2) for kernel in kernels]
    power = sum(abs(fft.fft2(kernel, (rows, cols))) ** 2 for kernel in kernels)

    t = first
    for beta in 2 ** (1.5 * np.arange(6)):
        right_side = 2 / beta * first
        for kernel, weight in zip(kernels, weights, strict=True):
            d = ndimage.correlate(t, kernel, mode="wrap")
            shrunk = np.sign(d) * np.maximum(abs(d) - weight / (8 * beta), 0)
            right_side = right_side + ndimage.convolve(shrunk, kernel, mode="wrap")
        t = abs(fft.ifft2(fft.fft2(right_side) / (2 / beta + power)))

    elea = np.clip((g - rho) / np.maximum(t, 1e-4) ** 0.85 + rho, 0, 1)
    return np.stack([_unit(phase), _unit(energy * phase), elea])


def _normalised_radial(p: int, m: int, r: Floats) -> Floats:
    return (
        np.sqrt((2 if m else 1) * (p + 1) / np.pi)
        * r**m
        * special.eval_jacobi(p - m, 0, 2 * m + 1, 2 * r - 1)
    )


def pixel_basis(size: int, order: int, mapping: str = "over") -> NDArray[np.float32]:
    """Return the (size * size, F) matrix whose product with a flattened image is the moments' pixel sum."""
    half = HALF_SIDES[mapping]
    steps = half * np.arange(1 - size, size, 2) / size
    x, y = (axis.ravel() for axis in np.meshgrid(steps, -steps))
    r, theta = np.hypot(x, y), np.arctan2(y, x)
    radii, ring = np.unique(r, return_inverse=True)
    basis = np.empty(((order + 1) ** 2, size * size), np.float32)
    for m in range(order + 1):
        sine, cosine = np.sin(m * theta), np.cos(m * theta)
        for p in range(m, order + 1):
            profile = ((radii <= 1) * _normalised_radial(p, m, radii) * (2 * half / size) ** 2)[ring]
            basis[p * p + p - m] = profile * sine
            basis[p * p + p + m] = profile * cosine
    return basis.T


def fine_moments(
    images: ArrayLike, order: int = 19, mapping: str = "over", rings: int = 768, angles: int = 3072
) -> Floats:
    """Return the moments of (..., N, N) images as integrals of their bilinear interpolants on a fine polar grid."""
    stack = np.asarray(images, np.float64)
    size = stack.shape[-1]
    nodes, weights = special.roots_legendre(rings)
    r, theta = (nodes + 1) / 2, 2 * np.pi * np.arange(angles) / angles
    x, y = (np.outer(r, wave(theta)) / HALF_SIDES[mapping] for wave in (np.cos, np.sin))
    where = np.stack([(size - 1 - size * y) / 2, (size - 1 + size * x) / 2])
    in_image = np.maximum(abs(x), abs(y)) <= 1
    harmonics = np.array(
        [
            fft.rfft(in_image * ndimage.map_coordinates(image, where, order=1, mode="nearest"))[
                :, : order + 1
            ].copy()
            for image in stack.reshape(-1, size, size)
        ]
    )
    moments = np.empty((len(harmonics), (order + 1) ** 2))
    for p in range(order + 1):
        for m in range(p + 1):
            value = harmonics[:, :, m] @ (_normalised_radial(p, m, r) * r * weights * np.pi / angles)
            moments[:, p * p + p - m] = -value.imag
            moments[:, p * p + p + m] = value.real
    return moments.reshape(*stack.shape[:-2], -1)


def relative_error(found: ArrayLike, expected: ArrayLike) -> Floats:
    """Return the relative L2 distance along the last axis."""
    return np.linalg.norm(np.subtract(found, expected), axis=-1) / np.linalg.norm(expected, axis=-1)
