"""Tables of results, as aligned text, Markdown or LaTeX. Whatever a cell holds stays text."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

MISSING = "-"

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
_LATEX |= {character: f"\\{character}" for character in "&%$#_{}"}
_LATEX |= {character: f"${character}$" for character in "<>|"} | {"[": "{[}"}


@dataclass(frozen=True)
class Table:
    """The first column names the rows, and is set to the left."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def text(self) -> str:
        """Return the table for a terminal."""
        lines = [[_one_line(cell) for cell in row] for row in (self.header, *self.rows)]
        first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
        aligned = [
            "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]).rstrip() for name, *cells in lines
        ]
        return "\n".join([_one_line(self.title), *aligned])

    def markdown(self) -> str:
        """Return the table under a heading."""
        lines = [f"| {' | '.join(map(markdown, row))} |" for row in (self.header, *self.rows)]
        lines.insert(1, "|---" + "|--:" * (len(self.header) - 1) + "|")
        return "\n".join([f"## {markdown(self.title)}", "", *lines])

    def latex(self) -> str:
        """Return a ``table`` environment, which needs the booktabs and adjustbox packages."""
        header, *rows = (" & ".join(map(latex, row)) + r" \\" for row in (self.header, *self.rows))
        columns = "l" + "r" * (len(self.header) - 1)
        opening = [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{latex(self.title)}}}",
            r"\begin{adjustbox}{max width=\linewidth}",
            rf"\begin{{tabular}}{{{columns}}}",
        ]
        closing = [r"\bottomrule", r"\end{tabular}", r"\end{adjustbox}", r"\end{table}"]
        return "\n".join([*opening, r"\toprule", header, r"\midrule", *rows, *closing])


def markdown(text: str) -> str:
    """Escape text for Markdown."""
    return re.sub(r"[\\`*|<>\[\]&~$]|(?<!\w)_|_(?!\w)", r"\\\g<0>", _one_line(text))


def latex(text: str) -> str:
    """Escape text for LaTeX."""
    return _one_line(text).translate(str.maketrans(_LATEX))


def _one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f]+", " ", text)


def number(measure: str, value: float | None, digits: int = 1) -> str:
    """Return AUCs and calibration measures as they are, to three places, and any other as a percentage."""
    if value is None:
        return MISSING
    return f"{value:.3f}" if measure in ("auc", "brier", "ece") else f"{100 * value:.{digits}f}"


def with_deviation(measure: str, estimate: Mapping[str, Any], digits: int = 1) -> str:
    """Return ``mean ± sd``, or the mean of a single repeat."""
    shown = [estimate["value"]] if estimate["sd"] is None else [estimate["value"], estimate["sd"]]
    return " ± ".join(number(measure, value, digits) for value in shown)


def span(measure: str, bounds: Sequence[float | None]) -> str:
    """Return an interval."""
    return MISSING if None in bounds else " to ".join(number(measure, bound) for bound in bounds)
