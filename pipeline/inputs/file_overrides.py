"""The overrides of a file that is to be predicted. They depend on the file, never on how it was asked for."""

import functools
import itertools
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import pandas as pd

from cxrprep.cache.recipes import DIGEST_LENGTH
from cxrprep.manifests.checks import text_column
from cxrprep.manifests.columns import WINDOW
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.names import NameIndex
from cxrprep.manifests.tables import NoHeaderError
from cxrprep.manifests.wording import counted
from cxrprep.pipeline.inputs.items import Item
from cxrprep.pipeline.scan.files import walk
from cxrprep.pipeline.scan.overrides import OVERRIDES, read_overrides

Notify = Callable[[str], None]
"""Told whatever the user must know about the reading."""


def find_overrides(root: Path, items: Sequence[Item], notify: Notify) -> list[dict[str, str]]:
    """Return what each ``overrides.csv`` in a folder above a file says of it. The nearest has the last word."""
    folders: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for row, item in enumerate(items):
        folder, name = os.path.split(os.path.abspath(root / item.path))
        folders[folder].append((row, name))
    found: list[dict[str, str]] = [{} for _ in items]
    for top in sorted({above for folder in folders for above in (Path(folder), *Path(folder).parents)}):
        if not os.path.isfile(top / OVERRIDES):
            continue
        below = [
            (row, (Path(folder) / name).relative_to(top).as_posix())
            for folder, files in folders.items()
            if Path(folder).is_relative_to(top)
            for row, name in files
        ]
        changed = set()
        for position, frame, cells in _matching_lines(top, [path for _, path in below], notify):
            row = below[position][0]
            if frame in ("", items[row].frame):
                found[row] |= cells
                changed.add(row)
        if changed:
            notify(f"Applied the overrides in {top / OVERRIDES} to {counted(len(changed), 'image')}.")
    return found


def _matching_lines(
    top: Path, paths: Sequence[str], notify: Notify
) -> Iterator[tuple[int, str, dict[str, str]]]:
    """Yield the position in ``paths``, the frame and the filled cells of each line that names one of them."""
    file = top / OVERRIDES
    try:
        overrides = read_overrides(file)
    except NoHeaderError:
        notify(f"{file} was not used, as it has no column of ids or paths, or none of overrides.")
        return
    asked, everything = NameIndex(paths), functools.cache(lambda: NameIndex(walk(top)))
    for line, name, frame, cells in overrides:
        path, mark, number = name.rpartition("#")
        if mark and number.isdecimal() and not os.path.isfile(top / name):  # The id of one frame.
            name, frame = path, number
        try:
            positions = asked.find(name, whole=True)
            # The end of a path counts only if it means this file among all that a build would choose from.
            if not positions and (positions := asked.find(name)):
                meant = [everything().paths[row] for row in everything().find(name)]
                positions = positions if meant == [paths[positions[0]]] else []
        except InputError as error:
            if not os.path.isfile(top / name):
                notify(f"Line {line} of {file} was not used: {error}")
            continue
        yield from ((position, frame, cells) for position in positions if cells)


class TrainingImages:
    """The images of a run, which are known by their bytes wherever they lie now."""

    def __init__(self, images: pd.DataFrame) -> None:
        self._digests = {digest[:DIGEST_LENGTH] for digest in text_column(images, "digest")}
        self._windows: dict[str, set[str]] = defaultdict(set)
        for path, window in zip(text_column(images, "path"), text_column(images, WINDOW), strict=True):
            if window:
                self._windows[os.path.basename(path)].add(window)

    def as_trained(self, item: Item, content: bytes) -> Item:
        """Return ``item`` with the overrides under which the run read these bytes, if it read them at all.

        A digest covers the overrides, which are few enough to try.
        """
        windows = ["", *sorted(self._windows.get(os.path.basename(item.path), ()))]
        choices = itertools.product(windows, ("", "1"), ("", "90", "180", "270"))
        tried = (
            item._replace(window=window, invert=invert, rotate=rotate) for window, invert, rotate in choices
        )
        return next((each for each in tried if each.digest(content) in self._digests), item)
