"""A grid of captioned pictures as one image."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.font_manager import findfont
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from cxrprep.cache.files import printable
from cxrprep.cache.outputs import SHEET_PAPER

_GAP, _LINE, _TITLE = 10, 17, 54
_INK, _FAINT = (240, 240, 240), (170, 170, 170)
_OUTLINE = (255, 214, 0)


class Cell(NamedTuple):
    """Square pictures of one size, grey or RGB, side by side above two lines of text."""

    pictures: Sequence[NDArray[np.uint8]]
    caption: str
    detail: str = ""


def draw_sheet(title: str, legend: str, cells: Sequence[Cell], columns: int) -> Image.Image:
    """Lay the cells out row by row. They must all be of the same size."""
    side = len(cells[0].pictures[0])
    width, height = side * len(cells[0].pictures), side + 2 * _LINE + 2
    grid_width = _GAP + min(columns, len(cells)) * (width + _GAP)
    across = max(grid_width, int(_font(13).getlength(legend)) + 2 * _GAP)
    down = _TITLE + math.ceil(len(cells) / columns) * (height + _GAP)
    sheet = Image.new("RGB", (across, down), SHEET_PAPER)
    pen = ImageDraw.Draw(sheet)

    def write(text: str, left: int, top: int, room: int, size: int, colour: tuple[int, int, int]) -> None:
        pen.text((left, top), _fitted(text, _font(size), room), colour, _font(size))

    write(title, _GAP, 8, across - 2 * _GAP, 17, _INK)
    write(legend, _GAP, 31, across, 13, _FAINT)
    for number, cell in enumerate(cells):
        left, top = _GAP + number % columns * (width + _GAP), _TITLE + number // columns * (height + _GAP)
        for place, picture in enumerate(cell.pictures):
            sheet.paste(Image.fromarray(picture), (left + place * side, top))
        write(cell.caption, left, top + side + 2, width, 13, _INK)
        write(cell.detail, left, top + side + 2 + _LINE, width, 12, _FAINT)
    return sheet


def outlined(picture: NDArray[np.uint8], region: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """Return a grey or RGB picture as RGB, with the outermost pixels of a region in yellow."""
    core = np.asarray(Image.fromarray(region.view(np.uint8)).filter(ImageFilter.MinFilter(3)), bool)
    return np.where((region & ~core)[..., np.newaxis], np.array(_OUTLINE, np.uint8), np.atleast_3d(picture))


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """Return the font that comes with matplotlib. Pillow's own has no accented letters."""
    return ImageFont.truetype(findfont("DejaVu Sans"), size, layout_engine=ImageFont.Layout.BASIC)


def _fitted(text: str, font: ImageFont.FreeTypeFont, room: int) -> str:
    """Shorten a line in the middle: ids tend to differ at their ends."""
    text = shown = " ".join(printable(text).split())
    keep = len(text) // 2
    while keep > 1 and (length := font.getlength(shown)) > room:
        keep = max(min(keep - 1, int(keep * room / length)), 1)
        shown = f"{text[:keep]}…{text[-keep:]}"
    return shown
