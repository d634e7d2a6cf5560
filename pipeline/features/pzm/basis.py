"""The real, orthonormal pseudo-Zernike basis, and the order in which its moments are listed."""

import math
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cxrprep.manifests.errors import InputError
from cxrprep.manifests.settings import require_choice, require_whole
from cxrprep.pipeline.features.checks import real_array
from cxrprep.pipeline.readers.options import MAX_SIZE

MAPPINGS: Mapping[str, float] = {"over": 1.0, "inside": math.sqrt(0.5)}
"""Half of the image's side, in radii of the disc."""
MAX_ORDER = 255


def half_side(mapping: str) -> float:
    """Look ``mapping`` up in `MAPPINGS`."""
    require_choice("mapping", mapping, tuple(MAPPINGS))
    return MAPPINGS[mapping]


def radial(order: int, m: int, r: NDArray[np.float64]) -> Iterator[NDArray[np.float64]]:
    """Yield ``R_pm(r)`` for ``p = m, ..., order``.

    ``R_pm(r)`` is ``r ** m`` times the Jacobi polynomial ``P_(p-m)^(0, 2m+1)(2r - 1)``, whose recurrence is
    stable. The textbook sum of factorials is not: by order 19 it has lost 13 digits.
    """
    x, b = 2 * r - 1, 2 * m + 1
    older, newer = np.zeros_like(r), r**m
    yield newer
    for n in range(1, order - m + 1):
        c = 2 * n + b
        scaled = (c - 1) * (c * (c - 2) * x - b * b) * newer - 2 * (n - 1) * (n + b - 1) * c * older
        older, newer = newer, scaled / (2 * n * (n + b) * (c - 2))
        yield newer


def norm(p: int, m: int) -> float:
    """Return the factor that gives the basis function of order ``p`` and repetition ``m`` unit length."""
    return math.sqrt((2 if m else 1) * (p + 1) / math.pi)


def orders_and_repetitions(count: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return p and q of the first ``count`` signed moments; moment ``p**2 + p + q`` has ``|q| <= p``."""
    index = np.arange(count)
    p = np.sqrt(index).astype(np.int64)
    return p, index - p * p - p


def mirror_signs(count: int) -> NDArray[np.float32]:
    """Return what a left-right mirror multiplies the signed moments by."""
    _, q = orders_and_repetitions(count)
    return np.where((q + (q < 0)) % 2, np.float32(-1), np.float32(1))


def to_magnitudes(moments: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the length of each pair of cosine and sine moments, listed by order and then repetition."""
    _, q = orders_and_repetitions(moments.shape[-1])
    cosines = np.flatnonzero(q >= 0)
    m = q[cosines]
    return np.hypot(moments.take(cosines, axis=-1), moments.take(cosines - 2 * m, axis=-1) * (m > 0))


def reconstruct(moments: ArrayLike, size: int, mapping: str = "over") -> NDArray[np.float32]:
    """Return the (size, size) image that one image's signed moments describe; it is 0 outside the disc.

    Parameters
    ----------
    moments : ((order + 1) ** 2,) array
        As `pseudo_zernike` returns them. ``moments[: (p + 1) ** 2]`` gives the image at order p.
    size
        The side of the result.
    mapping
        The one that the moments were computed with.

    Returns
    -------
    (size, size) float32 array
        Its values are not clipped.

    Raises
    ------
    InputError
        If ``moments`` are magnitudes or those of several images, or a setting is out of range.

    Examples
    --------
    >>> reconstruct([np.sqrt(np.pi)], 4).round(3)
    array([[0., 1., 1., 0.],
           [1., 1., 1., 1.],
           [1., 1., 1., 1.],
           [0., 1., 1., 0.]], dtype=float32)
    """
    values = real_array("moments", moments)
    order = math.isqrt(values.size) - 1
    if values.shape != ((order + 1) ** 2,) or not 0 <= order <= MAX_ORDER:
        raise InputError(
            f"moments must be one image's (order + 1) ** 2 signed moments, got shape {values.shape}. "
            "An image cannot be rebuilt from magnitudes."
        )
    require_whole("size", size, 1, MAX_SIZE)
    steps = np.arange(1 - size, size, 2)
    points = (steps - 1j * steps[:, np.newaxis]) * (half_side(mapping) / size)
    in_disc = abs(points) <= 1
    # Pixels share radii, so the polynomials are evaluated once for each.
    _, one_of_each, ring = np.unique(
        (steps**2 + steps[:, np.newaxis] ** 2)[in_disc], return_index=True, return_inverse=True
    )
    radii, turn = abs(points[in_disc][one_of_each]), np.exp(1j * np.angle(points[in_disc]))

    total = np.zeros_like(turn)
    for m in range(order, -1, -1):  # Horner's rule in exp(i theta).
        profile = np.zeros(len(radii), complex)
        for p, polynomial in enumerate(radial(order, m, radii), start=m):
            profile += norm(p, m) * complex(values[p * p + p + m], -values[p * p + p - m]) * polynomial
        total = total * turn + profile[ring]
    image = np.zeros((size, size), np.float32)
    image[in_disc] = total.real
    return image
