"""CSV, TSV and xlsx files as people save them, read and written with every cell as text."""

import bz2
import contextlib
import csv
import functools
import gzip
import io
import itertools
import lzma
import operator
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO, TextIO

import pandas as pd
from pandas.api.types import is_numeric_dtype

from cxrprep.manifests.errors import InputError
from cxrprep.manifests.labels import normalise_key
from cxrprep.manifests.wording import one_of

_OPENERS: Mapping[str, Callable[..., IO[str]]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_WORKBOOKS = (".xlsx", ".xlsm")
_DAMAGED = (OSError, EOFError, zlib.error, lzma.LZMAError)

SUFFIXES = (*(text + packed for text in (".csv", ".tsv") for packed in ("", *_OPENERS)), *_WORKBOOKS)
MAX_BYTES = 1 << 30
"""Of text, or of an unzipped workbook. CheXpert's table, the largest we know, has 25 MB."""

_SEPARATORS = ",;\t|"
_TITLE_ROWS = 50
"""The header is looked for among this many rows at the top."""
# Spreadsheets run a cell that starts like this as a formula, unless it is a number or follows an apostrophe.
_FORMULA = re.compile(r"(?![-+]?[\d.]+(?:[eE][-+]?\d+)?$)'*[-+=@\t\r]")

_Cells = tuple[str, ...]
"""Not a list: the garbage collector would visit each of a large table's again and again."""
_Rows = list[tuple[int, _Cells]]
"""Each row's line number and cells."""
_HeaderScore = tuple[bool, int, int]
"""How like the header some cells are: whether one is a key, how many are known, and how many are filled."""


class NoHeaderError(InputError):
    """A table without the column that it is read for."""


def read_text(path: Path) -> str:
    """Return the text of a UTF-8 file, perhaps compressed, with every kind of line ending as ``\\n``."""
    if not path.exists() or path.is_dir():
        raise InputError(f"There is no file {path}.")
    _check_size(path, path.stat().st_size)
    try:
        with _open(path, "strict") as stream:
            text = "".join(itertools.islice(iter(lambda: stream.read(1 << 20), ""), (MAX_BYTES >> 20) + 1))
        _check_size(path, len(text))
        return text
    except PermissionError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except _DAMAGED as error:
        raise InputError(f"{path} is damaged ({error}). Download it again.") from error
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} is not in the UTF-8 encoding (byte {error.start}). Save it as 'CSV UTF-8' or as xlsx."
        ) from error


def first_cells(path: Path) -> list[str]:
    """Return what is legible at the top of a text table that cannot be read, to tell what it is about."""
    with contextlib.suppress(*_DAMAGED), _open(path, "ignore") as stream:
        cells = re.split(f"[{_SEPARATORS}\n]", stream.read(1 << 16).replace("\0", ""))
        return [text for cell in cells if (text := cell.strip(' "'))]
    return []


def read_table(path: Path, key: Sequence[str], known: Iterable[str] = ()) -> pd.DataFrame:
    """Read a table whose header has a column named like one of ``key``. The index is the line number.

    The header, its separator and its sheet are those that hold a key and the most ``known`` names, so titles
    above it do no harm. Cells are stripped; empty rows, unnamed columns and repeats of the header are dropped.

    Parameters
    ----------
    path : Path
        A file with one of the `SUFFIXES`.
    key : sequence of str
        Names of which the header must have one.
    known : iterable of str
        Other names that it may have.

    Returns
    -------
    DataFrame
        Every cell is text.

    Raises
    ------
    InputError
        If the file cannot be read; `NoHeaderError` if it has no key.
    """
    keys, names = {normalise_key(name) for name in key}, {normalise_key(name) for name in known}

    def score(cells: Sequence[str]) -> _HeaderScore:
        found = {normalise_key(cell) for cell in cells if len(cell) < 200} - {""}
        return bool(found & keys), len(found & (keys | names)), len(found)

    rows = _workbook_rows(path, score) if path.suffix.lower() in _WORKBOOKS else _text_rows(path, score)
    if not rows:
        raise NoHeaderError(f"{path} is empty.")
    start = max(range(min(len(rows), _TITLE_ROWS)), key=lambda i: score(rows[i][1]))
    header = rows[start][1]
    if not score(header)[0]:
        raise NoHeaderError(
            f"{path} has no column called {one_of(key[:4])}. Its header seems to be: {', '.join(header):.300}"
        )
    return _frame(path, header, rows[start + 1 :])


def find_column(table: pd.DataFrame, spellings: Sequence[str]) -> str | None:
    """Return the column that matches the earliest of ``spellings``, whatever its case and punctuation."""
    for spelling in spellings:
        found = [name for name in table.columns if normalise_key(name) == normalise_key(spelling)]
        if any(not table[name].equals(table[found[0]]) for name in found[1:]):
            raise InputError(f"The table has two different columns called {spelling}. Rename one of them.")
        if found:
            return found[0]
    return None


