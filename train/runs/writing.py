"""Writes the text, JSON and CSV files of a run, each in one step."""

import io
import json
from pathlib import Path
from typing import Any

import pandas as pd

from cxrprep.cache import ownership
from cxrprep.cache.files import atomic_write, printable
from cxrprep.cache.outputs import RUN
from cxrprep.manifests.tables import write_csv

PLAN = "plan/plan.json.gz"
"""The file that makes a folder a run's."""
_DEPTH = 4
"""How far below a run's folder a result can lie: ``by-fold/0/external/NAME.csv``."""


def write_text(path: Path, text: str) -> None:
    """Replace a file in one step, unless it lies in a run's folder and is the user's."""
    for folder in path.parents[:_DEPTH]:
        if ownership.is_named(folder, RUN, path) and (folder / PLAN).is_file():
            ownership.require_replaceable(folder, RUN, [path])
    with atomic_write(path) as partial:
        partial.write_bytes(printable(text).encode())


def write_json(path: Path, value: Any) -> None:
    """Replace a JSON file in one step."""
    write_text(path, json.dumps(value, indent=1, default=float) + "\n")


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Replace a CSV file in one step."""
    text = io.StringIO()
    write_csv(table, text)
    write_text(path, text.getvalue())
