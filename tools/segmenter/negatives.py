"""Pictures that are not upright frontal chests. All are synthetic, or cut from the training films."""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from tools.segmenter.augment import SIDE, Plane, X, Y, blur, chest, clouds, ellipse, grain, warp

Pair = NDArray[np.uint8]


def _turned(rng: Generator, pair: Pair) -> Plane:
    return np.rot90(chest(rng, pair)[0], rng.integers(1, 4)).copy()


def _body_part(rng: Generator, pair: Pair) -> Plane:
    """A shoulder, neck or abdomen, or a close-up of anything."""
    for _ in range(5):
        film, mask = warp(rng, pair, rng.uniform(0.1, 0.9, 2), rng.uniform(0.15, 0.5, 2), rng.normal(0, 40))
        if mask.mean() < 0.15:
            return film
    return warp(rng, pair, rng.uniform(0.2, 0.8, 2), rng.uniform(0.1, 0.25, 2), rng.uniform(0, 360))[0]


def _lateral(rng: Generator, pair: Pair) -> Plane:
    """One wide lung with the spine at its side, over which the other lung may lie."""
    left, top, width, height = np.array(cv2.boundingRect(pair[..., 1].copy())) / len(pair)
    side, facing = rng.choice([-1, 1], 2)
    extent = np.array([width * rng.uniform(0.5, 0.7), height * rng.uniform(1.1, 1.6)])
    centres = [np.array([left + width * (0.5 + way * 0.27), top + height * 0.55]) for way in (side, -side)]
    near = warp(rng, pair, centres[0], extent * [facing, 1], rng.normal(0, 8))[0]
    far = warp(rng, pair, centres[1], extent * [rng.choice([-1, 1]), 1], rng.normal(0, 8))[0]
    film = near + rng.uniform(0, 0.5) * (far - near)
    if rng.random() < 0.6:
        film = film * blur(ellipse(rng.normal(0, 0.08), 0.3, rng.uniform(0.6, 1), rng.uniform(1.3, 2.5)), 2)
    return film


def _vessels(rng: Generator) -> Plane:
    """Bright dots and branches that fan out from the hila, and thin towards the chest wall."""
    drawn = np.zeros((2 * SIDE, 2 * SIDE), np.uint8)
    for _ in range(rng.integers(20, 260)):
        reach, angle = rng.random(), rng.uniform(-1.7, 1.7)
        side = rng.choice([-1, 1])
        way = np.array([side * np.cos(angle), 1.3 * np.sin(angle)])
        start = SIDE * (np.array([1 + 0.2 * side, 1]) + 0.7 * reach * way)
        end = start + rng.exponential(9 * (1.1 - reach)) * (way + rng.normal(0, 0.4, 2))
        width, shade = 1 + rng.poisson(2.5 * (1 - reach) ** 3), int(rng.uniform(40, 255) * (1 - 0.6 * reach))
        cv2.line(drawn, start.astype(int).tolist(), end.astype(int).tolist(), shade, int(width))
    return cv2.resize(drawn, (SIDE, SIDE), interpolation=cv2.INTER_AREA) * np.float32(1 / 255)


