"""CSV, TSV and xlsx files as people save them, read and written with every cell as text."""

import csv
import gzip
import io
import itertools
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TextIO

import pandas as pd

from cxrprep.manifests.errors import InputError
from cxrprep.manifests.labels import squash

SUFFIXES = (".csv", ".tsv", ".xlsx")
MAX_BYTES = 1 << 30
"""Of text, or of an unzipped workbook. CheXpert's table, the largest we know, has 25 MB."""

_SEPARATORS = ",;\t|"
_TITLE_ROWS = 50
# Spreadsheets run a cell that starts like this as a formula, unless it is a number or follows an apostrophe.
_FORMULA = re.compile(r"(?![-+]?[\d.]+(?:[eE][-+]?\d+)?$)'*[-+=@\t\r]")

Numbered = list[tuple[int, list[str]]]


class NoHeaderError(InputError):
    """A table without the column that it is read for."""


def read_text(path: Path) -> str:
    """Return the text of a UTF-8 file, perhaps gzipped, with every kind of line ending as ``\\n``."""
    if not path.exists() or path.is_dir():
        raise InputError(f"There is no file {path}.")
    _check_size(path, path.stat().st_size)
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as stream:
            text = "".join(itertools.islice(iter(lambda: stream.read(1 << 20), ""), (MAX_BYTES >> 20) + 1))
        _check_size(path, len(text))
        return text
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is damaged ({error}). Download it again.") from error
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} is not in the UTF-8 encoding (byte {error.start}). Save it as 'CSV UTF-8' or as xlsx."
        ) from error


def read_table(path: Path, key: Sequence[str], known: Iterable[str] = ()) -> pd.DataFrame:
    """Read a table whose header has a column named like one of ``key``. The index is the line number.

    The header, its separator and its sheet are those that hold a key and the most ``known`` names, so titles
    above it do no harm. Cells are stripped; empty rows, unnamed columns and repeats of the header are dropped.
    """
    keys, names = {squash(name) for name in key}, {squash(name) for name in known}

    def fit(cells: list[str]) -> tuple[bool, int, int]:
        found = {squash(cell) for cell in cells if len(cell) < 200} - {""}
        return bool(found & keys), len(found & (keys | names)), len(found)

    rows = _workbook_rows(path, fit) if path.suffix.lower() in (".xlsx", ".xlsm") else _text_rows(path, fit)
    if not rows:
        raise NoHeaderError(f"{path} is empty.")
    start = max(range(min(len(rows), _TITLE_ROWS)), key=lambda i: fit(rows[i][1]))
    header = rows[start][1]
    if not fit(header)[0]:
        raise NoHeaderError(
            f"{path} has no column called {' or '.join(key[:4])}. Its header seems to be: {', '.join(header):.300}"
        )
    return _frame(path, header, rows[start + 1 :])


def find_column(table: pd.DataFrame, spellings: Sequence[str]) -> str | None:
    """Return the column that matches the earliest of ``spellings``, whatever its case and punctuation."""
    for spelling in spellings:
        found = [name for name in table.columns if squash(name) == squash(spelling)]
        if any(not table[name].equals(table[found[0]]) for name in found[1:]):
            raise InputError(f"The table has two different columns called {spelling}. Rename one of them.")
        if found:
            return found[0]
    return None


def select_columns(path: Path, needed: Sequence[str], optional: Sequence[str] = ()) -> pd.DataFrame:
    """Read just these columns of a table, under these names. An optional one that is absent is empty."""
    table = read_table(path, needed[:1], (*needed, *optional))
    found = {name: find_column(table, [name]) for name in (*needed, *optional)}
    if absent := [name for name in needed if not found[name]]:
        raise InputError(
            f"{path} has no column called {absent[0]}. Its columns are: {', '.join(table.columns)}."
        )
    return pd.DataFrame({name: table[column] if column else "" for name, column in found.items()}, dtype=str)


def map_text(cells: pd.Series, change: Callable[[str], str]) -> pd.Series:
    """Apply ``change`` once to each distinct cell."""
    return cells.map({cell: change(cell) for cell in cells.unique()}).astype(str)


