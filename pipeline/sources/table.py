"""The user's own images, listed in their own table."""

import posixpath
import re
from pathlib import Path

import pandas as pd

from cxrprep.manifests.columns import MASK, SIDECAR, SPLIT
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.labels import canonical_label, canonical_part, canonical_view, squash
from cxrprep.manifests.names import NameIndex
from cxrprep.manifests.spellings import SPELLINGS
from cxrprep.manifests.tables import NoHeaderError, find_column, map_text, read_table
from cxrprep.pipeline.sources.contents import complete
from cxrprep.pipeline.sources.files import is_document, present, walk
from cxrprep.pipeline.sources.found import Found
from cxrprep.pipeline.sources.masks import MASK_FOLDER
from cxrprep.pipeline.sources.options import ScanOptions
from cxrprep.pipeline.sources.overrides import PARSERS, parse_cells
from cxrprep.pipeline.sources.pseudonyms import pseudonym, secret_key

_TIDY = {"label": canonical_label, "view": canonical_view, SPLIT: canonical_part, "source": str.casefold}
_PERSON = re.compile(r"[^\W\d_]{2,}(?:[ ,^.'-]+[^\W\d_]+)+\.?")
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d\d")


def scan(root: Path, options: ScanOptions) -> Found:
    if options.manifest is None:
        raise InputError(
            "The table source needs --manifest FILE: a CSV, TSV or xlsx table with a row an image."
        )
    rows, notes = read_rows(options.manifest, root, options)
    if rows.empty:
        raise InputError(f"{options.manifest} has a header but no rows.")
    if (nameless := rows.index[rows["path"] == ""]).size:
        raise InputError(
            f"{options.manifest}, line {nameless[0]}: no file is named. Fill it in or delete the row."
        )
    if (summary := rows.index[rows["path"].str.fullmatch(r"(?i)(grand |sub)?totals?:?|sum|`+")]).size:
        raise InputError(f"{options.manifest}, line {summary[0]}: this row is not an image. Delete it.")
    if "label" not in rows:
        notes.append(
            "The table has no label column of a usual name, so the images are unlabelled. See --label-column."
        )
    if (paths := _locate(rows["path"].tolist(), root)) is None:
        return Found([], [(rows["path"].iloc[0], "no such file")] * len(rows))
    found = complete(rows.assign(path=paths), root, options, listed=True)
    found.notes[:0] = notes
    return found


def read_rows(path: Path, root: Path, options: ScanOptions) -> tuple[pd.DataFrame, list[str]]:
    """Return the table's rows under the manifest's column names, and notes on the columns that were chosen."""
    named = {
        "path": options.path_column,
        "id": options.id_column,
        "label": options.label_column,
        "patient_id": options.patient_column,
        "view": options.view_column,
        "source": options.source_column,
        MASK: options.mask_column,
    }
    asked = [name for name in (*named.values(), *options.keep_columns) if name]
    known = [*asked, *(name for names in SPELLINGS.values() for name in names)]
    try:
        table = read_table(path, [options.path_column] if options.path_column else SPELLINGS["path"], known)
    except NoHeaderError as error:
        raise NoHeaderError(f"{error}\nName the column of files with --path-column.") from error
    for name in asked:
        if not find_column(table, [name]):
            raise InputError(
                f"{path} has no column called {name}. Its columns are: {', '.join(table.columns)}."
            )

    chosen = {role: column for role, name in named.items() if name and (column := find_column(table, [name]))}
    for role, spellings in SPELLINGS.items():
        # The source's column also stays under its own name, by which an audit or a run may be asked for it.
        used = [column for given, column in chosen.items() if given != "source"]
        free = table.drop(columns=used)
        if role not in chosen and (column := find_column(free, spellings)):
            chosen[role] = column
    if "id" in chosen and not options.id_column:
        _doubt_id(table, chosen, path)
    kept = {column: column for name in options.keep_columns if (column := find_column(table, [name]))}
    rows = pd.DataFrame({role: table[column] for role, column in {**kept, **chosen}.items()})

    for role in rows.columns:
        if role in _TIDY:
            rows[role] = map_text(rows[role], _TIDY[role])
        elif role in PARSERS:
            rows[role] = parse_cells(rows[role], PARSERS[role], path)
        elif role in ("path", MASK, SIDECAR):
            rows[role] = _relative(rows[role].tolist(), root)
    notes = [
        f"Columns of {path.name}: " + ", ".join(f"{r} = {chosen[r]}" for r in named if r in chosen) + "."
    ]
    if "patient_id" in rows:
        rows["patient_id"] = _patients(rows["patient_id"], chosen["patient_id"], path, options)
    if dropped := [name for name in table.columns if name not in (*chosen.values(), *kept)]:
        notes.append(f"Not copied, in case they identify someone (see --keep-column): {', '.join(dropped)}.")
    return rows, notes


def _doubt_id(table: pd.DataFrame, chosen: dict[str, str], path: Path) -> None:
    """Drop an id column that is not the image's: it may be a person's number."""
    images = table[[chosen[role] for role in ("path", "member", "frame") if role in chosen]]
    ids = table[chosen["id"]][~images.duplicated()]
    if ids[ids != ""].is_unique:
        return
    if "patient_id" not in chosen:
        raise InputError(
            f"{path}: the column {chosen['id']} repeats {ids[ids.duplicated() & (ids != '')].iloc[0]!r}, so it is "
            f"not the image's id. If it is the patient's, give --patient-column {chosen['id']}; else rename it."
        )
    del chosen["id"]


def _patients(ids: pd.Series, column: str, path: Path, options: ScanOptions) -> pd.Series:
    distinct = [patient for patient in ids.unique().tolist() if patient]
    if rounded := next(filter(_ROUNDED.fullmatch, distinct), None):
        raise InputError(
            f"{path}, line {ids.index[ids == rounded][0]}: a spreadsheet has rounded the patient id to {rounded}. "
            "Export the table again with that column formatted as text."
        )
    unsure = not options.patient_column and squash(column) in ("patient", "subject", "participant", "case")
    if "name" in squash(column).replace("filename", "") or (unsure and any(map(_PERSON.fullmatch, distinct))):
        key = secret_key()
        return map_text(ids, lambda name: pseudonym(key, name))
    return ids


def _relative(paths: list[str], root: Path) -> list[str]:
    """Return paths with forward slashes, and relative to the root where they lie under it."""
    prefixes = (f"{root.as_posix()}/", f"{root.resolve().as_posix()}/")

    def tidy(path: str) -> str:
        path = posixpath.normpath(path.replace("\\", "/"))
        return next((path.removeprefix(prefix) for prefix in prefixes if path.startswith(prefix)), path)

    odd = re.compile(r"\\|^[/.]|/[/.]|:").search
    return [tidy(path) if odd(path) else path for path in paths]


def _locate(paths: list[str], root: Path) -> list[str] | None:
    """Return the paths as they are on disk, where a missing file keeps its own. None if no file is there."""
    missing = set(paths) - present(root, paths)
    if not missing:
        return paths
    files = walk(root, lambda folder: MASK_FOLDER.search(folder) is not None)
    index = NameIndex([file for file in files if not is_document(file)])
    # Sub-folders are searched only if the table never gives them. Else a lost file might borrow a namesake.
    for whole in (True, False):
        moved = {
            path: index.paths[rows[0]] for path in sorted(missing) if (rows := index.find(path, whole=whole))
        }
        if moved or len(missing) < len(set(paths)):
            return [moved.get(path, path) for path in paths]
    return None
