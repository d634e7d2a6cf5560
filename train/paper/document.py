"""Lays a paper's tables, figures and methods out as files, with one LaTeX document that includes them all."""

import io
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from cxrprep.cache.files import printable
from cxrprep.manifests.tables import write_csv
from cxrprep.train.evaluation.drawing import Plot, print_files
from cxrprep.train.evaluation.latex import AT_MOST_THE_LINE, latex, one_line
from cxrprep.train.evaluation.tables import MISSING, Table
from cxrprep.train.paper.contents import Section

DOCUMENT = "paper.tex"

_OPENING = r"""\documentclass{article}
\usepackage[a4paper,margin=2cm]{geometry}
\usepackage{booktabs,graphicx}
\IfFileExists{lmodern.sty}{\usepackage{lmodern}\ifdefined\Umathchar\else\usepackage[T1]{fontenc}\fi}{}
\setlength{\belowcaptionskip}{6pt}
\renewcommand{\labelitemi}{$\bullet$}
\setcounter{topnumber}{5}\setcounter{totalnumber}{8}\renewcommand{\floatpagefraction}{0.8}
\sloppy
\begin{document}
\noindent Made by cxrprep, which is research software and not a diagnostic device.
"""
_FLOATS_AT_ONCE = 12
"""LaTeX stops if too many wait for a place."""
_WHOLE_NUMBER = re.compile(r"\d{1,3}(,\d{3})+")


@dataclass(frozen=True)
class Methods:
    """A section's text."""

    heading: str
    paragraphs: Sequence[str]
    lists: dict[str, Sequence[str]] = field(default_factory=dict)
    """Items under their titles."""


def paper_files(methods: Sequence[Methods], sections: Sequence[Section]) -> dict[str, bytes]:
    """Return each file by its path in the paper's folder."""
    files = {
        "methods.txt": _encode("\n\n".join(map(_methods_text, methods))),
        "methods.tex": _encode("\n\n".join(map(_methods_latex, methods))),
    }
    body, taken = [r"\input{methods}"], set[str]()
    for section in sections:
        body += [
            "",
            r"\clearpage",
            rf"\section*{{{latex(section.heading)}}}",
            *(f"{latex(line)}\n" for line in [*section.text, section.warning] if line),
        ]
        items: list[Table | Plot] = [*section.tables, *section.details, *section.plots]
        for index, item in enumerate(items, 1):
            if isinstance(item, Table):
                path = _new_path("tables", f"{section.prefix} {_subject(item.title)}", taken)
                files |= {f"{path}.csv": _csv(item), f"{path}.tex": _encode(item.latex(_label(path)))}
                body.append(rf"\input{{{path}}}")
            else:
                path = _new_path("figures", f"{section.prefix} {item.name}", taken)
                files |= {
                    f"{path}.{ending}": data
                    for ending, data in print_files(item.draw, *item.arguments).items()
                }
                body.append(_figure(path, item))
            if index % _FLOATS_AT_ONCE == 0:
                body.append(r"\clearpage")
    return files | {DOCUMENT: _encode("\n".join([_OPENING, *body, r"\end{document}"]))}


def _subject(title: str) -> str:
    """Return the first few words of a title, without its units."""
    return " ".join(re.split(r" \(|[,;:] ", title)[0].split()[:7])


def _new_path(folder: str, words: str, taken: set[str]) -> str:
    """Return a path that is safe for LaTeX and any file system, and take it."""
    plain = unicodedata.normalize("NFKD", words).encode("ascii", "ignore").decode().lower()
    stem = "-".join(re.findall("[a-z0-9]+", plain))
    path = first = f"{folder}/{stem[-120:].strip('-') or 'unnamed'}"
    count = 1
    while path in taken:
        count += 1
        path = f"{first}-{count}"
    taken.add(path)
    return path


def _label(path: str) -> str:
    folder, name = path.split("/")
    return f"{folder[:3]}:{name}"


def _figure(path: str, plot: Plot) -> str:
    picture = rf"\resizebox{{{AT_MOST_THE_LINE}}}{{!}}{{\includegraphics{{{path}.pdf}}}}"
    fitted = rf"\resizebox{{!}}{{\ifdim\height>0.85\textheight 0.85\textheight\else\height\fi}}{{{picture}}}"
    caption = rf"\caption{{{latex(plot.caption)}}}\label{{{_label(path)}}}"
    return "\n".join([r"\begin{figure}[htbp]", r"\centering", fitted, caption, r"\end{figure}"])


def _csv(table: Table) -> bytes:
    """Return the cells as they are shown, but for what keeps a spreadsheet from reading a number or a blank."""
    rows = [
        [
            name,
            *(
                "" if cell == MISSING else cell.replace(",", "") if _WHOLE_NUMBER.fullmatch(cell) else cell
                for cell in cells
            ),
        ]
        for name, *cells in table.rows
    ]
    text = io.StringIO()
    lines = [list(map(printable, line)) for line in (table.header, *rows)]
    write_csv(pd.DataFrame(lines), text)  # As a row, the header may repeat a name.
    return text.getvalue().partition("\n")[2].encode()


def _methods_text(methods: Methods) -> str:
    lists = [
        "\n".join([title, *(f"- {one_line(item)}" for item in items)])
        for title, items in methods.lists.items()
        if items
    ]
    return "\n\n".join([*map(one_line, [methods.heading, *methods.paragraphs]), *lists])


def _methods_latex(methods: Methods) -> str:
    lists = [
        "\n".join(
            [
                rf"\subsection*{{{latex(title)}}}",
                r"\begin{itemize}",
                *(rf"\item {latex(item)}" for item in items),
                r"\end{itemize}",
            ]
        )
        for title, items in methods.lists.items()
        if items
    ]
    return "\n\n".join([rf"\section*{{{latex(methods.heading)}}}", *map(latex, methods.paragraphs), *lists])


def _encode(text: str) -> bytes:
    return printable(f"{text}\n").encode()
