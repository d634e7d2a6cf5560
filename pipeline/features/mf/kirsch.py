"""The eight Kirsch kernels and their adjoints, applied row by row with a periodic boundary.

Neighbours are numbered clockwise from the top left. Kernel j weighs neighbours j, j + 1 and j + 2 by
5 / sqrt(120) and the others by -3 / sqrt(120). That is `GAIN` times (their sum - 3/8 of the sum of all eight),
so the kernels share nearly all of their additions.
"""

import math

import numpy as np
from numpy import float32, uint16, uint64
from numpy.typing import NDArray

from cxrprep.pipeline.features.fft import aligned
from cxrprep.pipeline.features.simd import clip, exp2, inline, kernel

NEIGHBOURS = ((-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1))
GAIN = 8 / math.sqrt(120)
FULL = 65535
"""A weight of 1. Sixteen bits are plenty, and halve the largest array that each pass reads."""

# The image is worked in upright strips, through scratch rows at fixed offsets. Those stay in the first-level
# cache, and the compiler can see that they do not overlap, without which it would not vectorise.
STRIP = 512
PITCH = STRIP + 16
EIGHT, DUE, NEXT_DUE, SCRATCH = 4 * PITCH, 12 * PITCH, 13 * PITCH, 14 * PITCH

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
def _responses(lines: NDArray[float32], y: int, x: int) -> Eight:
    """Return `_compass` at one pixel, from the three rows that `_load` left in ``lines``."""
    above, here, below = _line(y - 1) + x, _line(y) + x, _line(y + 1) + x
    top = lines[above], lines[above + 1], lines[above + 2]
    bottom = lines[below + 2], lines[below + 1], lines[below]
    return _compass((top[0], top[1], top[2], lines[here + 2], bottom[0], bottom[1], bottom[2], lines[here]))


@inline
def _strip(index: int, strips: int, cols: int) -> tuple[int, int]:
    """Return the first column and the width of one of ``strips`` nearly equal strips."""
    left = index * cols // strips
    return left, (index + 1) * cols // strips - left


@inline
def _line(y: int) -> int:
    return (y & 3) * PITCH


@inline
def _load(
    plane: NDArray[float32], y: int, left: int, width: int, scale: float32, lines: NDArray[float32]
) -> None:
    """Copy ``scale * |row y|`` of a strip, with two more columns at each end; both axes wrap round."""
    rows, cols = plane.shape
    row, start = y % rows, _line(y)
    for x in range(width):
        lines[start + x + 2] = scale * abs(plane[row, uint64(left + x)])
    for x in range(2):  # A negative index counts from the end.
        lines[start + x] = scale * abs(plane[row, left + x - 2])
        lines[start + width + x + 2] = scale * abs(plane[row, left + width + x - cols])


@inline
def _store(values: Eight, lines: NDArray[float32], x: int) -> None:
    lines[EIGHT + x], lines[EIGHT + PITCH + x] = values[0], values[1]
    lines[EIGHT + 2 * PITCH + x], lines[EIGHT + 3 * PITCH + x] = values[2], values[3]
    lines[EIGHT + 4 * PITCH + x], lines[EIGHT + 5 * PITCH + x] = values[4], values[5]
    lines[EIGHT + 6 * PITCH + x], lines[EIGHT + 7 * PITCH + x] = values[6], values[7]


@inline
def _stored(lines: NDArray[float32], n: int, x: int) -> float32:
    return lines[EIGHT + n * PITCH + x]


@inline
def _shrink(response: float32, weight: uint16) -> float32:
    return response - clip(response, -float32(weight), float32(weight))


def empty_weights(shape: tuple[int, int]) -> NDArray[uint16]:
    """Return room for `edge_weights`: by strip, row, kernel and column, from one column left of the strip."""
    rows, cols = shape
    strips = math.ceil(cols / STRIP)
    return aligned((strips, rows, 8, 8 * math.ceil((cols / strips + 2) / 8)), "uint16")


@kernel
def edge_weights(image: NDArray[float32], lines: NDArray[float32], weights: NDArray[uint16]) -> None:
    """Write ``exp(-3 (D_j image) ** 2)``. ``lines`` is `SCRATCH` finite numbers to overwrite."""
    rows, cols = image.shape
    strips, _, _, span = weights.shape
    for strip in range(strips):
        left, width = _strip(strip, strips, cols)
        for y in range(-2, rows):
            _load(image, y + 1, left, width, float32(GAIN), lines)
            if y < 0:
                continue
            for x in range(span):
                _store(_responses(lines, y, x), lines, x)
            for j in range(8):
                for x in range(span):
                    d = _stored(lines, j, x)
                    weights[strip, y, j, x] = float32(FULL) * exp2(float32(-3 / math.log(2)) * d * d)


@kernel
def shrunk_divergence(
    estimate: NDArray[float32],
    weights: NDArray[uint16],
    threshold: float32,
    first: NDArray[float32],
    fidelity: float32,
    lines: NDArray[float32],
    out: NDArray[float32],
) -> None:
    """Write ``fidelity * first + sum_j D_j' shrink(D_j |estimate|, threshold * weights_j)``."""
    rows, cols = estimate.shape
    strips, _, _, span = weights.shape
    scale = float32(GAIN * FULL) / threshold  # Into units in which the thresholds are the weights as stored.
    unscale = float32(GAIN**2) / scale
    for strip in range(strips):
        left, width = _strip(strip, strips, cols)
        for y in range(-3, rows + 1):
            _load(estimate, y + 1, left, width, scale, lines)
            if y < -1:
                continue

            # What each pixel of this row sends to its neighbour n, which kernels n - 2, n - 1 and n weigh by 5.
            w = weights[strip, y % rows]
            for x in range(span):
                d = _responses(lines, y, x)
                shrunk = (
                    _shrink(d[6], w[6, x]),
                    _shrink(d[7], w[7, x]),
                    _shrink(d[0], w[0, x]),
                    _shrink(d[1], w[1, x]),
                    _shrink(d[2], w[2, x]),
                    _shrink(d[3], w[3, x]),
                    _shrink(d[4], w[4, x]),
                    _shrink(d[5], w[5, x]),
                )
                _store(_compass(shrunk), lines, x)

            # The row above now has all its terms; this row and the next collect theirs. Rows above the
            # first are written over it, before its turn.
            above = max(y - 1, 0)
            for x in range(width):
                upward = _stored(lines, 0, x + 2) + _stored(lines, 1, x + 1) + _stored(lines, 2, x)
                sideways = _stored(lines, 3, x) + _stored(lines, 7, x + 2)
                downward = _stored(lines, 4, x) + _stored(lines, 5, x + 1) + _stored(lines, 6, x + 2)
                total, column = lines[DUE + x] + upward, uint64(left + x)
                lines[DUE + x], lines[NEXT_DUE + x] = lines[NEXT_DUE + x] + sideways, downward
                out[above, column] = unscale * total + fidelity * first[above, column]
