"""The user's own images, listed by their own function."""

import contextlib
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from cxrprep.manifests import user_code
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.spellings import SPELLINGS
from cxrprep.manifests.tables import find_column
from cxrprep.pipeline.scan.options import ScanOptions
from cxrprep.pipeline.scan.result import ScanResult
from cxrprep.pipeline.sources.table import scan_table


def dataset_name(given: user_code.Code) -> str:
    """Return the function's name; for one that is just called ``scan``, its file's or module's."""
    name = user_code.name_of(given)
    if name == "scan" and isinstance(given, str):
        return Path(given.rpartition(":")[0].removesuffix(".py")).name.rpartition(".")[2]
    return name


def scan(function: Callable[[Path], Any], root: Path, options: ScanOptions) -> ScanResult:
    """Return the rows that ``function(root)`` gives, read just as the lines of the user's table are."""
    name = user_code.name_of(function)
    if options.manifest:
        raise InputError(f"{name} lists the images, so --manifest has no use. Read the table in {name}.")
    try:
        with contextlib.redirect_stdout(sys.stderr):  # What it prints must not land in the manifest.
            found = function(root)
            rows = found.convert_dtypes().to_dict("records") if isinstance(found, pd.DataFrame) else found
            rows = [None] if rows is None else list(rows)
    except (Exception, SystemExit) as error:
        raise InputError(f"{name} raised {user_code.describe_failure(error)}") from error
    for row in (row for row in rows if not isinstance(row, Mapping)):
        raise InputError(
            f"{name} must give a dict for each image, such as {{'path': ..., 'label': ...}}, or a DataFrame; "
            f"it gave {row!r:.60}."
        )
    if not rows:
        return ScanResult([])
    table = pd.DataFrame(rows, dtype=object, index=range(1, len(rows) + 1)).rename(columns=str)
    table = table.where(table.notna(), "").map(lambda cell: str(cell).strip()).astype(str)
    if not find_column(table, [options.path_column] if options.path_column else SPELLINGS["path"]):
        raise InputError(
            f"The rows of {name} need a path. They have: {', '.join(table.columns) or 'nothing'}."
        )
    return scan_table(table, Path(f"{name}()"), root, options)
