"""Tables of results, as aligned text, Markdown or LaTeX. Whatever a cell holds stays text."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cxrprep.train.evaluation.latex import AT_MOST_THE_LINE, latex, one_line

MISSING = "-"
UNKNOWN = "unknown"
"""Stands for a figure that could not be measured."""
_ROWS_ON_A_PAGE = 42


@dataclass(frozen=True)
class Table:
    """The first column names the rows, and is set to the left."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def text(self) -> str:
        """Return the table for a terminal."""
        lines = [[one_line(cell) for cell in row] for row in (self.header, *self.rows)]
        first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
        aligned = [
            "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]).rstrip() for name, *cells in lines
        ]
        return "\n".join([one_line(self.title), *aligned])

    def markdown(self) -> str:
        """Return the table under a heading."""
        lines = [f"| {' | '.join(map(markdown, row))} |" for row in (self.header, *self.rows)]
        lines.insert(1, "|---" + "|--:" * (len(self.header) - 1) + "|")
        return "\n".join([f"## {markdown(self.title)}", "", *lines])

    def latex(self, label: str = "") -> str:
        """Return a ``table`` environment for each page that it takes. They need the booktabs and graphicx packages."""
        header, *rows = (" & ".join(map(latex, row)) + r" \\" for row in (self.header, *self.rows))
        lines = []
        for start in range(0, max(len(rows), 1), _ROWS_ON_A_PAGE):
            caption = rf"\caption{{{latex(self.title)}{' (continued)' * (start > 0)}}}"
            lines += [
                r"\begin{table}[htbp]",
                r"\centering",
                caption + rf"\label{{{label}}}" * bool(label and not start),
                rf"\resizebox{{{AT_MOST_THE_LINE}}}{{!}}{{%",
                rf"\begin{{tabular}}{{l{'r' * (len(self.header) - 1)}}}",
                *(r"\toprule", header, r"\midrule", *rows[start : start + _ROWS_ON_A_PAGE], r"\bottomrule"),
                r"\end{tabular}}",
                r"\end{table}",
            ]
        return "\n".join(lines)


def markdown(text: str) -> str:
    """Escape text for Markdown."""
    return re.sub(r"[\\`*|<>\[\]&~$]|(?<!\w)_|_(?!\w)", r"\\\g<0>", one_line(text))


def number(measure: str, value: float | None, digits: int = 1) -> str:
    """Return areas and calibration measures as they are, to three places, and any other as a percentage."""
    if value is None:
        return MISSING
    return (
        f"{value:.3f}"
        if measure in ("auc", "average_precision", "brier", "ece")
        else f"{100 * value:.{digits}f}"
    )


def with_deviation(measure: str, estimate: Mapping[str, Any], digits: int = 1) -> str:
    """Return ``mean ± sd``, or the mean of a single repeat."""
    shown = [estimate["value"]] if estimate["sd"] is None else [estimate["value"], estimate["sd"]]
    return " ± ".join(number(measure, value, digits) for value in shown)


def span(measure: str, bounds: Sequence[float | None]) -> str:
    """Return an interval."""
    return MISSING if None in bounds else " to ".join(number(measure, bound) for bound in bounds)


def with_interval(measure: str, estimate: Mapping[str, Any], undefined: str = MISSING) -> str:
    """Return a value, and its interval if it has one."""
    if estimate["value"] is None:
        return undefined
    value = number(measure, estimate["value"])
    return value if None in estimate["interval"] else f"{value} ({span(measure, estimate['interval'])})"
