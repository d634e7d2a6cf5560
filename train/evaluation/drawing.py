"""The look that all figures share, and their files. Labels are drawn as they are written, never as formulas."""

import contextlib
import functools
import io
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

Draw = Callable[..., None]
"""Is called with an empty figure, and then its own arguments."""

SIZE = (4.9, 3.7)
"""Inches. Two fit side by side on the page."""
DOTS_PER_INCH = 300
GREY = "#8a94a3"

_FONT = "DejaVu Sans"
"""Comes with Matplotlib."""
_COLOURS = ("#0072b2", "#d55e00", "#000000", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
"""Okabe and Ito's, which the colour-blind can tell apart, without the yellow."""
_DASHES = ("-", (0, (5, 2)), (0, (1, 1.2)), (0, (6, 1.5, 1, 1.5)), (0, (2.5, 2.5)))
_MARKERS = "os^DvPX*<>ph"
_STYLE: Any = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "cxrprep",
    "pdf.fonttype": 42,  # TrueType. Journals refuse the default, Type 3.
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "legend.handlelength": 3.2,
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
}


@dataclass(frozen=True)
class Plot:
    """A figure that is yet to be drawn."""

    name: str
    caption: str
    draw: Draw
    arguments: tuple[Any, ...]


def line_style(index: int, **changes: Any) -> dict[str, Any]:
    """Return how to draw one of several lines. Its dashes and marker tell it from the others in grey."""
    choices = {"color": _COLOURS, "linestyle": _DASHES, "marker": _MARKERS}
    return {name: each[index % len(each)] for name, each in choices.items()} | changes


def short(label: str, length: int = 30) -> str:
    """Return a name that fits in a figure. A long one loses its end."""
    text = "".join(filter(str.isprintable, label))
    return text if len(text) <= length else f"{text[: length - 1]}…"


def svg(draw: Draw, *arguments: Any) -> bytes:
    """Return what ``draw(figure, *arguments)`` draws, for a page. The browser's fonts draw the text."""
    with _drawn(draw, *arguments) as figure:
        return _saved(figure, "svg", metadata={"Date": None, "Creator": None})


def print_files(draw: Draw, *arguments: Any) -> dict[str, bytes]:
    """Return what ``draw(figure, *arguments)`` draws as a ``pdf``, with its fonts embedded, and as a ``png``."""
    with _drawn(draw, *arguments) as figure:
        for text in figure.findobj(Text):
            if fonts := {_font_with(character) for character in text.get_text()} - {_FONT, None}:
                text.set_fontfamily([_FONT, *sorted(map(str, fonts))])
        pdf = _saved(figure, "pdf", metadata={"Creator": "cxrprep", "CreationDate": None})
        return {"pdf": pdf, "png": _saved(figure, "png", dpi=DOTS_PER_INCH, metadata={"Software": "cxrprep"})}


def undrawable(text: str) -> str:
    """Return the characters that no installed font has, which `print_files` draws as boxes."""
    return "".join(character for character in dict.fromkeys(text) if not _font_with(character))


@contextlib.contextmanager
def _drawn(draw: Draw, *arguments: Any) -> Iterator[Figure]:
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()  # The user's own style may ask for TeX, or for a dark ground.
        matplotlib.rcParams.update(_STYLE)
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure = Figure(figsize=SIZE)  # No layout engine: the file is cut to fit what is drawn.
        draw(figure, *arguments)
        yield figure


def _saved(figure: Figure, ending: str, **options: Any) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=ending, bbox_inches="tight", pad_inches=0.1, **options)
    return file.getvalue()


@functools.cache
def _font_with(character: str) -> str | None:
    """Return the family of an installed font that has a character; ours if it does."""
    if character.isascii() or not character.isprintable():
        return _FONT
    upright = [
        font for font in font_manager.fontManager.ttflist if (font.style, font.weight) == ("normal", 400)
    ]
    for font in sorted(upright, key=lambda font: (font.name != _FONT, font.name)):
        with contextlib.suppress(OSError, RuntimeError):  # It has been removed, or cannot be scaled.
            # Matplotlib's Last Resort font has a box for every character.
            if "Last Resort" not in font.name and font_manager.get_font(font.fname).get_char_index(
                ord(character)
            ):
                return font.name
    return None
