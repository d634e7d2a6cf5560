"""Gives a film another acquisition habit, before it is normalised, to show a network what such habits leave.

Local equalisation, a tone curve and uneven exposure each leave a trace in the normalised lungs. That trace depends on
greys that the normalisation removes, so it is made here and not from the cached picture.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from cxrprep.pipeline.features.cxr import to_levels
from cxrprep.pipeline.readers.picture import Plane


def with_random_habit(image: Plane, seed: int) -> Plane:
    """Return a square with one habit, of a kind and a strength that ``seed`` draws."""
    rng = np.random.default_rng(seed)
    habit = list(_SHARES)[rng.choice(len(_SHARES), p=list(_SHARES.values()))]
    unit = (image - image.min()) / max(float(np.ptp(image)), 1e-6)
    return np.asarray(habit(0.1 + 0.8 * unit, rng), np.float32)


def _equalised(image: Plane, rng: np.random.Generator) -> NDArray[np.floating]:
    tiles = int(rng.integers(3, 9))
    return np.divide(cv2.createCLAHE(rng.uniform(2, 4), (tiles, tiles)).apply(to_levels(image)), 255)


def _toned(image: Plane, rng: np.random.Generator) -> NDArray[np.floating]:
    """Apply a rising curve of five pieces, whose slopes have a trend, as a gamma's do, and some scatter."""
    slopes = np.exp(rng.normal() * np.linspace(-1, 1, 5) + rng.normal(0, 0.3, 5))
    return np.interp(image, np.linspace(0, 1, 6), np.r_[0, slopes.cumsum()] / slopes.sum())


def _shaded(image: Plane, rng: np.random.Generator) -> NDArray[np.floating]:
    return np.add(image, cv2.resize(rng.normal(0, 0.08, (3, 3)), image.shape, interpolation=cv2.INTER_CUBIC))


_SHARES = {_equalised: 0.5, _toned: 0.3, _shaded: 0.2}
