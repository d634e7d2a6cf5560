"""Refusing settings and arrays that no feature can be computed from."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cxrprep.manifests.errors import InputError

MAX_SIZE = 8192
"""The longest side of a cached image."""


def require_whole(name: str, value: object, least: int, most: int) -> None:
    """Refuse anything but a whole number from ``least`` to ``most``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most}, got {value!r}.")


def real_array(name: str, values: ArrayLike) -> NDArray[Any]:
    """Return ``values`` as an array of real numbers, without a copy where it is one already."""
    array = np.asarray(values)
    if array.dtype.kind not in "buif":
        hint = " Read a file with read_image first." if array.ndim == 0 else ""
        raise InputError(
            f"{name} must be an array of real numbers, got {type(values).__name__} of {array.dtype}.{hint}"
        )
    return array