def _slice(rng: Generator, pair: Pair) -> Plane:
    """A cross-section: dark lungs with vessels in an oval body, around a mediastinum and a vertebra."""
    cropped = rng.random() < 0.7  # Figures in papers often show little but the lungs.
    wide, tall = rng.uniform(0.85, 1.05, 2) if cropped else rng.uniform([0.5, 0.35], [0.9, 0.85])
    apart, wall = rng.uniform(0.25, 0.55) * wide, rng.uniform(0.1, 0.8 if cropped else 0.5)
    lungs = np.maximum(*(ellipse(x, rng.normal(0, 0.04), wide - apart, tall) for x in (-apart, apart)))
    lungs *= np.abs(X - rng.normal(0, 0.1) * Y) > rng.uniform(0, 0.2) + rng.normal(0, 0.08) * Y
    for y, least, most in [(-0.25, [0.08, 0.25], [0.45, 0.6]), (0.3, 0.08, 0.25), (0.75, 0.12, 0.3)]:
        lungs *= 1 - ellipse(rng.normal(0.03, 0.06), y * tall, *rng.uniform(least, most, 2) * [wide, tall])
    lungs = blur(lungs, rng.uniform(0.5, 4)).round()
    for _ in range(rng.integers(3)):  # Airways.
        lungs = np.maximum(lungs, ellipse(*rng.normal(0, [0.08, 0.15]), *rng.uniform(0.02, 0.1, 2)))
    tissue = rng.uniform(0.5, 0.9) + rng.uniform(0, 0.08) * clouds(rng, rng.integers(8, 30))
    tissue += rng.uniform(0, 0.15) * blur(
        (clouds(rng, rng.integers(8, 20)) > 0.4).astype("f4"), 0.7
    )  # Muscle in fat.
    air = rng.uniform(0, 0.35) + rng.uniform(0.2, 0.7) * _vessels(rng) + rng.uniform(0, 0.02) * grain(rng)
    air += rng.uniform(0, 0.6) ** 2 * clouds(rng, rng.integers(4, 12)).clip(0) + rng.uniform(0, 0.04) * Y
    picture = ellipse(0, 0, wide + wall, tall + wall) * (tissue + lungs * (air - tissue))
    picture += rng.uniform(0, 0.3) * ellipse(0, 0.65 * tall, 0.12, 0.12)
    bend = rng.uniform(0, 3)
    grid = [(axis + 1) * (SIDE - 1) / 2 + bend * clouds(rng, 7) for axis in (X, Y)]
    bent = cv2.remap(picture.astype(np.float32), *grid, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return blur(bent, rng.uniform(0.4, 0.9))


def _sector(rng: Generator, pair: Pair) -> Plane:
    """Speckle with bright arcs, and with the shadows of ribs running down from them, in a fan or a rectangle."""
    behind = rng.uniform(1, 2.5) if rng.random() < 0.7 else 10
    radius, angle = np.hypot(X, Y + behind), np.arctan2(X, Y + behind) * behind
    down = (radius - radius.min()) * 50

    def pattern(cells: int, across: float, along: float) -> Plane:
        grid = (angle * across + SIDE / 2, down * along + SIDE / 8)
        return cv2.remap(clouds(rng, cells), *grid, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)

    arcs = pattern(rng.integers(8, 50), rng.uniform(3, 25), 1) * np.exp(-down * rng.uniform(0, 0.04))
    rays = pattern(rng.integers(5, 16), 50, 0.08) * (down / rng.uniform(10, 40)).clip(0, 1) ** 3
    echo = 0.6 * arcs + rng.uniform(0, 0.9) * rays + rng.uniform(0, 0.5) * clouds(rng, rng.integers(3, 9))
    echo += rng.uniform(0, 0.2) * grain(rng) - down * rng.uniform(0, 0.03)
    fan = (
        (np.abs(angle) < rng.uniform(0.6, 1.6)) & (down > rng.uniform(-8, 12)) & (down < rng.uniform(85, 140))
    )
    return np.exp(echo) * fan * rng.uniform(0.3, 0.7)


def _shapes(rng: Generator, pair: Pair) -> Plane:
    """Overlapping shapes of all sizes, which have the statistics of photographs, or a few, like limbs and charts."""
    picture = np.full((SIDE, SIDE), rng.choice([0, 1, rng.random()]), np.float32)
    for size in np.sort(rng.uniform(1.3, 8, rng.choice([2, 5, 15, 50])) ** 2)[::-1]:
        start, shade = rng.integers(0, SIDE, 2), rng.random()
        end = (start + rng.normal(0, size, 2)).astype(int).tolist()
        if (kind := rng.random()) < 0.5:
            axes = (size * rng.uniform(0.2, 1, 2)).astype(int).tolist()
            cv2.ellipse(picture, start.tolist(), axes, rng.uniform(0, 180), 0, 360, shade, -1)
        elif kind < 0.75:
            cv2.rectangle(picture, start.tolist(), end, shade, -1)
        else:
            cv2.line(picture, start.tolist(), end, shade, int(size / 4) + 1)
    if rng.random() < 0.4:  # Heads, jaws and pelvises are symmetric too.
        picture = np.where(X < 0, picture, picture[:, ::-1])
    texture = _body_part(rng, pair) if rng.random() < 0.5 else _texture(rng, pair)
    return blur(picture, rng.uniform(0.4, 2.5)) * (1 - rng.random() * texture)


def _texture(rng: Generator, pair: Pair) -> Plane:
    """Noise of any roughness, or nothing at all."""
    slope = rng.uniform(-2, 0.5)
    noise = sum(cells**slope * clouds(rng, cells) for cells in (2, 4, 8, 16, 40, SIDE))
    if rng.random() < 0.3:
        noise = noise + noise[:, ::-1]
    return cv2.normalize(noise, None, 0, float(rng.random() < 0.9), cv2.NORM_MINMAX)


_KINDS = (_turned, _body_part, _texture, *2 * (_lateral, _shapes), *3 * (_sector,), *4 * (_slice,))


def negative(rng: Generator, pair: Pair) -> Plane:
    """Return a picture of one of the kinds above."""
    return _KINDS[rng.integers(len(_KINDS))](rng, pair).astype(np.float32)
