"""The override table, in which the user excludes, inverts, rotates or re-windows single images."""

import itertools
from collections.abc import Callable, Collection, Container, Mapping
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from cxrprep.manifests.checks import image_files, text_column
from cxrprep.manifests.columns import FRAME, INVERT, MEMBER, ROTATE, SIDECAR, WINDOW
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.labels import read_number
from cxrprep.manifests.names import NameIndex
from cxrprep.manifests.settings import TRUTHS
from cxrprep.manifests.spellings import SPELLINGS
from cxrprep.manifests.tables import NoHeaderError, find_column, read_table
from cxrprep.pipeline.readers.options import parse_window

OVERRIDES = "overrides.csv"
"""Applied by default if it lies in the root."""
EXCLUDE = "exclude"
EXCLUDED = "excluded by the override table"


def whole_number(text: str, allowed: Container[int], advice: str) -> int:
    """Read ``90``, ``90.0`` or ``90,0``. For any number that is not allowed, raise ``ValueError(advice)``."""
    if (number := read_number(text)).is_integer() and int(number) in allowed:
        return int(number)
    raise ValueError(advice)


def _yes_or_no(text: str) -> str:
    yes = TRUTHS[text] if text in TRUTHS else whole_number(text, (0, 1), "yes or no")
    return "1" if yes else ""


def _rotation(text: str) -> str:
    degrees = whole_number(text.removesuffix("°"), range(-270, 361, 90), "90, 180 or 270 degrees clockwise")
    return str(degrees % 360 or "")


def _window(text: str) -> str:
    try:
        return "/".join(f"{number:.15g}" for number in parse_window(text))
    except InputError:
        raise ValueError("centre/width with a width above 0, such as 2048/4096 or -600/1500") from None


def _frame(text: str) -> str:
    return str(whole_number(text, range(1 << 31), "a frame's number, from 0"))


def _no_sidecar(text: str) -> str:
    if text not in ("none", "ignore", "no"):
        raise ValueError("none, to read the image without its sidecar")
    return ""


PARSERS: Mapping[str, Callable[[str], str]] = {
    INVERT: _yes_or_no,
    ROTATE: _rotation,
    WINDOW: _window,
    FRAME: _frame,
}
"""Each gives a cell's one spelling in a manifest, or says in a ValueError what it should be."""
_ACTIONS = {EXCLUDE: _yes_or_no, INVERT: _yes_or_no, ROTATE: _rotation, WINDOW: _window, SIDECAR: _no_sidecar}


def parse_cells(cells: pd.Series, parse: Callable[[str], str], table: Path) -> pd.Series:
    """Return a column of ``table`` in its one spelling. The error for a bad cell names its line."""
    parsed = {"": ""}
    for line, text in cells[cells != ""].drop_duplicates().items():
        try:
            parsed[text] = parse(text.casefold().replace("\u2212", "-"))
        except ValueError as error:
            raise InputError(f"{table}, line {line}: {cells.name} is {text!r}. Write {error}.") from error
    return cells.map(parsed).astype(str)


class Override(NamedTuple):
    """One line of an override table."""

    line: int
    name: str
    """The id or path of an image."""
    frame: str
    """Empty for every frame."""
    cells: dict[str, str]
    """The filled cells, by action, as a manifest spells them."""


def read_overrides(path: Path) -> list[Override]:
    """Read an override table. One that has no column of images, or none of actions, is a `NoHeaderError`."""
    table = read_table(path, ("id", *SPELLINGS["path"]), _ACTIONS)
    given = {action: table[name] for action in _ACTIONS if (name := find_column(table, [action]))}
    if not given:
        raise NoHeaderError(f"{path} has none of the columns exclude, invert, rotate and window.")
    parsed = {
        action: parse_cells(cells, _ACTIONS[action], path)[cells != ""].to_dict()
        for action, cells in given.items()
    }
    keys = (["id"], [MEMBER], SPELLINGS["path"])
    names = [table[name] for spellings in keys if (name := find_column(table, spellings))]
    frames = parse_cells(text_column(table, find_column(table, [FRAME]) or FRAME), _frame, path)
    overrides = []
    for line, frame, *spellings in zip(table.index, frames, *names, strict=True):
        cells = {action: values[line] for action, values in parsed.items() if line in values}
        overrides.append(Override(line, next(filter(None, spellings), ""), frame, cells))
    return overrides


def apply_overrides(
    manifest: pd.DataFrame, path: Path, without_sidecar: Collection[str], left_out: list[tuple[str, str]]
) -> pd.DataFrame:
    """Return the manifest as the table at ``path`` changes it, and add what it excludes to ``left_out``.

    An empty cell changes nothing. Saying whether to invert an image stands in for its missing sidecar.
    """
    ids, frames = manifest["id"].tolist(), text_column(manifest, FRAME).tolist()
    index, passed_over = NameIndex(image_files(manifest), ids), NameIndex([name for name, _ in left_out])
    archives = manifest[text_column(manifest, MEMBER) != ""].groupby("path").groups
    columns = {action: text_column(manifest, action).tolist() for action in _ACTIONS}
    applied: dict[tuple[int, str], str] = {}
    for line, name, frame, cells in read_overrides(path):
        rows = [row for row in index.find(name) or archives.get(name, []) if frame in ("", frames[row])]
        if not rows and not passed_over.find(name):
            raise InputError(
                f"{path}, line {line}: this data has no image {name!r}. `cxrprep scan` lists its ids."
            )
        for row, (action, value) in itertools.product(rows, cells.items()):
            if applied.setdefault((row, action), value) != value:
                raise InputError(f"{path}, line {line}: an earlier line gives {ids[row]} another {action}.")
            columns[action][row] = value
            if action == INVERT and ids[row] in without_sidecar:
                columns[SIDECAR][row] = ""
    excluded = columns.pop(EXCLUDE)
    if all(excluded):
        raise InputError(f"{path} excludes every image.")
    left_out += [(name, EXCLUDED) for name in itertools.compress(ids, excluded)]
    return manifest.assign(**columns)[[not out for out in excluded]]
