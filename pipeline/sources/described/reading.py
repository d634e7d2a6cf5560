"""Reading the tables of a described source into one row an image."""

import re
from pathlib import Path

import pandas as pd

from cxrprep.manifests.checks import text_column
from cxrprep.manifests.columns import SPLIT
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.findings import State, as_columns
from cxrprep.manifests.readings import column_states, consensus, either, named_states
from cxrprep.manifests.tables import find_column, read_table, read_text
from cxrprep.manifests.vocabulary import canonical_finding
from cxrprep.pipeline.scan.files import LeftOut
from cxrprep.pipeline.scan.release import SECOND_COPY, Release, is_named
from cxrprep.pipeline.sources.described.description import Description, Table


def read_rows(
    source: Description, release: Release, given: Path | None, left_out: LeftOut, notes: list[str]
) -> pd.DataFrame:
    """Return the fields and findings of the images that the release's tables list, or else the ``given`` one."""
    listings = [table for table in source.tables if not table.on]
    if listings[0].paths:
        if given:
            raise InputError("This source has no table, so --manifest has no use. See --overrides.")
        return _from_paths(source, listings[0], release, left_out)
    parts = [_read_given(source, listings, given)] if given else _read_all(source, listings, release)
    if not parts:
        return pd.DataFrame()
    rows = pd.concat(parts, ignore_index=True).fillna("")
    for table in source.tables:
        if table.on:
            if parts := _read_all(source, [table], release):
                rows = _joined(rows, pd.concat(parts), table.on)
            else:
                notes.append(table.without)
    return rows


def _read_all(source: Description, tables: list[Table], release: Release) -> list[pd.DataFrame]:
    return [
        _read(source, table, path, part)
        for table in tables
        for pattern, part in table.files.items()
        if (path := release.table(pattern))
    ]


def _read_given(source: Description, tables: list[Table], path: Path) -> pd.DataFrame:
    """Read the user's table as the first kind that it fits. A part's own name still gives that part."""
    errors = []
    for table in tables:
        part = next((part for pattern, part in table.files.items() if is_named(path.name, pattern)), "")
        try:
            return _read(source, table, path, part)
        except InputError as error:
            errors.append(str(error))
    raise InputError("\n".join(dict.fromkeys(errors)))


def _read(source: Description, table: Table, path: Path, part: str) -> pd.DataFrame:
    if table.columns:
        headings = list(table.columns.values())
        cells = read_table(path, headings[:1], headings)
        rows = _fields(cells, table, path)
    else:
        cells = rows = pd.DataFrame({table.on: read_text(path).split()}, dtype=str)
    if rows.empty:
        raise InputError(f"{path} has no rows.")
    rows = _with_groups(_with_findings(rows, cells, source, table, path), source, path)
    return rows.assign(**{SPLIT: part}) if part else rows


def _fields(cells: pd.DataFrame, table: Table, path: Path) -> pd.DataFrame:
    """Return the table's columns under our names. The first says what a line is about, and cannot be empty."""
    fields = {}
    for name, heading in table.columns.items():
        if column := find_column(cells, heading.split("|")):
            fields[name] = cells[column].str.removesuffix(".0")  # As a spreadsheet may write an id.
        elif name not in table.optional:
            raise _no_column(path, heading, cells)
    key = next(iter(fields.values()))
    if (empty := key.index[key == ""]).size:
        raise InputError(f"{path}, line {empty[0]}: {key.name} is empty. Fill it in or delete the row.")
    return pd.DataFrame(fields)


def _no_column(path: Path, heading: str, cells: pd.DataFrame) -> InputError:
    called = heading.replace("|", " or ")
    return InputError(f"{path} has no column called {called}. Its columns are: {', '.join(cells.columns)}.")


def _with_findings(
    rows: pd.DataFrame, cells: pd.DataFrame, source: Description, table: Table, path: Path
) -> pd.DataFrame:
    if not table.findings:
        return rows
    kinds = {name: [name, *map(canonical_finding, source.kinds.get(name, ()))] for name in table.findings}
    if table.names:
        states = named_states(rows[table.names], path, known=table.findings, unsure=source.unsure)
        if not source.more_names and (odd := [name for name in states.columns if name not in kinds]):
            line = (states[odd[0]] > State.ABSENT).idxmax()
            raise InputError(f"{path}, line {line}: {odd[0]!r} is not one of this source's findings.")
    else:
        headings = {canonical_finding(heading): heading for heading in cells.columns}
        for name in (name for name, own in kinds.items() if headings.keys().isdisjoint(own)):
            raise _no_column(path, name, cells)
        found = {n: column_states(cells[headings[n]].rename(n), path) for n in kinds if n in headings}
        states = pd.DataFrame(found, index=rows.index)
    states = either(states, kinds)
    if "reader" in rows:
        states = consensus(states, rows.iloc[:, 0], rows["reader"])
        rows = rows.drop(columns=["reader", table.names], errors="ignore")
        return pd.concat([rows, as_columns(states)], axis=1).drop_duplicates()
    return pd.concat([rows, as_columns(states)], axis=1)


def _with_groups(rows: pd.DataFrame, source: Description, path: Path) -> pd.DataFrame:
    """Add what the source's patterns find. A group that matches nothing leaves its field as it was."""
    for name, pattern in source.patterns.items():
        if name not in rows:
            continue
        search, texts = re.compile(pattern).search, rows[name].tolist()
        matches = [search(text.replace("\\", "/")) for text in texts]
        for line, text, match in zip(rows.index, texts, matches, strict=True):
            if text and not match:
                raise InputError(f"{path}, line {line}: {text!r} is not a {name} as this source writes them.")
        for group in re.compile(pattern).groupindex:
            found = pd.Series([(match and match[group]) or "" for match in matches], rows.index, str)
            rows = rows.assign(**{group: found.mask(found == "", text_column(rows, group))})
    return rows


def _from_paths(source: Description, table: Table, release: Release, left_out: LeftOut) -> pd.DataFrame:
    """Return a row for each image whose path fits. The root's own name counts, as it may be a part's."""
    search, rows = re.compile(table.paths, re.IGNORECASE).search, {}
    for path in release.images:
        if not (match := search(f"/{release.root.name}/{path}")):
            left_out.append((path, "not named as this source names its images"))
        elif match[0] in rows:
            left_out.append((path, SECOND_COPY))
        else:
            rows[match[0]] = {"path": path, **match.groupdict("")}
    if not rows:
        return pd.DataFrame()
    found = pd.DataFrame([rows[name] for name in sorted(rows)], dtype=str)
    return _with_findings(found, found, source, table, release.root)


def _joined(rows: pd.DataFrame, more: pd.DataFrame, key: str) -> pd.DataFrame:
    """Fill in what another table says, which must not contradict itself or the tables before it."""
    more = more.drop_duplicates().set_index(key)
    if not more.index.is_unique:
        twice = more.index[more.index.duplicated()][0]
        raise InputError(f"A table has two different lines for the {key} {twice}. Download it again.")
    more = more.reindex(rows[key]).fillna("").set_axis(rows.index)
    for name in more.columns:
        earlier = text_column(rows, name)
        if (clash := (earlier != "") & (more[name] != "") & (earlier != more[name])).any():
            raise InputError(
                f"Two tables give {rows[key][clash].iloc[0]} a different {name}. Download them again."
            )
        more[name] = more[name].mask(more[name] == "", earlier)
    return rows.assign(**{name: more[name] for name in more.columns})
