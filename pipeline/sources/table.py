"""The user's own images, listed in their own table."""

from pathlib import Path

import pandas as pd

from cxrprep.manifests.errors import InputError
from cxrprep.manifests.names import NameIndex
from cxrprep.manifests.vocabulary import is_finding_column
from cxrprep.pipeline.scan.contents import fill_from_headers
from cxrprep.pipeline.scan.files import existing_paths, is_document, walk
from cxrprep.pipeline.scan.masks import find_masks
from cxrprep.pipeline.scan.options import ScanOptions
from cxrprep.pipeline.scan.result import ScanResult
from cxrprep.pipeline.scan.user_table import check_columns, read_file_table, rename_columns


def scan(root: Path, options: ScanOptions) -> ScanResult:
    """Return a row for each line of the table ``options.manifest``, with its file as it lies under the root."""
    if options.manifest is None:
        raise InputError(
            "The table source needs --manifest FILE: a CSV, TSV or xlsx table with a row an image."
        )
    return scan_table(read_file_table(options.manifest, options), options.manifest, root, options)


def scan_table(table: pd.DataFrame, origin: Path, root: Path, options: ScanOptions) -> ScanResult:
    """Return the rows of a table of text, which is indexed by line. Messages say that it came from ``origin``."""
    check_columns({origin: table}, options)
    rows, notes = rename_columns(table, origin, root, options)
    if rows.empty:
        raise InputError(f"{origin} has a header but no rows.")
    if (nameless := rows.index[rows["path"] == ""]).size:
        raise InputError(f"{origin}, line {nameless[0]}: no file is named. Fill it in or delete the row.")
    if (summary := rows.index[rows["path"].str.fullmatch(r"(?i)(grand |sub)?totals?:?|sum|`+")]).size:
        raise InputError(f"{origin}, line {summary[0]}: this row is not an image. Delete it.")
    if "label" not in rows and not any(map(is_finding_column, rows.columns)):
        notes.append(
            "The table has no label column of a usual name, so the images are unlabelled. See --label-column."
        )
    if (paths := _locate(rows["path"].tolist(), root, options)) is None:
        return ScanResult([], [(rows["path"].iloc[0], "no such file")] * len(rows))
    found = fill_from_headers(rows.assign(path=paths), root, options)
    found.notes[:0] = notes
    return found


def _locate(paths: list[str], root: Path, options: ScanOptions) -> list[str] | None:
    """Return the paths as they are on disk, where a missing file keeps its own. None if no file is there."""
    missing = set(paths) - existing_paths(root, paths)
    if not missing:
        return paths
    files = [file for file in walk(root, left_out=[]) if not is_document(file)]
    masks = find_masks(files, root, options)
    index = NameIndex([file for file in files if file not in masks])
    moved = {path: index.paths[rows[0]] for path in sorted(missing) if (rows := index.find(path, whole=True))}
    # Where the table gives folders and they mostly hold, a lost file must not borrow a namesake from another.
    lost = sorted(missing - moved.keys())
    placed = len(set(paths)) - len(lost)
    if sum(map(index.has, lost)) > placed or all("/" not in path for path in paths):
        moved |= {path: index.paths[rows[0]] for path in lost if (rows := index.find(path))}
    return [moved.get(path, path) for path in paths] if placed or moved else None
