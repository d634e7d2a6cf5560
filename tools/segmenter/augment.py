"""What hospitals, scanners and publishers do to a film. Pictures are square, float32 and in about [0, 1]."""

import string

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from cxrprep.cache.lungs import SIDE

Plane = NDArray[np.float32]

Y, X = np.meshgrid(*2 * [np.linspace(-1, 1, SIDE, dtype=np.float32)], indexing="ij")
_GRAIN = np.random.default_rng(0).standard_normal((8 * SIDE, 8 * SIDE), np.float32)
_KNOTS = np.stack(np.meshgrid(*2 * [(np.arange(7) + 0.5) / 7 - 0.5]), axis=-1)


def grain(rng: Generator) -> Plane:
    """Return white noise of unit variance."""
    top, left = rng.integers(7 * SIDE, size=2)
    return _GRAIN[top : top + SIDE, left : left + SIDE]


def clouds(rng: Generator, cells: int) -> Plane:
    """Return smooth noise that changes about ``cells`` times across the picture."""
    return cv2.resize(grain(rng)[:cells, :cells], (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)


def blur(plane: Plane, sigma: float) -> Plane:
    """Return the plane under a Gaussian of ``sigma`` pixels."""
    return cv2.GaussianBlur(plane, (0, 0), sigma)


def warp(
    rng: Generator, pair: NDArray[np.uint8], centre: NDArray, extent: NDArray, degrees: float
) -> tuple[Plane, Plane]:
    """Return the film and the mask of a pair within a tilted, gently bent window, given in shares of the side."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    knots = _KNOTS + rng.normal(0, rng.uniform(0, 0.014), _KNOTS.shape)
    knots[..., 0] *= 1 + rng.normal(0, 0.12) * knots[..., 1]  # Chests taper more or less.
    knots[..., 1] += rng.normal(0, 0.15) * knots[..., 0] * (knots[..., 1] + 0.5)  # One diaphragm is higher.
    knots = ((knots * extent * 7 / 6) @ [[cos, sin], [-sin, cos]] + centre) * len(pair)
    # The outer half cells of an enlargement are not interpolated, so they are cut off.
    grid = cv2.resize(knots.astype(np.float32), (7 * 28, 7 * 28))[14:-14, 14:-14]
    fill = int(rng.choice([0, 0, 0, 255, rng.integers(256)]))
    border = cv2.BORDER_REPLICATE if rng.random() < 0.35 else cv2.BORDER_CONSTANT
    warped = cv2.remap(pair, grid, None, cv2.INTER_LINEAR, borderMode=border, borderValue=(fill, 0, 0, 0))
    film, mask, *_ = cv2.split(cv2.resize(warped, (SIDE, SIDE), interpolation=cv2.INTER_AREA))
    return film * np.float32(1 / 255), mask * np.float32(1 / 255)


def chest(rng: Generator, pair: NDArray[np.uint8]) -> tuple[Plane, Plane]:
    """Return a frontal chest and its mask: moved, cropped or zoomed out, tilted, and perhaps diseased."""
    if rng.random() < 0.22:  # Cropped about the lungs.
        left, top, width, height = np.array(cv2.boundingRect(pair[..., 1].copy())) / len(pair)
        centre = np.array([left + width / 2, top + height / 2]) + rng.normal(0, 0.035, 2)
        extent = np.array([width, height]) * rng.uniform(0.88, 1.4, 2)
    else:
        zoom = rng.uniform(1.1, 1.9) if rng.random() < 0.25 else rng.uniform(0.85, 1.12)
        centre, extent = 0.5 + rng.normal(0, 0.045 * zoom, 2), zoom * np.exp(rng.normal(0, 0.08, 2))
    extent[0] *= -1 if rng.random() < 0.25 else 1
    degrees = rng.uniform(-35, 35) if rng.random() < 0.2 else rng.normal(0, 5)
    film, mask = warp(rng, pair, centre, extent, degrees)
    if rng.random() < 0.35 and mask.any():
        film = _opacify(rng, film, mask)
    if rng.random() < 0.25:  # Well aerated lungs are darker than any child's.
        film = film * (1 - rng.uniform(0.2, 0.7) * blur(mask, 2) * (1 - film))
    if rng.random() < 0.25:  # Gas in the stomach or bowel, or the shadow of a breast.
        blob = ellipse(*rng.uniform([-0.7, 0.3, 0.08, 0.06], [0.7, 0.95, 0.35, 0.25]))
        shade = (
            -rng.uniform(0.1, 0.35) * (1 - blur(mask, 2)) if rng.random() < 0.6 else rng.uniform(0.05, 0.2)
        )
        film = film + blur(blob, rng.uniform(0.6, 2)) * shade
    return film, mask


def ellipse(x: float, y: float, width: float, height: float) -> Plane:
    """Return a filled ellipse with these half axes. The picture runs from -1 to 1."""
    return (np.square((X - float(x)) / float(width)) + np.square((Y - float(y)) / float(height)) < 1).astype(
        "f4"
    )


def _opacify(rng: Generator, film: Plane, mask: Plane) -> Plane:
    """Fill patches, the bases or one whole side of the lungs with soft tissue, leaving the ribs."""
    where = [
        clouds(rng, rng.integers(3, 9)),
        4 * (Y - rng.uniform(-0.3, 0.4)),
        20 * X * int(rng.choice([-1, 1])),
    ]
    opacity = (
        where[rng.integers(3)].clip(0, 1) * (2 * blur(mask, 2)).clip(0, 1) * min(1, rng.uniform(0.4, 1.3))
    )
    tissue = float(np.quantile(film[::3, ::3], rng.uniform(0.55, 0.95)))
    return film + opacity * (tissue + rng.uniform(0.1, 0.8) * (film - blur(film, 2)) - film)


def acquire(rng: Generator, film: Plane) -> Plane:
    """Return the film with another tone, sharpness and noise, and perhaps with devices, text and a frame."""
    film = film.clip(0, 1) ** float(np.exp(rng.normal(0, 0.4)))
    if rng.random() < 0.5:
        film = film + rng.uniform(0, 0.12) * clouds(rng, rng.integers(2, 5))
    if rng.random() < 0.35:  # Local contrast, as CLAHE and makers' processing give.
        film = film + rng.uniform(0, 2) * (film - cv2.blur(film, 2 * [int(rng.integers(7, 40))]))
    if rng.random() < 0.3:
        soft = blur(film, rng.uniform(0.5, 1.6))
        film = soft if rng.random() < 0.5 else film + rng.uniform(0.5, 3) * (film - soft)
    if rng.random() < 0.3:  # A window that burns out the lungs or the abdomen.
        film = film.clip(*np.quantile(film[::4, ::4], [rng.uniform(0, 0.3), rng.uniform(0.7, 1)]).tolist())
    film = cv2.normalize(film, None, 0, 1, cv2.NORM_MINMAX)
    if rng.random() < 0.3:
        film = film + rng.uniform(0, 0.25) ** 2 * grain(rng)
    if rng.random() < 0.04:
        film = 1 - film
    levels = cv2.normalize(film, None, rng.uniform(0, 40), rng.uniform(180, 255), cv2.NORM_MINMAX, cv2.CV_8U)
    _annotate(rng, levels)
    return levels * np.float32(1 / 255)


def _annotate(rng: Generator, levels: NDArray[np.uint8]) -> None:
    def shade() -> int:
        return int(rng.choice([0, 255, 255, rng.integers(256)]))

    for _ in range(rng.integers(1, 5) if rng.random() < 0.2 else 0):  # Leads and tubes.
        path = cv2.resize(rng.uniform(0, SIDE, (4, 2)), (2, 32), interpolation=cv2.INTER_CUBIC)
        cv2.polylines(levels, [path.astype(np.int32)], False, int(rng.integers(150, 256)), 1, cv2.LINE_AA)
    for _ in range(rng.integers(1, 3) if rng.random() < 0.2 else 0):  # Pacemakers, markers and redactions.
        corner, size = rng.integers(0, SIDE, 2), rng.integers(3, 20, 2)
        if rng.random() < 0.5:
            cv2.rectangle(
                levels, corner.tolist(), (corner + size).tolist(), shade(), int(rng.choice([-1, 1]))
            )
        else:
            cv2.circle(levels, corner.tolist(), int(size[0]) // 2, shade(), -1, cv2.LINE_AA)
    if rng.random() < 0.3:
        widths = (
            rng.integers(0, 15, 4) * (rng.random(4) < 0.7) if rng.random() < 0.5 else [rng.integers(1, 15)]
        )
        top, bottom, left, right = np.resize(widths, 4)
        levels[:top] = levels[SIDE - bottom :] = levels[:, :left] = levels[:, SIDE - right :] = shade()
    if rng.random() < 0.04:  # A round collimator.
        levels[ellipse(0, 0, *rng.uniform(0.95, 1.3, 2)) == 0] = shade()
    for _ in range(rng.integers(1, 4) if rng.random() < 0.35 else 0):
        text = "".join(rng.choice(list(string.ascii_uppercase + string.digits), rng.integers(1, 10)))
        origin = rng.integers([-10, 4], SIDE).tolist()
        cv2.putText(
            levels, text, origin, cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.15, 0.5), shade(), 1, cv2.LINE_AA
        )