def write_csv(table: pd.DataFrame, target: Path | TextIO) -> None:
    """Write CSV in which no text runs as a spreadsheet formula. `read_table` gives the same text back."""

    def shield(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    text = {
        name: cells.map(shield) for name, cells in table.items() if not pd.api.types.is_numeric_dtype(cells)
    }
    shielded = pd.DataFrame({name: text.get(name, cells) for name, cells in table.items()})
    shielded.rename(columns=shield).to_csv(target, index=False, lineterminator="\n")


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path} holds {size / 2**30:.1f} GiB, and the limit for a table is 1 GiB.")


def _text_rows(path: Path, fit: Callable[[list[str]], tuple[bool, int, int]]) -> Numbered:
    text = read_text(path)
    if "\0" in text:
        raise InputError(f"{path} is not in the UTF-8 encoding. Save it as 'CSV UTF-8' or as xlsx.")
    *top, _ = f"{text[:100_000]}\n".split("\n", _TITLE_ROWS)
    tries = [
        (fit(line.split(mark)), -n, mark == ",", mark) for n, line in enumerate(top) for mark in _SEPARATORS
    ]
    _, back, _, separator = max(tries)
    # Titles are blanked rather than parsed, since they need not be valid CSV.
    text = "\n" * -back + re.sub(f'" +(?=[{separator}\n]|$)', '"', text.split("\n", -back)[-1])
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    rows: Numbered = []
    try:
        for row in reader:
            if any(cells := list(map(str.strip, row))):
                rows.append((reader.line_num, cells))
    except csv.Error as error:
        line = rows[-1][0] + 1 if rows else 1
        raise InputError(
            f"{path}, line {line}: a quotation mark is not closed properly ({error})."
        ) from error
    if re.search(r"'[-+=@]", text):
        return [(line, [_unshield(cell) for cell in cells]) for line, cells in rows]
    return rows


def _unshield(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:]) else cell


def _workbook_rows(path: Path, fit: Callable[[list[str]], tuple[bool, int, int]]) -> Numbered:
    import openpyxl

    def rows(sheet: "openpyxl.worksheet._read_only.ReadOnlyWorksheet") -> Iterable[tuple[int, list[str]]]:
        sheet.reset_dimensions()  # Some programs record a wrong size, which would hide rows.
        for line, row in enumerate(sheet.iter_rows(), 1):
            if any(cells := [_shown(cell.value, cell.number_format) for cell in row]):
                yield line, cells

    def best(sheet: "openpyxl.worksheet._read_only.ReadOnlyWorksheet") -> tuple[bool, int, int]:
        return max((fit(cells) for _, cells in itertools.islice(rows(sheet), _TITLE_ROWS)), default=fit([]))

    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(member.file_size for member in archive.infolist()))
        with path.open("rb") as stream:
            sheets = openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets
            sheets = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
            fits = [best(sheet)[:2] for sheet in sheets]
            chosen = [sheet for sheet, score in zip(sheets, fits, strict=True) if score == max(fits)]
            if len(chosen) > 1 and max(fits)[0]:
                titles = " and ".join(repr(sheet.title) for sheet in chosen)
                raise InputError(f"{path} has such a table on the sheets {titles}. Keep one, or join them.")
            return list(rows(chosen[0]))
    except FileNotFoundError as error:
        raise InputError(f"There is no file {path}.") from error
    except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
        raise InputError(f"{path} is not a readable xlsx workbook ({error}). Save it again.") from error


def _shown(value: object, number_format: str | None) -> str:
    """Return a workbook's cell as it is shown: 7 in the format ``000`` is the id ``007``."""
    if isinstance(value, int | float) and not isinstance(value, bool) and value == int(value):
        return f"{int(value):0{len(number_format) if number_format and not number_format.strip('0') else 1}d}"
    return "" if value is None else str(value).strip()


def _frame(path: Path, header: list[str], rows: Numbered) -> pd.DataFrame:
    rows = [(line, cells) for line, cells in rows if cells != header]
    width = max(i for i, name in enumerate(header) if name) + 1
    for line, cells in rows:
        if len(cells) > len(header) and any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells under a header of {width}. "
                "Put quotation marks around a cell that holds the separator."
            )
    body = itertools.zip_longest(header, *(cells for _, cells in rows), fillvalue="")
    columns: dict[str, list[str]] = {}
    for name, *cells in body:
        while name in columns:
            name += "_"  # Squashes to the same name, so `find_column` still sees both.
        if name:
            columns[name] = cells
    return pd.DataFrame(columns, index=[line for line, _ in rows], dtype=str)
