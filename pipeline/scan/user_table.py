"""Reading a user's table of images, and giving its columns the manifest's names."""

import posixpath
import re
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from cxrprep.manifests.columns import DATASET, MASK, SIDECAR
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.labels import normalise_key
from cxrprep.manifests.spellings import CANONICAL, SPELLINGS, is_identifier, names_a_source
from cxrprep.manifests.tables import NoHeaderError, find_column, map_text, read_table
from cxrprep.pipeline.scan.options import ScanOptions
from cxrprep.pipeline.scan.overrides import PARSERS, parse_cells
from cxrprep.pipeline.scan.patients import table_evidence
from cxrprep.pipeline.scan.table_findings import with_findings


def read_file_table(path: Path, options: ScanOptions) -> pd.DataFrame:
    """Read a table that has a column of files."""
    known = [*asked_columns(options), *(name for names in SPELLINGS.values() for name in names)]
    try:
        return read_table(path, [options.path_column] if options.path_column else SPELLINGS["path"], known)
    except NoHeaderError as error:
        raise NoHeaderError(f"{error}\nName the column of files with --path-column.") from error


def asked_columns(options: ScanOptions) -> list[str]:
    """Return the columns that the user has named."""
    more = (options.reader_column, *options.finding_column, *options.keep_columns)
    return [name for name in (*_given_columns(options).values(), *more) if name]


def check_columns(tables: Mapping[Path, pd.DataFrame], options: ScanOptions) -> None:
    """Refuse a column that the user has named, and that none of the tables has."""
    for name in asked_columns(options):
        if not any(find_column(table, [name]) for table in tables.values()):
            path, table = next(iter(tables.items()))
            raise InputError(
                f"{path} has no column called {name}. Its columns are: {', '.join(table.columns)}."
            )


def _given_columns(options: ScanOptions) -> dict[str, str | None]:
    return {
        "path": options.path_column,
        "id": options.id_column,
        "label": options.label_column,
        "patient_id": options.patient_column,
        "view": options.view_column,
        "source": options.source_column,
        MASK: options.mask_column,
    }


def rename_columns(
    table: pd.DataFrame, path: Path, root: Path, options: ScanOptions
) -> tuple[pd.DataFrame, list[str]]:
    """Return the table's rows under the manifest's column names, and notes on the columns that were chosen."""
    given = _given_columns(options)
    chosen = {role: column for role, name in given.items() if name and (column := find_column(table, [name]))}
    for role, spellings in SPELLINGS.items():
        # The source's column also stays under its own name, by which an audit or a run may be asked for it.
        used = [column for other, column in chosen.items() if other != "source"]
        free = table.drop(columns=used)
        if not given.get(role) and (column := find_column(free, spellings)):
            chosen[role] = column
    if "id" in chosen and not options.id_column:
        _drop_repeating_id(table, chosen, path)
    asked = [column for name in options.keep_columns if (column := find_column(table, [name]))]
    # A column such as Age is asked for by the same name as its role, so it is not kept twice.
    roles = {
        normalise_key(role) for role, column in chosen.items() if normalise_key(role) == normalise_key(column)
    }
    kept = {
        name: name for name in (*asked, *_source_columns(table, chosen)) if normalise_key(name) not in roles
    }
    rows = pd.DataFrame({role: table[column] for role, column in {**kept, **chosen}.items()})

    for role in rows.columns:
        if role in CANONICAL:
            rows[role] = map_text(rows[role], CANONICAL[role])
        elif role in PARSERS:
            rows[role] = parse_cells(rows[role], PARSERS[role], path)
        elif role in ("path", MASK, SIDECAR):
            rows[role] = _relative(rows[role].tolist(), root)
    notes = [
        f"Columns of {path.name}: " + ", ".join(f"{r} = {chosen[r]}" for r in given if r in chosen) + "."
    ]
    if "patient_id" in rows:
        rows = rows.assign(**table_evidence(rows["patient_id"], chosen["patient_id"], path))
    rows, findings = with_findings(rows, table, chosen, path, options, notes)
    if dropped := [name for name in table.columns if name not in (*chosen.values(), *kept, *findings)]:
        notes.append(f"Not copied, in case they identify someone (see --keep-column): {', '.join(dropped)}.")
    return rows, notes


def _source_columns(table: pd.DataFrame, chosen: Mapping[str, str]) -> list[str]:
    """Return the other columns that name a site or a scanner. A "hospital id" can be the patient's, and is not one."""
    patients = table[chosen.get("patient_id", chosen["path"])]
    taken = {normalise_key(name) for name in (DATASET, *chosen, *chosen.values())}
    others = {normalise_key(name): name for name in reversed(table.columns) if names_a_source(name)}
    return [
        name for key, name in others.items() if key not in taken and not is_identifier(table[name], patients)
    ]


def _drop_repeating_id(table: pd.DataFrame, chosen: dict[str, str], path: Path) -> None:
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


def _relative(paths: list[str], root: Path) -> list[str]:
    """Return paths with forward slashes, and relative to the root where they lie under it."""
    prefixes = (f"{root.as_posix()}/", f"{root.resolve().as_posix()}/")

    def tidy(path: str) -> str:
        path = posixpath.normpath(path.replace("\\", "/"))
        return next((path.removeprefix(prefix) for prefix in prefixes if path.startswith(prefix)), path)

    needs_tidying = re.compile(r"\\|^[/.]|/[/.]|:").search
    return [tidy(path) if needs_tidying(path) else path for path in paths]
