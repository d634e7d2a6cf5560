"""Images that look blank, inverted, rotated, not frontal or unlike the rest of their dataset.

A dataset's own images show what is usual, whatever their modality. The lung masks tell which are frontal chests.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from cxrprep.train.audit.lungs import MOSTLY
from cxrprep.train.audit.summaries import block_means

Floats = NDArray[np.float32]

NOT_FRONTAL = "not frontal"
FEWEST = 20
"""Images needed to learn what is usual. Among fewer, only those that are blank or not frontal are found."""
REFERENCES = 1500
"""At most this many images, evenly spread, stand for the dataset."""
BLANK = 8
"""A blank image has 96% of its blocks within this many grey levels of 255."""
GRID, COARSE = 14, 7
"""The blocks a side in which shades, and edges, are measured."""
UPRIGHT_CHEST = np.loadtxt(Path(__file__).with_name("upright_chest.csv"), delimiter=",").ravel()
"""The shades that `describe` gives for a typical frontal chest."""
POSE_FIT, POSE_LEAD = 0.4, 0.25
"""A wrong pose is reported if it scores this much, where a usual image scores 1, and leads upright by this much."""
POOR_FIT, FAR, VERY_FAR = 0.6, 1.5, 3
"""An image is unlike the rest if its `_remoteness` is `FAR` and no pose fits, or `VERY_FAR` though it is upright."""
LATERAL_FIT, LATERAL_MEDIASTINUM = 0.7, 0.25
"""Without lung masks, a lateral among frontal chests fits less well than this and has no brighter a mediastinum."""
CHEST_CORRELATION, CHEST_MEDIASTINUM = 0.7, 1
"""A dataset is of frontal chests if it is this like `UPRIGHT_CHEST` and its median mediastinum this bright."""
FIRST_POSE_LEAD = 0.35
"""Before the discriminant is fitted, an image is turned or inverted if that adds this much cosine similarity."""


@dataclass(frozen=True, kw_only=True)
class Oddity:
    """One image, what it looks like, and what would put it right."""

    position: int
    looks: str
    invert: bool = False
    rotate: int = 0


def find_oddities(
    thumbnails: Iterable[NDArray[np.uint8]], has_lungs: NDArray[np.bool_] | None = None
) -> list[Oddity]:
    """Return the odd images of one dataset, in order, from batches (n, side, side) of its thumbnails.

    ``has_lungs`` says of each image whether it has a lung mask, where the cache knows.
    """
    spans, descriptions = map(np.concatenate, zip(*map(describe, thumbnails), strict=True))
    found = [Oddity(position=i, looks="blank") for i in np.flatnonzero(spans < BLANK).tolist()]
    shown = np.flatnonzero(spans >= BLANK)
    not_frontal = None if has_lungs is None else ~has_lungs[shown] & (has_lungs.mean() > MOSTLY)
    if len(shown) < FEWEST:
        others = [] if not_frontal is None else shown[not_frontal].tolist()
        found += [Oddity(position=i, looks=NOT_FRONTAL) for i in others]
        return sorted(found, key=lambda oddity: oddity.position)
    descriptions = descriptions[shown]
    references = np.linspace(0, len(shown) - 1, min(len(shown), REFERENCES)).astype(int)
    weights, frontal = _learn_upright(descriptions[references])
    fits = descriptions @ weights
    fit = fits.max(1)
    poses = np.where((fit > POSE_FIT) & (fit > fits[:, 0] + POSE_LEAD), fits.argmax(1), 0)
    upright = _posed(descriptions, poses)
    distance = _remoteness(upright, upright[references])
    strange = distance > np.where(fit < POOR_FIT, FAR, np.where(poses > 0, np.inf, VERY_FAR))
    lateral = frontal & (fit < LATERAL_FIT) & (_mediastinum(upright) < LATERAL_MEDIASTINUM)
    if not_frontal is not None:  # A turned chest has no mask either, but turning it back makes it usual.
        lateral = not_frontal & (lateral | strange | (poses % 4 == 0))
    for i in np.flatnonzero(lateral | strange | (poses > 0)):
        position, (invert, turns) = int(shown[i]), divmod(int(poses[i]), 4)
        if lateral[i]:
            found.append(Oddity(position=position, looks=NOT_FRONTAL))
        elif strange[i]:
            found.append(Oddity(position=position, looks="unlike the rest"))
        else:
            looks = " and ".join(["inverted"] * invert + ["rotated"] * bool(turns))
            found.append(Oddity(position=position, looks=looks, invert=bool(invert), rotate=90 * turns))
    return sorted(found, key=lambda oddity: oddity.position)


def describe(thumbnails: NDArray[np.uint8]) -> tuple[Floats, Floats]:
    """Return each image's range of grey, and its ranked shades, edge directions and edge strengths in a row."""
    count = len(thumbnails)
    shades = block_means(thumbnails, GRID).reshape(count, -1)
    half = block_means(thumbnails, thumbnails.shape[1] // 2)
    down, across = (
        block_means(np.asarray(np.abs(slope)), COARSE).reshape(count, -1)
        for slope in np.gradient(half, axis=(1, 2))
    )
    pieces: list[NDArray[np.floating]] = [
        _standardised(rankdata(shades, axis=1)),
        6 * (across - down) / (across + down + 0.2),
        2 * _standardised(np.sqrt(across + down)),
    ]
    return np.ptp(np.percentile(shades, [2, 98], axis=1), axis=0), np.hstack(pieces, dtype=np.float32)


def _standardised(rows: Floats) -> Floats:
    return (rows - rows.mean(1, keepdims=True)) / (rows.std(1, keepdims=True) + 1e-6)


def _pose_tables() -> tuple[NDArray[np.intp], Floats]:
    """Return how each pose reorders and negates a description. Pose 4 i + t inverts i times and turns t times."""
    sizes = [GRID**2, COARSE**2, COARSE**2]
    pieces = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    squares = [piece.reshape(side, side) for piece, side in zip(pieces, (GRID, COARSE, COARSE), strict=True)]
    order = [np.concatenate([np.rot90(square, -pose).ravel() for square in squares]) for pose in range(8)]
    signs = [np.repeat([(-1) ** (pose // 4), (-1) ** pose, 1], sizes) for pose in range(8)]
    return np.array(order), np.array(signs, np.float32)


_ORDER, _SIGNS = _pose_tables()


def _posed(descriptions: Floats, poses: NDArray[np.intp]) -> Floats:
    """Return the descriptions that the images would have in these poses."""
    result = descriptions.copy()
    for pose in range(1, 8):
        result[poses == pose] = descriptions[poses == pose][:, _ORDER[pose]] * _SIGNS[pose]
    return result


def _learn_upright(descriptions: Floats) -> tuple[Floats, bool]:
    """Return weights (columns, 8) that score each pose, a usual image's best at 1, and whether these are chests.

    This is a linear discriminant between the eight poses, refitted as it sets images upright.
    """
    poses = _first_poses(descriptions)
    for _ in range(3):
        poses = (descriptions @ _discriminant(_posed(descriptions, poses))).argmax(1)
    # Among few images, a strange one would pull the weights towards itself.
    upright = _posed(descriptions, poses)
    upright = upright[_remoteness(upright, upright) < VERY_FAR]
    # Most of a dataset may be wrong in the same way, which only a template of a chest can reveal.
    likeness = [
        np.corrcoef(posed[: GRID**2], UPRIGHT_CHEST)[0, 1] for posed in upright.mean(0)[_ORDER] * _SIGNS
    ]
    pose = int(np.argmax(likeness))
    righted = _posed(upright, np.full(len(upright), pose))
    frontal = likeness[pose] > CHEST_CORRELATION and np.median(_mediastinum(righted)) > CHEST_MEDIASTINUM
    return _discriminant(righted if frontal else upright), bool(frontal)


def _first_poses(descriptions: Floats) -> NDArray[np.intp]:
    """Return poses that set the images like a typical one, since their mean is a blur if many are wrong."""
    unit = descriptions / np.linalg.norm(descriptions, axis=1, keepdims=True)
    seeds = unit[:: len(unit) // FEWEST]
    likeness = np.stack(
        [(unit[:, order] * signs) @ seeds.T for order, signs in zip(_ORDER, _SIGNS, strict=True)]
    )
    likeness = likeness[..., likeness.max(0).mean(0).argmax()]
    commonest = int(np.bincount(likeness.argmax(0)).argmax())
    inversions, turns = np.divmod(np.arange(8), 4)
    likeness = likeness[4 * (inversions ^ commonest // 4) + (turns + commonest) % 4]
    return np.where(likeness.max(0) - likeness[0] > FIRST_POSE_LEAD, likeness.argmax(0), 0)


def _discriminant(upright: Floats) -> Floats:
    mean, covariance = upright.mean(0), np.cov(upright.T)
    pooled = sum(
        covariance[np.ix_(order, order)] * np.outer(signs, signs)
        for order, signs in zip(_ORDER, _SIGNS, strict=True)
    )
    # What every pose has in common, such as edges in the middle, says nothing of the pose.
    contrast = mean - (mean[_ORDER] * _SIGNS).mean(0)
    direction = np.linalg.solve(pooled / 8 + 0.5 * np.eye(len(mean)), contrast)
    weights = np.empty((8, len(mean)), np.float32)
    np.put_along_axis(weights, _ORDER, _SIGNS * direction / max(direction @ contrast, 1), axis=1)
    return weights.T


def _mediastinum(descriptions: Floats) -> Floats:
    """Return how far the middle of each image outshines the darker areas on both sides of it."""
    profile = descriptions[:, : GRID**2].reshape(-1, GRID, GRID)[:, 3:8].mean(1)
    ridges = [
        profile[:, c] - np.maximum(profile[:, 2:c].min(1), profile[:, c + 1 : -2].min(1)) for c in range(5, 9)
    ]
    return np.max(ridges, axis=0)


def _remoteness(descriptions: Floats, known: Floats) -> Floats:
    """Return how much further than usual each image is from its ``known`` neighbours, in interquartile ranges."""
    # The neighbour that counts lies past the image itself, and past a few that are odd in the same way.
    rank = max(3, len(known) // 30)
    nearest = [
        np.partition((known**2).sum(1) - 2 * batch @ known.T, rank, axis=1)[:, rank] + (batch**2).sum(1)
        for batch in np.split(descriptions, range(2048, len(descriptions), 2048))
    ]
    distance = np.sqrt(np.concatenate(nearest).clip(0))
    low, middle, high = np.percentile(distance, [25, 50, 75])
    return (distance - middle) / max(high - low, 2.5)  # The floor keeps tiny differences from counting.
