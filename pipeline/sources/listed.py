"""A list of files, given with ``--manifest``, that takes the place of a public source's selection rules."""

import re
from pathlib import Path

from cxrprep.manifests.columns import MEMBER
from cxrprep.manifests.lists import read_lists
from cxrprep.manifests.names import NameIndex
from cxrprep.pipeline.sources.found import Found, Row


def only_listed(rows: list[Row], path: Path, own: str = "") -> Found:
    """Return the listed rows. A name that the pattern ``own`` matches, but no file, gets a row that will fail."""
    index = NameIndex([row.get(MEMBER) or row["path"] for row in rows], [row["id"] for row in rows])
    matches = {name: index.find(name) for name in read_lists(path).index if name}
    taken = {position for found in matches.values() for position in found}
    lost = [{"path": name} for name, found in matches.items() if not found and re.search(own, name)]
    others = [
        (row.get(MEMBER) or row["path"], f"not in {path.name}")
        for i, row in enumerate(rows)
        if i not in taken
    ]
    return Found([rows[position] for position in sorted(taken)] + lost if taken else [], others)
