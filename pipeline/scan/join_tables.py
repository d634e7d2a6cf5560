"""Joining the tables that come with a folder of images, each of which may give only some of the columns."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import filterfalse
from pathlib import Path, PurePosixPath

import pandas as pd

from cxrprep.manifests.checks import text_column
from cxrprep.manifests.columns import AGE, MEMBER, SEX, SIDECAR, SPLIT
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.labels import CLASSES
from cxrprep.manifests.names import NameIndex
from cxrprep.manifests.readings import SEPARATOR
from cxrprep.manifests.spellings import SPELLINGS, names_a_source
from cxrprep.manifests.tables import SUFFIXES, NoHeaderError, find_column, first_cells, read_table
from cxrprep.manifests.vocabulary import is_finding_column, is_known_class
from cxrprep.manifests.wording import counted
from cxrprep.pipeline.scan.files import same_file
from cxrprep.pipeline.scan.options import ScanOptions
from cxrprep.pipeline.scan.overrides import OVERRIDES, PARSERS
from cxrprep.pipeline.scan.user_table import asked_columns, check_columns, read_file_table, rename_columns

_USEFUL_COLUMNS = ("patient_id", "label", SPLIT, SEX, AGE)
_STUDY_COLUMNS = ("study_id", "study_uid", "study_instance_uid", "accession_number")
_UNSUPPORTED_ENDINGS = (".xls", ".ods", ".parquet", ".csv.zip", ".tsv.zip")
_MOST_TABLES = 50
"""More than these in sub-folders are each about one study or image."""
_NOT_METADATA = re.compile(r"^~\$|submission", re.IGNORECASE)
"""A spreadsheet's lock file, and a competition's form with its made-up answers."""


class _ImageFinder:
    """Finds the image that a table names, even by the name of its second copy."""

    def __init__(self, root: Path, paths: list[str], copies: Mapping[str, str]) -> None:
        self.root, self.paths = root, paths
        self._index, self._copies = NameIndex(paths), NameIndex(list(copies))
        self._firsts = list(copies.values())

    def rows(self, names: Iterable[str], table: Path) -> Iterator[int]:
        """Yield each name's row, or -1. An image in the table's own folder comes before its namesakes."""
        inside = self.root in table.parent.parents
        folder = f"{table.parent.relative_to(self.root).as_posix()}/" if inside else ""
        return (self._row(name, folder) for name in names)

    def _row(self, name: str, folder: str) -> int:
        found = (folder and self._index.find(folder + name, whole=True)) or self._index.find(name)
        if not found and (copy := self._copies.find(name)):
            found = self._index.find(self._firsts[copy[0]], whole=True)
        return found[0] if found else -1


def join_tables(
    rows: pd.DataFrame,
    files: Sequence[str],
    copies: Mapping[str, str],
    root: Path,
    options: ScanOptions,
    notes: list[str],
) -> pd.DataFrame:
    """Return the rows with the columns of ``options.manifest``, or else of the tables among ``files``."""
    paths = rows["path"].tolist()
    found = [options.manifest] if options.manifest else _find_tables(paths, files, root, options, notes)
    if not found:
        return rows
    images = _ImageFinder(root, paths, copies)
    tables = _read_all(found, images, options, notes)
    if tables:
        check_columns(tables, options)
    joined = pd.DataFrame(index=rows.index)
    for path, table in tables.items():
        more = _by_image(table, path, images, options, notes)
        if more is not None:
            joined = _merge(joined, more.reindex(rows.index).fillna(""), path, paths, options)
    listed = text_column(joined, "label")
    if (listed != "").any() or ("label" in joined and any(map(is_finding_column, joined.columns))):
        rows = rows.assign(label=_labels(rows, listed, options, notes))
        joined = joined.drop(columns="label", errors="ignore")
    return rows.assign(
        **{name: joined[name].mask(joined[name] == "", text_column(rows, name)) for name in joined}
    )


def _find_tables(
    images: Sequence[str], files: Sequence[str], root: Path, options: ScanOptions, notes: list[str]
) -> list[Path]:
    """Return the tables above all the images, and those one folder aside, as in ``train/`` or ``metadata/``."""
    shared = PurePosixPath(posixpath.commonpath([min(images), max(images)]))
    above = {shared, *shared.parents}
    tables = [
        PurePosixPath(file)
        for file in files
        if file.lower().endswith((*SUFFIXES, *_UNSUPPORTED_ENDINGS))
        and not _NOT_METADATA.search(name := posixpath.basename(file))
        and name != OVERRIDES
        and not same_file(root / file, options.overrides)
    ]
    near = [table for table in tables if table.parent.parent in above]
    if len(near) > _MOST_TABLES:
        near = [table for table in near if table.parent in above]
    read = [table for table in near if table.name.lower().endswith(SUFFIXES)]
    if unread := sorted(set(tables) - set(read)):
        notes.append(
            f"Did not read {counted(len(unread), 'table')}, such as {unread[0]}. If one gives patients or classes, "
            "put it in the root as CSV or xlsx."
        )
    return [root / table for table in read]


def _read_all(
    paths: Sequence[Path], images: _ImageFinder, options: ScanOptions, notes: list[str]
) -> dict[Path, pd.DataFrame]:
    """Read each table that names files, and then each that names the studies or patients of one that does."""
    tables, others = {}, []
    for path in paths:
        try:
            tables[path] = read_file_table(path, options)
        except InputError as error:
            if options.manifest:
                raise
            if isinstance(error, NoHeaderError):
                others.append(path)
            elif any(row >= 0 for row in images.rows(filterfalse(str.isdecimal, first_cells(path)), path)):
                raise  # It is about these images, and without its patients they could leak.
            else:
                notes.append(f"{path.name} was not used, and any patients in it are unknown: {error}")
    file_tables = list(tables.values())
    for path in others:
        if (table := _join_by_study(path, file_tables, options)) is not None:
            tables[path] = table
        else:
            notes.append(f"{path.name} was not used, as it has no column of files. See --path-column.")
    return tables


def _join_by_study(
    path: Path, file_tables: Sequence[pd.DataFrame], options: ScanOptions
) -> pd.DataFrame | None:
    """Return a table of studies or patients with a row for each of their files, which another table names."""
    patients = [options.patient_column] if options.patient_column else SPELLINGS["patient_id"]
    files = [options.path_column] if options.path_column else SPELLINGS["path"]
    try:
        table = read_table(path, (*_STUDY_COLUMNS, *patients), asked_columns(options))
    except NoHeaderError:
        return None
    for spelling in (*_STUDY_COLUMNS, *patients):
        key = find_column(table, [spelling])
        if key is None or table.drop_duplicates()[key].duplicated().any():
            continue
        links = [
            pd.DataFrame({files[0]: other[file], key: other[column]})
            for other in file_tables
            if (column := find_column(other, [spelling])) and (file := find_column(other, files))
        ]
        if links:
            link = pd.concat(links).drop_duplicates()
            return table.join(link[link[key] != ""].set_index(key), on=key, how="inner")
    return None


def _by_image(
    table: pd.DataFrame, path: Path, images: _ImageFinder, options: ScanOptions, notes: list[str]
) -> pd.DataFrame | None:
    """Return what a table says, indexed by the images' rows. One that was not asked for may say nothing."""
    lines = table.index
    table = table if lines.is_unique else table.reset_index(drop=True)
    table, column_notes = rename_columns(table, path, images.root, options)
    table = table.assign(row=list(images.rows(table["path"].tolist(), path)), line=lines)
    lost, table = table[table["row"] < 0], table[table["row"] >= 0]
    useful = (*_USEFUL_COLUMNS, *options.keep_columns, *filter(is_finding_column, table.columns))
    if not options.manifest and not any(name in useful or names_a_source(name) for name in table.columns):
        notes.append(
            f"{path.name} was not used, as it has no column of patients or classes. See --patient-column."
        )
        return None
    if table.empty:
        if options.manifest:
            raise InputError(f"{path} names none of the images in {images.root}, such as {images.paths[0]}.")
        notes.append(f"{path.name} was not used, as it names none of the images.")
        return None
    notes += column_notes
    if len(lost):
        notes.append(
            f"Did not find {counted(len(lost), 'file')} that {path.name} names, such as {lost['path'].iloc[0]!r}."
        )
    table = table.drop(columns=["path", "id", MEMBER, SIDECAR, *PARSERS], errors="ignore")
    table = table.drop_duplicates(table.columns.drop("line"))
    if len(twice := table[table["row"].duplicated()]):
        line, row = twice["line"].iloc[0], twice["row"].iloc[0]
        raise InputError(
            f"{path}, line {line}: an earlier line says something else about {images.paths[row]}."
        )
    return table.drop(columns="line").set_index("row")


