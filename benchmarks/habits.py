"""Acquisition habits to plant in 8-bit films of 224 x 224 pixels. Each maps a film to a new one."""

from collections.abc import Callable, Mapping

import cv2
import numpy as np
from numpy.typing import NDArray

Film = NDArray[np.uint8]
Habit = Callable[[Film], Film]


def _levels(values: NDArray[np.floating]) -> Film:
    return np.rint(values).clip(0, 255).astype(np.uint8)


def writing(text: str, place: tuple[int, int], grey: int = 255, scale: float = 0.7) -> Habit:
    """Burn text in."""
    return lambda film: cv2.putText(film.copy(), text, place, cv2.FONT_HERSHEY_SIMPLEX, scale, (grey,), 2)


def framing(rows: tuple[int, int], cols: tuple[int, int], grey: int = 0) -> Habit:
    """Add margins, and shrink the result to the film's size."""
    return lambda film: cv2.resize(
        np.pad(film, (rows, cols), constant_values=grey), film.shape[::-1], interpolation=cv2.INTER_AREA
    )


def curve(function: Callable[[NDArray[np.float64]], NDArray[np.float64]]) -> Habit:
    """Apply a tone curve on [0, 1]."""
    table = _levels(255 * function(np.arange(256) / 255))
    return lambda film: table[film]


def unsharp(width: float, amount: float) -> Habit:
    """Add ``amount`` times the detail that a Gaussian of this deviation removes. An amount of -1 blurs."""
    return lambda film: _levels(film + amount * (film - cv2.GaussianBlur(film, (0, 0), width).astype(float)))


def in_turn(*habits: Habit) -> Habit:
    """Apply several habits."""

    def apply(film: Film) -> Film:
        for habit in habits:
            film = habit(film)
        return film

    return apply


def _noise(film: Film) -> Film:
    return _levels(np.random.default_rng(int(film.sum())).normal(film, 6))


def _jpeg(film: Film) -> Film:
    return cv2.imdecode(cv2.imencode(".jpg", film, [cv2.IMWRITE_JPEG_QUALITY, 25])[1], cv2.IMREAD_GRAYSCALE)


def _shading(film: Film) -> Film:
    return _levels(film * np.linspace(0.8, 1.2, len(film))[:, None])


def _vignette(film: Film) -> Film:
    rows, cols = np.meshgrid(*(np.linspace(-0.5, 0.5, side) for side in film.shape), indexing="ij")
    return _levels(film * (1.1 - rows**2 - cols**2))


def _electrode(film: Film) -> Film:
    disc = cv2.circle(np.zeros(film.shape, np.float32), (155, 80), 6, (70,), -1)
    return _levels(film + cv2.GaussianBlur(disc, (0, 0), 1))


_FOUR = {
    "marker": writing("PORT", (150, 24)),
    "tone": curve(lambda grey: grey**0.6),
    "sharp": unsharp(3, 1.2),
    "frame": framing((20, 20), (20, 20)),
}
SCORED: Mapping[str, Habit] = {"none": in_turn(), **_FOUR, "all": in_turn(*_FOUR.values())}
"""The first rows of the table. No setting was chosen on them."""

_OTHERS = {
    "label": writing("AP SUPINE", (6, 212), scale=0.5),
    "s-curve": curve(lambda grey: 0.5 + np.tanh(3.5 * (grey - 0.5)) / (2 * np.tanh(1.75))),
    "edges": unsharp(2, 1.5),
    "white-frame": framing((8, 30), (26, 12), 255),
}
OTHERS: Mapping[str, Habit] = {
    **_OTHERS,
    "mixed": in_turn(*_OTHERS.values()),
    "soft": in_turn(
        unsharp(1.5, -1),
        curve(lambda grey: grey**1.6),
        writing("R", (20, 60), scale=1),
        framing((0, 0), (25, 25), 90),
    ),
    "text-on-lung": writing("AP", (58, 100), scale=0.6),
    "dark-text": writing("PA", (60, 120), grey=0, scale=0.6),
    "faint-text": writing("L 12", (140, 130), grey=200, scale=0.5),
    "electrode": _electrode,
    "shading": _shading,
    "vignette": _vignette,
    "equalised": cv2.equalizeHist,
    "dark": curve(lambda grey: grey**1.6),
    "clahe": lambda film: cv2.createCLAHE(2.0, (8, 8)).apply(film),
    "halo": unsharp(6, 1.0),
    "blur": unsharp(1.2, -1),
    "noise": _noise,
    "jpeg": _jpeg,
}
"""Others of the same families, for choosing a recipe."""
