"""The eight Kirsch kernels and their adjoints, applied row by row with a periodic boundary.

Neighbours are numbered clockwise from the top left. Kernel j weighs neighbours j, j + 1 and j + 2 by
5 / sqrt(120) and the others by -3 / sqrt(120). That is `GAIN` times (their sum - 3/8 of the sum of all eight),
so the kernels share nearly all of their additions.
"""

import math

import numpy as np
from numpy import float32
from numpy.typing import NDArray

from cxrprep.pipeline.features.simd import clip, exp2, inline, kernel

NEIGHBOURS = ((-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1))
GAIN = 8 / math.sqrt(120)

Eight = tuple[float32, float32, float32, float32, float32, float32, float32, float32]


def power(u: NDArray[np.float64], v: float) -> NDArray[np.float64]:
    """Return the kernels' summed squared responses at ``u`` and ``v`` cycles per pixel."""
    waves = np.array([np.exp(2j * np.pi * (v * dy + u * dx)) for dy, dx in NEIGHBOURS])
    triples = waves + np.roll(waves, -1, axis=0) + np.roll(waves, -2, axis=0)
    return (abs(GAIN * (triples - 3 / 8 * waves.sum(axis=0))) ** 2).sum(axis=0)


@inline
def _compass(ring: Eight) -> Eight:
    """Return each kernel's response, over `GAIN`, to eight neighbours."""
    a, b, c, d, e, f, g, h = ring
    ab, cd, ef, gh = a + b, c + d, e + f, g + h
    level = float32(3 / 8) * (ab + cd + ef + gh)
    ab, cd, ef, gh = ab - level, cd - level, ef - level, gh - level
    return ab + c, b + cd, cd + e, d + ef, ef + g, f + gh, gh + a, h + ab


@inline
def _responses(above: NDArray[float32], here: NDArray[float32], below: NDArray[float32], x: int) -> Eight:
    """Return `_compass` at column ``x`` of three rows from `_load`."""
    return _compass(
        (above[x], above[x + 1], above[x + 2], here[x + 2], below[x + 2], below[x + 1], below[x], here[x])
    )


@inline
def _load(plane: NDArray[float32], y: int, row: NDArray[float32]) -> None:
    """Copy the absolute values of row ``y`` with one more column at each end; both axes wrap round."""
    rows, cols = plane.shape
    source = plane[y % rows]
    for x in range(cols):
        row[x + 1] = abs(source[x])
    row[0], row[cols + 1] = row[cols], row[1]


@inline
def _weight(response: float32) -> float32:
    return exp2(float32(-3 * GAIN**2 / math.log(2)) * response * response)


@inline
def _shrink(response: float32, threshold: float32) -> float32:
    return response - clip(response, -threshold, threshold)


@kernel
def edge_weights(image: NDArray[float32], lines: NDArray[float32], weights: NDArray[float32]) -> None:
    """Write ``exp(-3 (D_j image) ** 2)`` to ``weights[y, j, x]``. ``lines`` is scratch, (13, W + 2) or wider."""
    rows, cols = image.shape
    for y in range(-2, rows):
        above, here, below = lines[(y - 1) % 3], lines[y % 3], lines[(y + 1) % 3]
        _load(image, y + 1, below)
        if y < 0:
            continue
        w = weights[y]
        for x in range(cols):
            d = _responses(above, here, below, x)
            w[0, x], w[1, x], w[2, x], w[3, x], w[4, x], w[5, x], w[6, x], w[7, x] = d
        flat = w.ravel()
        for i in range(flat.size):
            flat[i] = _weight(flat[i])


@kernel
def shrunk_divergence(
    estimate: NDArray[float32],
    weights: NDArray[float32],
    threshold: float32,
    first: NDArray[float32],
    fidelity: float32,
    lines: NDArray[float32],
    out: NDArray[float32],
) -> None:
    """Write ``fidelity * first + sum_j D_j' shrink(D_j |estimate|, threshold * weights_j)``."""
    rows, cols = estimate.shape
    scale, gain = threshold / float32(GAIN), float32(GAIN**2)
    sent, due, next_due = lines[3:11], lines[11], lines[12]
    for y in range(-3, rows + 1):
        above, here, below = lines[(y - 1) % 3], lines[y % 3], lines[(y + 1) % 3]
        _load(estimate, y + 1, below)
        if y < -1:
            continue

        # What each pixel of this row sends to its neighbour n, which kernels n - 2, n - 1 and n weigh by 5.
        w = weights[y % rows]
        for x in range(cols):
            d = _responses(above, here, below, x)
            shrunk = (
                _shrink(d[6], scale * w[6, x]),
                _shrink(d[7], scale * w[7, x]),
                _shrink(d[0], scale * w[0, x]),
                _shrink(d[1], scale * w[1, x]),
                _shrink(d[2], scale * w[2, x]),
                _shrink(d[3], scale * w[3, x]),
                _shrink(d[4], scale * w[4, x]),
                _shrink(d[5], scale * w[5, x]),
            )
            i, s = x + 1, _compass(shrunk)
            sent[0, i], sent[1, i], sent[2, i], sent[3, i], sent[4, i], sent[5, i], sent[6, i], sent[7, i] = s
        for n in range(8):
            sent[n, 0], sent[n, cols + 1] = sent[n, cols], sent[n, 1]

        # The row above now has all its terms; this row and the next collect theirs.
        if y > 0:
            for x in range(cols):
                total = due[x] + sent[0, x + 2] + sent[1, x + 1] + sent[2, x]
                out[y - 1, x] = gain * total + fidelity * first[y - 1, x]
        for x in range(cols):
            due[x] = next_due[x] + sent[3, x] + sent[7, x + 2]
            next_due[x] = sent[4, x] + sent[5, x + 1] + sent[6, x + 2]
