"""Contextual regularisation of the transmission (Meng et al. 2013), by six passes of variable splitting.

Each pass solves ``(lambda / beta + sum_j D_j' D_j) t = b`` with a periodic boundary. After an FFT along the
rows, that is a five-diagonal system down each column of the spectrum. It factors into one recursive filter
that runs down and one that runs up, which cost a fraction of the two column FFTs that they replace.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32
from numpy.typing import NDArray

from cxrprep.pipeline.features.fft import aligned, padded_width, plan
from cxrprep.pipeline.features.mf import kirsch
from cxrprep.pipeline.features.simd import kernel

LAMBDA = 2
BETAS = tuple(2 ** (1.5 * step) for step in range(6))


class Recursion(NamedTuple):
    """``y[n] = gain * x[n] - last * y[n - 1] - before_last * y[n - 2]``, for each real column of a spectrum."""

    gain: NDArray[float32]
    last: NDArray[float32]
    before_last: NDArray[float32]
    run_up: NDArray[np.int64]
    """How many of the leading columns still feel a row that lies 1, 2, ... rows back."""


def factorise(power: NDArray[np.float64], scale: float) -> Recursion:
    """Return the filter that, run both ways, divides by ``scale * (a0 + 2 a1 cos(w) + 2 a2 cos(2 w))``.

    ``power`` is (3, columns): that positive polynomial at w = 0, pi / 2 and pi.
    """
    # Write it as |b0 + b1 z + b2 z^2|^2. At z = 1 and z = -1 that gives b1 and b0 + b2; and b0 b2 = a2.
    a2 = (power[0] + power[2] - 2 * power[1]) / 8
    at_zero, at_pi = np.sqrt(power[0]), np.sqrt(power[2])
    b1, outer = (at_zero - at_pi) / 2, (at_zero + at_pi) / 2
    b0 = (outer + np.sqrt(np.maximum(outer**2 - 4 * a2, 0))) / 2
    last, before_last = b1 / b0, a2 / b0**2

    pole = (abs(last) + np.sqrt(last**2 - 4 * before_last + 0j)) / 2
    memory = 2 + math.log(1e-8) / np.log(np.maximum(abs(pole), 1e-3))  # In rows, to float32's precision.
    longest_from_here = np.maximum.accumulate(memory[::-1])
    run_up = len(memory) - np.searchsorted(longest_from_here, np.arange(math.ceil(memory.max())))
    gain, last, before_last = (
        c.astype(float32).repeat(2) for c in (1 / (b0 * scale**0.5), last, before_last)
    )
    return Recursion(gain, last, before_last, 2 * run_up)


class Regulariser:
    """Filters, plans and working memory for images of one shape."""

    def __init__(self, shape: tuple[int, int]) -> None:
        rows, cols = shape
        u = np.arange(cols // 2 + 1) / cols
        power = np.array([kirsch.power(u, v) for v in (0, 0.25, 0.5)])
        self._recursions = [factorise(LAMBDA / beta + power, cols) for beta in BETAS]
        width = padded_width(2 * len(u))
        self._weights = kirsch.empty_weights(shape)
        self._lines, self._state = aligned(kirsch.SCRATCH), aligned((2, width))
        self._lines[:] = 0
        self._right_side, self._estimate = aligned(shape), aligned(shape)
        self._spectrum = aligned((rows, width))
        spectrum = self._spectrum.view(np.complex64)[:, : len(u)]
        self._forward = plan(self._right_side, spectrum, axis=1)
        self._inverse = plan(spectrum, self._estimate, axis=1, inverse=True)

    def refine(self, first: NDArray[float32], guide: NDArray[float32]) -> NDArray[float32]:
        """Smooth ``first`` except across the edges of ``guide``. The transmission is the result's magnitude."""
        kirsch.edge_weights(guide, self._lines, self._weights)
        estimate = first
        for beta, recursion in zip(BETAS, self._recursions, strict=True):
            threshold, fidelity = float32(1 / (8 * beta)), float32(LAMBDA / beta)
            kirsch.shrunk_divergence(
                estimate, self._weights, threshold, first, fidelity, self._lines, self._right_side
            )
            self._forward()
            _filter_down_and_up(self._spectrum, *recursion, self._state)
            self._inverse()
            estimate = self._estimate
        return estimate


@kernel
def _filter_down_and_up(
    spectrum: NDArray[float32],
    gain: NDArray[float32],
    last: NDArray[float32],
    before_last: NDArray[float32],
    run_up: NDArray[np.int64],
    state: NDArray[float32],
) -> None:
    """Apply a `Recursion` in place, each way. A run-up over the wrapped rows makes the result periodic."""
    rows = len(spectrum)
    for direction in range(1, -2, -2):
        newer, older = state[0], state[1]
        for x in range(gain.size):
            newer[x] = older[x] = 0
        for step in range(-run_up.size, rows):
            row = spectrum[direction * step % rows]
            if step < 0:
                for x in range(run_up[-step - 1]):
                    older[x] = gain[x] * row[x] - last[x] * newer[x] - before_last[x] * older[x]
            else:
                for x in range(gain.size):
                    row[x] = older[x] = gain[x] * row[x] - last[x] * newer[x] - before_last[x] * older[x]
            newer, older = older, newer
