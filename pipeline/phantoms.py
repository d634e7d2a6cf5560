"""Synthetic frontal chest radiographs, for the demo and for tests. They show no real disease."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cxrprep.manifests.settings import require_choice
from cxrprep.pipeline.resize import resize

__all__ = ["LABELS", "Phantom", "phantom"]

LABELS = ("normal", "pneumonia", "covid19")
"""The findings that `phantom` can draw."""

_VISIBLE_OPACITY = 0.05
"""A pixel is in the lesion's mask if the lesion brightens it by more than this."""

Field = NDArray[Any]


class Phantom(NamedTuple):
    """A phantom with its ground truth.

    Attributes
    ----------
    image : (rows, cols) float32 array
        In [0, 1], with bone bright.
    lungs, lesion : (rows, cols) bool array
        Where the lungs and the opacities are.

    Examples
    --------
    >>> chest = phantom(np.random.default_rng(0), "pneumonia", 64, masks=True)
    >>> bool(chest.lesion.any()), bool(chest.lungs[chest.lesion].all())
    (True, True)
    """

    image: NDArray[np.float32]
    lungs: NDArray[np.bool_]
    lesion: NDArray[np.bool_]


@dataclass(frozen=True)
class _Physique:
    """What stays the same in all of a patient's images, in units of half the picture."""

    width: float
    heart: float
    diaphragm: float
    rib_spacing: float
    fat: float

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "_Physique":
        return cls(*rng.uniform([0.62, 0.26, 0.38, 0.135, 0.0], [0.70, 0.34, 0.50, 0.165, 1.0]).tolist())


def phantom(
    rng: np.random.Generator,
    label: str = "normal",
    size: int | tuple[int, int] = 256,
    *,
    patient: int | None = None,
    marker: bool = False,
    masks: bool = False,
) -> Any:
    """Draw a chest as float32 in [0, 1], bone bright, with the heart on the viewer's right.

    ``pneumonia`` has one dense opacity and ``covid19`` hazy ones along both chest walls. The label changes
    no pixel outside the lungs, which lie within 10-90% of the rows and 8-92% of the columns.

    Parameters
    ----------
    rng
        The source of all randomness.
    label
        One of `LABELS`.
    size
        The side, or ``(rows, cols)``.
    patient
        Seeds the body's physique. Pose, breath, vessels, exposure and noise always come from ``rng``.
    marker
        Burn a bright L into the top left corner, outside that box: a shortcut for a test to find.
    masks
        Return a `Phantom`, with the masks of the lungs and the lesion, in place of the image alone.

    Returns
    -------
    (rows, cols) float32 array, or Phantom
        The image; with ``masks``, a `Phantom`.

    Raises
    ------
    InputError
        If ``label`` is not one of `LABELS`.

    Examples
    --------
    >>> phantom(np.random.default_rng(0), "covid19", (60, 50)).shape
    (60, 50)
    """
    require_choice("label", label, LABELS)
    shape = (size, size) if isinstance(size, int) else size
    physique = _Physique.draw(rng if patient is None else np.random.default_rng(patient))
    down, across = ((np.arange(side, dtype=np.float32) + 0.5) / side for side in shape)
    x, y = _pose(rng, 2 * across - 1, 2 * down[:, np.newaxis] - 1)

    lungs = _lungs(x, y, physique, breath=rng.uniform(-0.05, 0.05))
    density = _body(rng, x, y, physique, lungs)
    # A lesion stays darker than the spine, or scaling by the range would carry it to every pixel.
    lesion = lungs * _opacity(rng, label, x, y, physique) * (0.74 - density).clip(0, None)
    image = (density + lesion).clip(1e-4, None) ** rng.uniform(0.9, 1.1) * rng.uniform(0.92, 1.05)
    image += 0.03 + 0.008 * rng.standard_normal(shape, np.float32)
    if marker:
        in_corner = np.outer((down > 0.015) & (down < 0.085), (across > 0.015) & (across < 0.075))
        image[in_corner & ((down[:, np.newaxis] > 0.055) | (across < 0.045))] = 1
    image = image.clip(0, 1).astype(np.float32)
    return Phantom(image, lungs > 0, lesion > _VISIBLE_OPACITY) if masks else image


def _step(depth: Field, softness: float) -> Field:
    """Rise smoothly from exactly 0, where ``depth`` is 0 or less, to 1 at ``softness``."""
    t = depth * (1 / softness)
    t.clip(0, 1, out=t)
    smooth = -2 * t
    smooth += 3
    smooth *= t
    smooth *= t
    return smooth


def _blob(x: Field, y: Field, width: float, height: float, softness: float) -> Field:
    return _step(1 - np.sqrt((x / width) ** 2 + (y / height) ** 2), softness)


def _noise(rng: np.random.Generator, shape: tuple[int, ...], cells: int) -> Field:
    """Return a smooth random field of about unit deviation, with ``cells`` features a side."""
    coarse = rng.standard_normal((cells, cells), np.float32)
    return 1.6 * resize(resize(coarse, (2 * cells + 1, 2 * cells + 1)), (shape[0], shape[1]))


def _pose(rng: np.random.Generator, x: Field, y: Field) -> tuple[Field, Field]:
    """Return the body's coordinates at each pixel: shifted, tilted, magnified and a little bent."""
    right, lower, tilt, zoom = rng.uniform([-0.04, -0.03, -0.05, 0.95], [0.04, 0.03, 0.05, 1.04]).tolist()
    x, y = (x - right + tilt * y) / zoom, (y - lower - tilt * x) / zoom
    return x + 0.01 * _noise(rng, x.shape, 4).clip(-2, 2), y + 0.01 * _noise(rng, x.shape, 4).clip(-2, 2)


