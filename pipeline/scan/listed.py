"""A list of files, given with ``--manifest``, that takes the place of an adapter's selection rules."""

import re
from pathlib import Path

import pandas as pd

from cxrprep.manifests.checks import image_files
from cxrprep.manifests.lists import read_lists
from cxrprep.manifests.names import NameIndex
from cxrprep.pipeline.scan.result import Row, ScanResult


def only_listed(rows: list[Row], path: Path | None, expected: str = "") -> ScanResult:
    """Return the listed rows, or all if there is no list.

    A listed name that matches the pattern ``expected``, but no file, gets a row that will fail.
    """
    if path is None:
        return ScanResult(rows)
    files = image_files(pd.DataFrame(rows))
    index = NameIndex(files, [row["id"] for row in rows])
    matches = {name: index.find(name) for name in read_lists(path).index if name}
    taken = {position for found in matches.values() for position in found}
    lost = [{"path": name} for name, found in matches.items() if not found and re.search(expected, name)]
    others = [(file, f"not in {path.name}") for position, file in enumerate(files) if position not in taken]
    return ScanResult([rows[position] for position in sorted(taken)] + lost if taken else [], others)
