"""Refusing arrays that no feature can be computed from."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cxrprep.manifests.errors import InputError


def real_array(name: str, values: ArrayLike) -> NDArray[Any]:
    """Return ``values`` as an array of real numbers, without a copy where it is one already."""
    array = np.asarray(values)
    if array.dtype.kind not in "buif":
        hint = " Read a file with read_image first." if array.ndim == 0 else ""
        given = f"{type(values).__name__} of {array.dtype}"
        raise InputError(f"{name} must be an array of real numbers, got {given}.{hint}")
    return array


def require_finite(name: str, values: ArrayLike) -> None:
    """Refuse the argument ``name`` if ``values``, which were computed from it, hold NaN or infinity."""
    if not np.isfinite(values).all():
        raise InputError(
            f"{name} must hold no NaN or infinity. Replace them first, as numpy.nan_to_num does."
        )