def _merge(
    joined: pd.DataFrame, more: pd.DataFrame, path: Path, paths: list[str], options: ScanOptions
) -> pd.DataFrame:
    """Fill the gaps in what earlier tables gave. Where no labels are needed, two that differ are both dropped."""
    merged = {}
    for name in more.columns:
        earlier = text_column(joined, name)
        clash = (earlier != "") & (more[name] != "") & (earlier != more[name])
        merged[name] = earlier.mask(earlier == "", more[name])
        if name == "label" and options.unlabelled:
            merged[name] = merged[name].mask(clash, "")
        elif (name in ("patient_id", "label", SPLIT) or is_finding_column(name)) and clash.any():
            raise InputError(
                f"{path} and another table give {paths[clash.argmax()]} a different {name}. "
                "Correct one of them, or name the one to trust with --manifest."
            )
    return joined.assign(**merged)


def _labels(rows: pd.DataFrame, listed: pd.Series, options: ScanOptions, notes: list[str]) -> pd.Series:
    """Return each image's class, given its folder's and the tables'."""
    if any(SEPARATOR in label for label in listed.unique()):
        return listed
    folder = rows["label"]
    known = folder.isin([label for label in folder.unique() if is_known_class(label)])
    if (dropped := (listed == "") & (folder != "") & ~known).any():
        notes.append(
            f"Left {counted(dropped.sum(), 'image')} unlabelled, such as {rows['path'][dropped.idxmax()]}: "
            "no table gives a class, and the folder names no known one."
        )
    if not options.label_column:
        differs = (listed != "") & (listed != folder)
        if (clash := differs & folder.isin(CLASSES) & listed.isin(CLASSES)).any():
            row = clash.idxmax()
            raise InputError(
                f"A table calls {rows['path'][row]} {listed[row]}, against its folder. Correct one of them, "
                "or give --label-column to trust the table."
            )
        # Any other difference means that the table holds codes for the classes that the folders name.
        if (differs & folder.isin(CLASSES)).any():
            listed = listed.mask((listed != "") & (folder != "") & (known | ~listed.isin(CLASSES)), folder)
    return listed.mask((listed == "") & known, folder)
