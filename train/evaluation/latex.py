"""Any text as LaTeX that compiles with every engine, and needs no package."""

import itertools
import re
import unicodedata

AT_MOST_THE_LINE = r"\ifdim\width>\linewidth\linewidth\else\width\fi"
"""As the width of a ``resizebox``, shrinks what is too wide and leaves the rest."""

_SIGNS = "±\u00d7÷·≥≤≠≈→←∞\u00b5λΛ"
_SIGN_NAMES = "pm times div cdot geq leq neq approx to gets infty mu lambda Lambda"
_SYMBOLS = {
    **dict(zip(_SIGNS, _SIGN_NAMES.split(), strict=True)),
    **{letter: unicodedata.name(letter).split()[-1].lower() for letter in "αβγδεζηθικμνξπρστυφχψω"},
    **{letter: unicodedata.name(letter).split()[-1].title() for letter in "ΓΔΘΞΠΣΦΨΩ"},
}
_ESCAPES = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "`": r"\`{}"}
_ESCAPES |= {'"': "''", "°": r"$^\circ$", "²": "$^2$", "³": "$^3$", "\u2212": "$-$", "…": r"\dots{}"}
_ESCAPES |= {"\u2013": "--", "\u2014": "---", "\u2018": "`", "\u2019": "'", "\u201c": "``", "\u201d": "''"}
_ESCAPES |= {"ß": r"\ss{}", "æ": r"\ae{}", "Æ": r"\AE{}", "œ": r"\oe{}", "Œ": r"\OE{}", "\u0131": r"\i{}"}
_ESCAPES |= {"ø": r"\o{}", "Ø": r"\O{}", "ł": r"\l{}", "Ł": r"\L{}", "\u00a0": "~"}
_ESCAPES |= {"$": r"$\$$"}  # The plain one comes from a font that a small TeX has only as a bitmap.
_ESCAPES |= {character: f"\\{character}" for character in "&%#_{}"}
_ESCAPES |= {character: f"${character}$" for character in "<>|"}
_ESCAPES |= {character: f"{{{character}}}" for character in "[*"}  # Either would extend a \\ before it.
_ESCAPES |= {character: f"$\\{name}$" for character, name in _SYMBOLS.items()}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327",
        "`'^~=u.\"rHvdc",
        strict=True,
    )
)


def latex(text: str) -> str:
    r"""Escape text for LaTeX.

    Letters of other scripts appear where XeLaTeX or LuaLaTeX has a font with them, and otherwise as code points.

    Examples
    --------
    >>> print(latex("né_1 ≥ 5%"))
    n\'{e}\_1 $\geq$ 5\%
    """
    pieces = []
    for plain, run in itertools.groupby(_characters(text), lambda character: _escape(character) is not None):
        word = "".join(run)
        pieces.append(
            "".join(str(_escape(each)) for each in re.sub("-(?=-)", "-\0", word)) if plain else _foreign(word)
        )
    return "".join(pieces).replace("\0", "{}")  # Two hyphens would become a dash.


def foreign_characters(text: str) -> str:
    """Return the characters that pdfLaTeX shows as code points."""
    return "".join(character for character in dict.fromkeys(_characters(text)) if _escape(character) is None)


def one_line(text: str) -> str:
    """Return text with a space for each run of control characters."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]+", " ", text)


def _characters(text: str) -> str:
    return unicodedata.normalize("NFC", one_line(text))


def _escape(character: str) -> str | None:
    if character in _ESCAPES or character.isascii():
        return _ESCAPES.get(character, character)
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if not (letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS):
        return None
    return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"


def _foreign(word: str) -> str:
    points = "{[}" + " ".join(f"U+{ord(character):04X}" for character in word) + "]"
    if not word.isprintable():
        return points
    return (
        rf'\ifnum0\ifdefined\Umathchar\iffontchar\font"{ord(word[0]):X} 1\fi\fi=1 {word}\else{points}\fi{{}}'
    )
