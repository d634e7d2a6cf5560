"""Real pseudo-Zernike moments (Zhang et al. 2021, section 3.1).

`basis` has the polynomials and the order of the moments, and `polar` the integration. The compiled code is
imported on first use, so that settings cost nothing to make.
"""

import math
from dataclasses import dataclass
from numbers import Real
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cxrprep.manifests.errors import InputError
from cxrprep.manifests.settings import require_whole
from cxrprep.pipeline.features.checks import real_array, require_finite
from cxrprep.pipeline.features.pzm.basis import MAX_ORDER, half_side, reconstruct, to_magnitudes
from cxrprep.pipeline.readers.options import MAX_SIZE, View

__all__ = ["pseudo_zernike", "reconstruct"]

MAX_RINGS = 5000


def pseudo_zernike(
    images: ArrayLike, order: int = 19, mapping: str = "over", *, magnitudes: bool = False, grid: float = 1.0
) -> NDArray[np.float32]:
    """Return the moments of square images in the real, orthonormal pseudo-Zernike basis.

    Moment ``p**2 + p + q`` is the integral over the unit disc of the bilinearly interpolated image times
    ``N_pq R_p|q|(r)`` times ``cos(q theta)`` for ``q >= 0`` or ``sin(|q| theta)`` for ``q < 0``, with x to the
    right and y upwards. It is computed on a polar grid, with an FFT round each ring. Values are used as given.

    Parameters
    ----------
    images : (..., N, N) array
        One grey square of finite numbers, or a stack of them.
    order
        The highest order p.
    mapping
        ``"over"`` inscribes the disc in the image; ``"inside"`` inscribes the image in the disc.
    magnitudes
        Return the rotation-invariant ``hypot(f[p, m], f[p, -m])``, at ``p (p + 1) / 2 + m``, instead.
    grid
        Multiplies the number of rings, and of angles on each.

    Returns
    -------
    (..., M) float32 array
        M is ``(order + 1) ** 2``, or ``(order + 1) (order + 2) / 2`` for magnitudes.

    Raises
    ------
    InputError
        If the images are not finite grey squares, or a setting is out of range.

    References
    ----------
    Zhang, Khan, Zhu and Wang (2021), CMC 69(3), doi:10.32604/cmc.2021.018040.

    Examples
    --------
    >>> round(float(pseudo_zernike(np.ones((64, 64)))[0] ** 2), 4)
    3.1416
    """
    stack = real_array("images", images)
    if stack.ndim < 2 or stack.shape[-1] != stack.shape[-2] or stack.shape[-1] < 2:
        raise InputError(
            f"images must be grey squares of shape (..., N, N) with N at least 2, got shape {stack.shape}. "
            "Resize them with cxrprep.pipeline.resize.resize(images, (256, 256))."
        )
    rings = count_rings(stack.shape[-1], order, mapping, grid)
    from cxrprep.pipeline.features.pzm.polar import integrator

    order = int(order)
    integrate = integrator(stack.shape[-1], order, mapping, rings)
    moments = np.empty((*stack.shape[:-2], (order + 1) ** 2), np.float32)
    for index in np.ndindex(stack.shape[:-2]):
        integrate(stack[index], moments[index])
    require_finite("images", moments)
    return to_magnitudes(moments) if magnitudes else moments


def count_rings(size: int, order: int, mapping: str, grid: float) -> int:
    """Return the polar grid's even number of rings. The outermost has at least four times as many angles."""
    require_whole("order", order, 0, MAX_ORDER)
    if not (isinstance(grid, Real) and 0.25 <= grid <= 8):
        raise InputError(f"The polar grid's fineness must be a number from 0.25 to 8, got {grid!r}.")
    # 160 rings suit 256 pixels at order 19. What a grid misses falls with the root of its number of samples.
    growth = math.sqrt(max(size / half_side(mapping), 160) / 256 * max(int(order) + 1, 20) / 20)
    rings = 2 * math.ceil(max(160 * growth * grid, int(order) + 2) / 2)
    if rings > MAX_RINGS:
        raise InputError(
            f"Order {order} at {size} pixels and fineness {grid} needs {rings:,} rings, over the limit of "
            f"{MAX_RINGS:,}. Lower one of the three."
        )
    return rings


@dataclass(frozen=True, kw_only=True)
class PseudoZernike:
    """The moments of the picture after the paper's preprocessing: stretch, crop, resize."""

    revision: ClassVar[int] = 1
    dtype: ClassVar[str] = "float32"
    order: int = 19
    mapping: str = "over"
    magnitudes: bool = False
    stretch: bool = True
    crop: float = 0.0
    """The share cut from each side; the paper cuts 200 / 1024."""
    pzm_size: int = 256
    pzm_grid: float = 1.0
    """The polar grid's fineness. With the order, size and mapping, it fixes the grid."""

    def __post_init__(self) -> None:
        require_whole("pzm_size", self.pzm_size, 2, MAX_SIZE)
        count_rings(self.pzm_size, self.order, self.mapping, self.pzm_grid)
        _ = self.view  # Checks the crop.

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of moments, or of magnitudes."""
        orders = self.order + 1
        return (orders * (orders + 1) // 2 if self.magnitudes else orders**2,)

    @property
    def view(self) -> View:
        """The picture after the paper's preprocessing."""
        return View(size=self.pzm_size, crop=self.crop, stretch=self.stretch)

    def compute(self, plane: NDArray[np.float32], seed: int) -> NDArray[np.float32]:
        """Return the plane's moments."""
        return pseudo_zernike(plane, self.order, self.mapping, magnitudes=self.magnitudes, grid=self.pzm_grid)
