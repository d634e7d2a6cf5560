"""The override table, in which the user excludes, inverts, rotates or re-windows single images."""

import contextlib
from collections.abc import Callable, Collection, Container, Mapping
from pathlib import Path

import pandas as pd

from cxrprep.manifests.checks import text_column
from cxrprep.manifests.columns import FRAME, INVERT, MEMBER, ROTATE, SIDECAR, WINDOW
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.names import NameIndex
from cxrprep.manifests.spellings import SPELLINGS
from cxrprep.manifests.tables import find_column, read_table
from cxrprep.pipeline.readers.options import parse_window

OVERRIDES = "overrides.csv"
"""Applied unasked if it lies in the root."""
_EXCLUDE = "exclude"
_NAMES = ("id", *SPELLINGS["path"])


def whole_number(text: str, allowed: Container[int], advice: str) -> int:
    """Read ``90``, ``90.0`` or ``90,0``. For any number that is not allowed, raise ``ValueError(advice)``."""
    with contextlib.suppress(ValueError):
        if (number := float(text.replace(",", "."))).is_integer() and int(number) in allowed:
            return int(number)
    raise ValueError(advice)


def _flag(text: str) -> str:
    words = dict.fromkeys(("y", "yes", "t", "true", "x"), "1") | dict.fromkeys(("n", "no", "f", "false"), "0")
    return "1" if whole_number(words.get(text, text), (0, 1), "yes or no") else ""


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
    INVERT: _flag,
    ROTATE: _rotation,
    WINDOW: _window,
    FRAME: _frame,
}
"""Each gives a cell's one spelling in a manifest, or says in a ValueError what it should be."""
_ACTIONS = {_EXCLUDE: _flag, INVERT: _flag, ROTATE: _rotation, WINDOW: _window, SIDECAR: _no_sidecar}


def parse_cells(cells: pd.Series, parse: Callable[[str], str], table: Path) -> pd.Series:
    """Return a column of ``table`` in its one spelling. The error for a bad cell names its line."""
    parsed = {"": ""}
    for line, text in cells[cells != ""].drop_duplicates().items():
        try:
            parsed[text] = parse(text.casefold().replace("\u2212", "-"))
        except ValueError as error:
            raise InputError(f"{table}, line {line}: {cells.name} is {text!r}. Write {error}.") from error
    return cells.map(parsed).astype(str)


def apply_overrides(
    manifest: pd.DataFrame, path: Path, without_sidecar: Collection[str], left_out: list[tuple[str, str]]
) -> pd.DataFrame:
    """Return the manifest as the table at ``path`` changes it, and add what it excludes to ``left_out``.

    An empty cell changes nothing. Saying whether to invert an image stands in for its missing sidecar.
    """
    table = read_table(path, _NAMES, _ACTIONS)
    given = {action: table[name] for action in _ACTIONS if (name := find_column(table, [action]))}
    if not given:
        raise InputError(f"{path} has none of the columns exclude, invert, rotate and window.")
    targets = _targets(table, manifest, path, [passed for passed, _ in left_out])
    ids = manifest["id"].tolist()
    columns = {action: text_column(manifest, action).tolist() for action in _ACTIONS}
    for action, cells in given.items():
        said: dict[int, str] = {}
        for line, value in parse_cells(cells, _ACTIONS[action], path)[cells != ""].items():
            for row in targets[line]:
                if said.setdefault(row, value) != value:
                    raise InputError(
                        f"{path}, line {line}: an earlier line gives {ids[row]} another {action}."
                    )
                columns[action][row] = value
                if action == INVERT and ids[row] in without_sidecar:
                    columns[SIDECAR][row] = ""
    excluded = columns.pop(_EXCLUDE)
    if all(excluded):
        raise InputError(f"{path} excludes every image.")
    left_out += [
        (name, "excluded by the override table") for name, out in zip(ids, excluded, strict=True) if out
    ]
    return manifest.assign(**columns)[[not out for out in excluded]]


def _targets(
    table: pd.DataFrame, manifest: pd.DataFrame, path: Path, passed_over: list[str]
) -> dict[int, list[int]]:
    member, frames = text_column(manifest, MEMBER), text_column(manifest, FRAME).tolist()
    index = NameIndex(member.mask(member == "", manifest["path"]).tolist(), manifest["id"].tolist())
    archives = manifest[member != ""].groupby("path").groups
    elsewhere = NameIndex(passed_over)
    names = [
        table[name] for spellings in (["id"], [MEMBER], _NAMES[1:]) if (name := find_column(table, spellings))
    ]
    wanted = parse_cells(text_column(table, find_column(table, [FRAME]) or FRAME), _frame, path)
    targets = {}
    for line, frame, *cells in zip(table.index, wanted, *names, strict=True):
        name = next(filter(None, cells), "")
        rows = [row for row in index.find(name) or archives.get(name, []) if frame in ("", frames[row])]
        if not rows and not elsewhere.find(name):
            raise InputError(
                f"{path}, line {line}: this data has no image {name!r}. `cxrprep scan` lists its ids."
            )
        targets[line] = rows
    return targets
