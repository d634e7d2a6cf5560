"""Local phase and energy from the monogenic signal at two scales."""

import math

import numpy as np
from numpy import float32
from numpy.typing import NDArray

from cxrprep.pipeline.features.fft import aligned, plan
from cxrprep.pipeline.features.simd import elevation, kernel

WAVELENGTHS = (25 / 1024, 75 / 1024)
"""Of the filters' peaks, as shares of the image's side."""
ALPHA = 0.2
DERIVATIVE_ORDER = 1.838
CUTOFF, CUTOFF_POWER = 0.4, 20


def band_pass(radius: NDArray[float32], wavelength: float) -> NDArray[float32]:
    """Return the alpha-scale-space derivative filter, with its low-pass, at ``radius`` cycles per pixel.

    ``q ** a * exp(a / (2 alpha) * (1 - q ** (2 alpha))) / (1 + (radius / 0.4) ** 20)`` with
    ``q = radius * wavelength``. The numerator peaks at 1, where ``q`` is 1. ``radius`` must be positive.
    """
    log_q = np.log(radius * wavelength)
    assd = np.exp(DERIVATIVE_ORDER * (log_q + (1 - np.exp(2 * ALPHA * log_q)) / (2 * ALPHA)))
    # Far below the cutoff the power would be a denormal number: slow, and nothing beside 1.
    return assd / (1 + np.exp(CUTOFF_POWER * np.log(np.maximum(radius / CUTOFF, 0.1))))


class Monogenic:
    """Filters, plans and working memory for images of one shape. Fill `image`, then call `phase_and_energy`."""

    def __init__(self, shape: tuple[int, int]) -> None:
        rows, cols = shape
        half = cols // 2 + 1
        padded = -(-half // 4) * 4  # Whole vectors of complex numbers; the padding stays zero.
        u = np.fft.rfftfreq(cols).astype(float32)
        v = np.fft.fftfreq(rows).astype(float32)
        radius = np.sqrt(u**2 + v[: rows // 2 + 1, np.newaxis] ** 2)  # Negative v mirrors these rows.
        radius[0, 0] = 1
        self._filters = [
            band_pass(radius, share * math.sqrt(rows * cols)) / float32(rows * cols) for share in WAVELENGTHS
        ]
        for response in self._filters:
            response[0, 0] = 0
        self._per_radius = 1 / radius
        # An odd filter has no real response at the Nyquist frequency.
        u[u == 0.5] = v[v == -0.5] = 0
        self._directions = (u, 0 * v), (0 * u, v)

        self._responses = [aligned(shape) for _ in range(6)]
        self.image = self._responses[0]
        self._spectrum, self._filtered, mixed = (aligned((rows, padded), "complex64") for _ in range(3))
        self._filtered[:] = mixed[:] = 0
        self._forward = plan(self.image, mixed[:, :half], axis=1), plan(mixed, self._spectrum, axis=0)
        self._down_columns = plan(self._filtered, mixed, axis=0, inverse=True)
        self._along_rows = [plan(mixed[:, :half], plane, axis=1, inverse=True) for plane in self._responses]

    def phase_and_energy(self, out: NDArray[float32]) -> None:
        """Write the phase angle, the energy times that angle, and the energy to the three planes of ``out``."""
        for transform in self._forward:
            transform()
        spectrum, filtered = self._spectrum.view(float32), self._filtered.view(float32)
        for scale, response in enumerate(self._filters):
            _filter_even(spectrum, response, filtered)
            self._invert(3 * scale)
            for plane, (u, v) in enumerate(self._directions, start=3 * scale + 1):
                _filter_odd(spectrum, response, self._per_radius, u, v, filtered)
                self._invert(plane)
        _combine(*(plane.ravel() for plane in (*self._responses, *out)))

    def _invert(self, plane: int) -> None:
        self._down_columns()
        self._along_rows[plane]()


@kernel
def _filter_even(spectrum: NDArray[float32], response: NDArray[float32], out: NDArray[float32]) -> None:
    """Multiply a spectrum, whose real and imaginary parts alternate, by a response given for v >= 0."""
    rows = len(spectrum)
    for y in range(rows):
        mirrored = min(y, rows - y)
        for x in range(response.shape[1]):
            gain, real, imaginary = response[mirrored, x], spectrum[y, 2 * x], spectrum[y, 2 * x + 1]
            out[y, 2 * x] = gain * real
            out[y, 2 * x + 1] = gain * imaginary


@kernel
def _filter_odd(
    spectrum: NDArray[float32],
    response: NDArray[float32],
    per_radius: NDArray[float32],
    u: NDArray[float32],
    v: NDArray[float32],
    out: NDArray[float32],
) -> None:
    """As `_filter_even`, times ``i (u + v) / radius``: a Riesz transform when ``u`` or ``v`` is all zeros."""
    rows = len(spectrum)
    for y in range(rows):
        mirrored, down = min(y, rows - y), v[y]
        for x in range(response.shape[1]):
            gain = response[mirrored, x] * per_radius[mirrored, x] * (u[x] + down)
            real, imaginary = spectrum[y, 2 * x], spectrum[y, 2 * x + 1]
            out[y, 2 * x] = -gain * imaginary
            out[y, 2 * x + 1] = gain * real


@kernel
def _combine(
    fine: NDArray[float32],
    fine_x: NDArray[float32],
    fine_y: NDArray[float32],
    coarse: NDArray[float32],
    coarse_x: NDArray[float32],
    coarse_y: NDArray[float32],
    phase: NDArray[float32],
    weighted: NDArray[float32],
    energy: NDArray[float32],
) -> None:
    for i in range(phase.size):
        even = fine[i] + coarse[i]
        x1, y1, x2, y2 = fine_x[i], fine_y[i], coarse_x[i], coarse_y[i]
        x, y = x1 + x2, y1 + y2
        angle = elevation(even, np.sqrt(x * x + y * y))
        signed = even - np.sqrt(x1 * x1 + y1 * y1) - np.sqrt(x2 * x2 + y2 * y2)
        phase[i], weighted[i], energy[i] = angle, signed * angle, signed
