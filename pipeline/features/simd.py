"""Float32 functions without branches or library calls, so that loops over them compile to vector code."""

import math
from typing import Any, cast

import numba
import numpy as np
from numpy import float32

from cxrprep.pipeline import kernels
from cxrprep.pipeline.kernels import Function

_OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy"}


def kernel(function: Function) -> Function:
    """Compile a loop over finite numbers on first use, and keep the machine code on disk."""
    return kernels.kernel(function, **_OPTIONS)


def inline(function: Function) -> Function:
    """Compile a function into each `kernel` that calls it."""
    return cast(Function, numba.njit(forceinline=True, **_OPTIONS)(function))


@inline
def clip(value: float32, low: float32, high: float32) -> float32:
    """Return ``value`` limited to ``[low, high]``."""
    value = value if value > low else low
    return value if value < high else high


@inline
def elevation(height: float32, distance: float32) -> float32:
    """Return ``atan2(height, distance)`` for ``distance >= 0``, within 1e-6."""
    rise = abs(height)
    # atan(a / b) = pi / 4 + atan((a - b) / (a + b)), whose argument lies in [-1, 1].
    z = (rise - distance) / (rise + distance + float32(1e-30))
    s = z * z
    series = float32(0.006658290) * s + float32(-0.033105251)
    series = (series * s + float32(0.078999834)) * s + float32(-0.131959022)
    series = (series * s + float32(0.197968920)) * s + float32(-0.333160020)
    angle = float32(math.pi / 4) + z * (series * s + float32(0.999995623))
    return angle if height > 0 else -angle if height < 0 else float32(0)


@inline
def exp2(x: float32) -> float32:
    """Return ``2 ** x`` for ``|x| < 126``, within a relative 1e-6."""
    whole = np.floor(x)
    f = x - whole
    series = (float32(0.001876233) * f + float32(0.008992584)) * f + float32(0.055823604)
    series = ((series * f + float32(0.240154530)) * f + float32(0.693152968)) * f + float32(0.999999927)
    return series * np.int32((np.int32(whole) + 127) << 23).view(float32)


@inline
def log2(x: float32) -> float32:
    """Return the binary logarithm of a positive normal number, to about float32's precision."""
    bits = float32(x).view(np.int32)
    exponent = np.int32(np.int32(bits - 0x3F3504F3) >> 23)  # Leaves a mantissa within sqrt(2) of 1.
    mantissa = np.int32(bits - (exponent << 23)).view(float32)
    z = (mantissa - float32(1)) / (mantissa + float32(1))
    s = z * z
    artanh = z * (float32(1) + s * (float32(1 / 3) + s * (float32(1 / 5) + s * float32(1 / 7))))
    return float32(exponent) + float32(2 / math.log(2)) * artanh
