"""Draws Grad-CAM over the image that it explains."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from cxrprep.cache import ownership
from cxrprep.cache.files import atomic_write, printable
from cxrprep.cache.outputs import EXPLANATIONS
from cxrprep.train.evaluation.gallery import HEAT_COLOURS
from cxrprep.train.inference.explanation import Case

_SMALLEST_SIDE = 224
_OPACITY = 0.55
"""Of the hottest colour."""


def resized(plane: NDArray[Any], side: int) -> NDArray[np.float32]:
    """Return a picture or a map as a square of another size, for drawing."""
    return np.asarray(
        Image.fromarray(plane.astype(np.float32)).resize((side, side), Image.Resampling.BILINEAR)
    )


def overlay_strip(case: Case, branches: Sequence[str]) -> NDArray[np.uint8]:
    """Return the image, then each branch's heat over it, side by side: (side, panels x side, 3)."""
    side = max(_SMALLEST_SIDE, len(case.grey))
    grey = np.repeat(resized(case.grey, side)[..., np.newaxis], 3, axis=-1)
    panels = [grey]
    for heat in (resized(case.heat[branch], side) for branch in branches):
        opacity = _OPACITY * heat[..., np.newaxis]
        panels.append(
            grey * (1 - opacity) + 255 * matplotlib.colormaps[HEAT_COLOURS](heat)[..., :3] * opacity
        )
    return np.hstack(panels).round().astype(np.uint8)


def save_case(case: Case, folder: Path, number: int) -> Path:
    """Write a case as a titled PNG, and its maps as an ``.npz`` of the same name. Return the PNG's path."""
    branches = list(case.heat) if len(case.heat) > 2 else list(case.heat)[:1]  # One branch is its own sum.
    strip = Image.fromarray(overlay_strip(case, branches))
    picture = Image.new("RGB", (strip.width, strip.height + 40), "white")
    picture.paste(strip, (0, 20))
    draw = ImageDraw.Draw(picture)
    titles = ["image", *(f"{branch}: heat for {case.explained}" for branch in branches)]
    for place, title in enumerate(titles):
        draw.text((place * strip.height + 4, 3), title, fill="black", font_size=12)
    caption = printable(case.caption)[-strip.width // 7 :]  # As much as fits, at 7 pixels a letter.
    draw.text((4, strip.height + 23), caption, fill="black", font_size=12)
    stem = re.sub(r"[^\w-]+", "-", Path(case.name).name)[-60:]
    path = folder / f"{number:03d}-{stem}.png"
    maps = path.with_suffix(".npz")
    ownership.claim(folder, EXPLANATIONS)
    ownership.require_replaceable(folder, EXPLANATIONS, [path, maps])
    # The maps go first, because they are what shows the picture to be ours.
    with atomic_write(maps) as partial, partial.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **case.heat)
    with atomic_write(path) as partial:
        picture.save(partial, "PNG")
    return path
