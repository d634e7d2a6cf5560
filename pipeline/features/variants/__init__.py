"""The moments of an image's 18-way augmentation (Zhang et al. 2021).

The nine `operations` are compiled, and so imported on first use, so that settings cost nothing to make.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cxrprep.manifests.errors import InputError
from cxrprep.manifests.settings import require_whole
from cxrprep.pipeline.features.checks import real_array
from cxrprep.pipeline.features.pzm import PseudoZernike, count_rings
from cxrprep.pipeline.features.pzm.basis import mirror_signs, to_magnitudes

__all__ = ["OPERATIONS", "Augmentation", "list_variants", "variant_images"]

OPERATIONS: dict[str, tuple[float, float] | None] = {
    "speckle": None,
    "salt_and_pepper": None,
    "gaussian": None,
    "horizontal_shear": (-0.15, 0.15),
    "vertical_shear": (-0.15, 0.15),
    "rotation": (-30, 30),
    "gamma": (0.4, 1.6),
    "translation": None,
    "scaling": (0.7, 1.3),
}
"""The range of each operation's amount, or None where it is random, in the order of the variants."""
MAX_AUGMENT = 1000


class Augmentation(NamedTuple):
    """How one variant is made: the operation is applied to the image, and the result is mirrored or not.

    Attributes
    ----------
    operation
        A key of `OPERATIONS`, or ``"original"``.
    amount
        The shear, the degrees, the exponent or the factor; None for the original and for a random operation.
    mirrored
        Whether left and right are swapped afterwards.

    Examples
    --------
    >>> list_variants()[0]
    Augmentation(operation='original', amount=None, mirrored=False)
    """

    operation: str
    amount: float | None
    mirrored: bool


def list_variants(augment: int = 30) -> list[Augmentation]:
    """Return the ``2 (9 augment + 1)`` variants: the original, ``augment`` of each operation, then the mirrored.

    Amounts are evenly spaced over the operation's range, leaving out the middle, which would change nothing.
    Mirroring a sheared or turned image equals shearing or turning its mirror the other way.

    Parameters
    ----------
    augment
        The number of variants from each operation: the paper's Q_N.

    Returns
    -------
    list of Augmentation
        In the order of the rows of the ``variants`` feature.

    Raises
    ------
    InputError
        If ``augment`` is not a whole number from 0 to 1000.

    References
    ----------
    Zhang et al. (2021), doi 10.32604/cmc.2021.018040.

    Examples
    --------
    >>> len(list_variants(30))
    542
    """
    require_whole("augment", augment, 0, MAX_AUGMENT)
    side = (augment + 1) // 2
    steps = [*range(-side, augment // 2 - side), *range(1, side + 1)]
    half: list[tuple[str, float | None]] = [("original", None)]
    for operation, span in OPERATIONS.items():
        for step in steps:
            amount = span and round((span[0] + span[1] + (span[1] - span[0]) * step / side) / 2, 12)
            half.append((operation, amount))
    return [Augmentation(*entry, mirrored) for mirrored in (False, True) for entry in half]


def variant_images(
    plane: ArrayLike, augment: int = 30, seed: int = 0, indices: Iterable[int] | None = None
) -> Iterator[tuple[Augmentation, NDArray[np.float32]]]:
    """Yield each variant of a square image in [0, 1], or those at ``indices``, with its picture.

    These are the images whose moments `Variants` caches for the same ``seed``.

    Parameters
    ----------
    plane : (N, N) array
        A grey square in [0, 1].
    augment
        The number of variants from each operation.
    seed
        For the noise and the translations.
    indices
        Positions in `list_variants`. By default, all of them.

    Yields
    ------
    variant : Augmentation
        How the picture was made.
    picture : (N, N) float32 array
        In [0, 1].

    Raises
    ------
    InputError
        If ``plane`` is not a grey square in [0, 1], or ``augment`` or an index is out of range.

    Examples
    --------
    >>> variant, picture = next(variant_images(np.eye(8), augment=2, indices=[11]))
    >>> variant.operation, variant.amount, picture.shape
    ('rotation', -30.0, (8, 8))
    """
    from cxrprep.pipeline.features.variants.operations import Augmenter

    image = real_array("plane", plane)
    if image.ndim != 2 or not 2 <= len(image) == image.shape[1]:
        raise InputError(f"plane must be one grey square of at least 2 x 2 pixels, got shape {image.shape}.")
    if not (image.min() >= 0 and image.max() <= 1):
        raise InputError(f"plane must lie in [0, 1], got {image.min()} to {image.max()}. Scale it first.")
    variants, augmenter = list_variants(augment), Augmenter(image, seed)
    for index in range(len(variants)) if indices is None else indices:
        require_whole("a variant's index", index, 0, len(variants) - 1)
        variant = variants[index]
        picture = augmenter.apply(variant.operation, variant.amount, index)
        yield variant, (picture[:, ::-1] if variant.mirrored else picture).copy()


@dataclass(frozen=True, kw_only=True)
class Variants(PseudoZernike):
    """One row of moments for each of `list_variants`. Row 0 is the image's own."""

    revision: ClassVar[int] = 100 * PseudoZernike.revision + 1
    augment: int = 30
    """Q_N, the number of variants from each operation."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_whole("augment", self.augment, 0, MAX_AUGMENT)

    @property
    def shape(self) -> tuple[int, ...]:
        """Variants by moments."""
        return (2 * (len(OPERATIONS) * self.augment + 1), *super().shape)

    def compute(self, plane: NDArray[np.float32], seed: int) -> NDArray[np.float32]:
        """Return the moments of each variant. Mirroring only changes signs, so a mirrored warp is not computed."""
        from cxrprep.pipeline.features.pzm.polar import integrator
        from cxrprep.pipeline.features.variants.operations import Augmenter

        variants, augmenter = list_variants(self.augment), Augmenter(plane, seed)
        rings = count_rings(len(plane), self.order, self.mapping, self.pzm_grid)
        integrate = integrator(len(plane), self.order, self.mapping, rings)
        moments = np.empty((len(variants), (self.order + 1) ** 2), np.float32)
        half = len(variants) // 2
        for index, (operation, amount, mirrored) in enumerate(variants):
            if mirrored and amount is not None:
                moments[index] = moments[index - half]
            else:
                integrate(augmenter.apply(operation, amount, index), moments[index])
        moments[half:] *= mirror_signs(moments.shape[1])
        return to_magnitudes(moments) if self.magnitudes else moments