def select_columns(path: Path, needed: Sequence[str], optional: Sequence[str] = ()) -> pd.DataFrame:
    """Read just these columns of a table, under these names. An optional one that is absent is empty."""
    table = read_table(path, needed[:1], (*needed, *optional))
    found = {name: find_column(table, [name]) for name in (*needed, *optional)}
    if absent := next((name for name in needed if not found[name]), None):
        raise InputError(
            f"{path} has no column called {absent}. Its columns are: {', '.join(table.columns)}."
        )
    return pd.DataFrame({name: table[column] if column else "" for name, column in found.items()}, dtype=str)


def map_text(cells: pd.Series, change: Callable[[str], str]) -> pd.Series:
    """Apply ``change`` once to each distinct cell."""
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    changed = pd.Index(list(map(change, distinct.tolist())), dtype=str)
    return pd.Series(changed.take(codes), cells.index, name=cells.name)


def write_csv(table: pd.DataFrame, target: Path | TextIO) -> None:
    """Write CSV in which no text runs as a spreadsheet formula. `read_table` gives the same text back."""

    def escape(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    def is_plain(cells: pd.Series) -> bool:
        return is_numeric_dtype(cells) or all(escape(cell) is cell for cell in set(cells.tolist()))

    escaped = pd.DataFrame(
        {name: cells if is_plain(cells) else cells.map(escape) for name, cells in table.items()}
    )
    escaped.rename(columns=escape).to_csv(target, index=False, lineterminator="\n")


def _open(path: Path, errors: str) -> IO[str]:
    return _OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding="utf-8-sig", errors=errors)


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path} holds {size / 2**30:.1f} GiB, and the limit for a table is 1 GiB.")


def _text_rows(path: Path, score: Callable[[Sequence[str]], _HeaderScore]) -> _Rows:
    text = read_text(path)
    if "\0" in text:
        raise InputError(f"{path} is not in the UTF-8 encoding. Save it as 'CSV UTF-8' or as xlsx.")
    *top, _ = f"{text[:100_000]}\n".split("\n", _TITLE_ROWS)
    # The best line and separator win; of equals, the earlier line, and then the comma.
    _, back, _, separator = max(
        (score(line.split(mark)), -n, mark == ",", mark) for n, line in enumerate(top) for mark in _SEPARATORS
    )
    # Titles are blanked rather than parsed, since they need not be valid CSV.
    lines = ["\n"] * -back + io.StringIO(text.split("\n", -back)[-1]).readlines() + ["\n"]
    parse = functools.partial(csv.reader, delimiter=separator, skipinitialspace=True)
    reader, end = parse(lines), 0
    rows: _Rows = []
    try:
        for row in reader:
            if reader.line_num > end + 1:  # A stray quotation mark could have swallowed rows.
                list(parse(lines[end : reader.line_num], strict=True))
            end = reader.line_num
            if any(cells := tuple(map(str.strip, row))):
                rows.append((end, cells))
    except csv.Error as error:
        raise InputError(
            f"{path}, line {end + 1}: a quotation mark is not closed properly ({error})."
        ) from error
    if re.search(r"'[-+=@]", text):
        return [(line, tuple(map(_unescape, cells))) for line, cells in rows]
    return rows


def _unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:]) else cell


def _workbook_rows(path: Path, score: Callable[[Sequence[str]], _HeaderScore]) -> _Rows:
    import openpyxl

    def rows(sheet: "openpyxl.worksheet._read_only.ReadOnlyWorksheet") -> Iterable[tuple[int, _Cells]]:
        sheet.reset_dimensions()  # Some programs record a wrong size, which would hide rows.
        for line, row in enumerate(sheet.iter_rows(), 1):
            if any(cells := tuple(_shown(cell.value, cell.number_format) for cell in row)):
                yield line, cells

    def best(sheet: "openpyxl.worksheet._read_only.ReadOnlyWorksheet") -> _HeaderScore:
        return max(
            (score(cells) for _, cells in itertools.islice(rows(sheet), _TITLE_ROWS)), default=score([])
        )

    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(member.file_size for member in archive.infolist()))
        with path.open("rb") as stream:
            sheets = openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets
            sheets = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
            scores = [best(sheet)[:2] for sheet in sheets]
            chosen = [sheet for sheet, own in zip(sheets, scores, strict=True) if own == max(scores)]
            if len(chosen) > 1 and max(scores)[0]:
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


def _frame(path: Path, header: _Cells, rows: _Rows) -> pd.DataFrame:
    rows = [row for row in rows if row[1] != header]
    width = max(i for i, name in enumerate(header) if name) + 1
    for line, cells in rows:
        if len(cells) > len(header) and any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells under a header of {width}. "
                "Put quotation marks around a cell that holds the separator."
            )
    padding = ("",) * len(header)
    body = [cells if len(cells) >= len(header) else cells + padding for _, cells in rows]
    columns: dict[str, list[str]] = {}
    for position, name in enumerate(header):
        while name in columns:
            name += "_"  # Normalises to the same key, so `find_column` still sees both.
        if name:
            columns[name] = list(map(operator.itemgetter(position), body))
    return pd.DataFrame(columns, index=[line for line, _ in rows], dtype=str)