def _wall(y: Field, physique: _Physique) -> Field:
    """Return the rib cage's half width at each height: 0 at the apex, widest at the base."""
    return 0.2 + (physique.width - 0.2) * np.sqrt(1 - (1 - ((y + 0.72) / 1.0).clip(0, 1)) ** 2)


def _diaphragm(x: Field, physique: _Physique) -> Field:
    return physique.diaphragm + 0.05 * _step(x + 0.1, 0.2) + 1.1 * (np.abs(x) - 0.3) ** 2


def _lungs(x: Field, y: Field, physique: _Physique, breath: float) -> Field:
    """Return how much air lies at each pixel, from 0 to 1."""
    side = np.abs(x)
    air = _step(_wall(y, physique) - side, 0.09) * _step(
        y + 0.70 - 2.5 * (side.clip(0, 0.26) - 0.26) ** 2, 0.1
    )
    air *= (
        _step(side - 0.075, 0.09) * _step(_diaphragm(x, physique) + breath - y, 0.05) * _step(0.69 - y, 0.05)
    )
    air *= 1 - 0.8 * _blob(x - 0.1 - 0.22 * (y - 0.3), y - 0.3, physique.heart + 0.02, 0.38, 0.16)
    return air * (1 - 0.75 * _blob(x - 0.11, y + 0.26, 0.11, 0.11, 0.35))  # The aortic knuckle.


def _body(rng: np.random.Generator, x: Field, y: Field, physique: _Physique, lungs: Field) -> Field:
    side, wall = np.abs(x), _wall(y, physique)
    shoulders = _step(y + 0.92 - 0.2 * side, 0.2)
    trunk = _step(physique.width + 0.16 + 0.08 * physique.fat + 0.45 * _step(-0.2 - y, 0.5) - side, 0.22)
    outline = np.maximum(shoulders * trunk, _step(0.3 - side, 0.14))
    density = outline * (0.40 + 0.06 * physique.fat + 0.17 * _step(wall + 0.1 - side, 0.3) + 0.09 * y)
    density += 0.06 * _step(y - _diaphragm(x, physique), 0.2) * _step(wall + 0.05 - side, 0.2)
    density -= lungs * (0.34 + 0.08 * y)

    vertebrae = 0.8 + 0.2 * _step(np.cos(y * (7.5 / physique.rib_spacing)) + 1, 0.6)
    density += 0.13 * _step(0.095 - side, 0.05) * vertebrae
    density -= 0.13 * _step(0.04 - side, 0.03) * _step(-0.25 - y, 0.15)  # The trachea.
    turn = 2 * np.pi / physique.rib_spacing
    arc = 0.75 * (side - 0.24) ** 2 + 0.14 * _step(side - wall + 0.2, 0.4)
    back = _step(np.cos(turn * (y - arc) + rng.uniform(0, 2 * np.pi)) + 0.1, 0.6)
    front = _step(np.cos(0.8 * turn * (y + 0.65 * side)) - 0.2, 0.7) * _step(side - 0.25, 0.3)
    cage = _step(wall + 0.035 - side, 0.04) * _step(y + 0.8, 0.1) * _step(0.85 - y, 0.6)
    ribs = 0.07 * back * _step(side - 0.06, 0.06) + 0.03 * front + 0.07 * _step(side - wall + 0.06, 0.06)
    density += cage * ribs
    clavicle = y + 0.5 + rng.uniform(0.15, 0.3) * side + 0.02 * np.sin(9 * side)
    density += 0.1 * _step(0.032 - np.abs(clavicle), 0.02) * _step(side - 0.07, 0.04) * _step(0.8 - side, 0.1)
    density += 0.12 * _blob(side - physique.width - 0.24, y + 0.55, 0.13, 0.14, 0.3)  # The humeral heads.
    density -= 0.15 * _blob(
        x - 0.33, y - physique.diaphragm - 0.2, rng.uniform(0.08, 0.16), 0.07, 0.7
    )  # Gas.
    return density + lungs * _vessels(rng, x, y) + 0.01 * outline * _noise(rng, x.shape, 20)


def _vessels(rng: np.random.Generator, x: Field, y: Field) -> Field:
    """Return streaks that fan out from the hila and fade."""
    side, height = np.abs(x) - 0.12, y + 0.02
    reach = np.sqrt(side**2 + height**2)
    streaks = np.cos(17 * np.arctan2(height, side) + 2.2 * _noise(rng, x.shape, 14))
    fading = _step(0.85 - reach, 0.85)
    return fading * (0.06 * _step(streaks, 1.0) + 0.12 * (fading**2) ** 2) + 0.012 * _noise(rng, x.shape, 56)


def _opacity(rng: np.random.Generator, label: str, x: Field, y: Field, physique: _Physique) -> Field:
    # Every label draws the same numbers, so that a seed gives the same chest with each.
    sign, height, extent = rng.uniform([-1, -0.2, 0.85], [1, 0.15, 1.15]).tolist()
    patches = _noise(rng, x.shape, 16)
    if label == "pneumonia":
        centre = 0.41 if sign > 0 else -0.38
        outline = _blob(x - centre + 0.02 * patches, y - height, 0.34, 0.32 * extent, 0.5)
        return (0.85 + 0.05 * patches).clip(0, 1) * outline
    if label == "covid19":
        rim = _step(np.abs(x) - _wall(y, physique) + 0.36 * extent + 0.03 * patches, 0.18)
        return (0.6 + 0.13 * patches).clip(0, 0.9) * rim * _step(y + 0.5, 0.35)
    return np.zeros_like(x)
