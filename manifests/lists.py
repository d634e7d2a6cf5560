"""Lists of images that fix a split: the PA-ViT authors' text files, or a table with a column a fold."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from cxrprep.manifests.checks import image_files, text_column
from cxrprep.manifests.columns import DATASET, SPLIT
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.ids import normalise_id
from cxrprep.manifests.labels import PARTS, canonical_part, normalise_key
from cxrprep.manifests.names import NameIndex
from cxrprep.manifests.spellings import SPELLINGS
from cxrprep.manifests.splits import Split
from cxrprep.manifests.tables import find_column, map_text, read_table, read_text
from cxrprep.manifests.wording import counted

_LIST = re.compile(r"(train|val|test)_ds_(\d+)\.txt", re.IGNORECASE)
_LINE = re.compile(r".*[/\\]\s+(\S.*?)\s+\d+(?:\s+\S+)?")
_NAMES = ("id", *SPELLINGS["path"])


@dataclass(frozen=True)
class GivenFolds:
    """Folds that someone else chose. Rows that no list names are in no part."""

    splits: list[Split]
    missing: list[str]
    """Listed images that the data does not have."""


def read_lists(path: Path) -> pd.DataFrame:
    """Return a row for each listed image, indexed by its name, a column of parts for each fold, and any ``dataset``."""
    if path.is_dir():
        return _read_folder(path)
    table = read_table(path, _NAMES, SPELLINGS[SPLIT])
    numbered = ((re.fullmatch(r"(?:fold|split)(\d+)", normalise_key(name)), name) for name in table.columns)
    folds = [name for _, name in sorted((int(match[1]), name) for match, name in numbered if match)]
    if not folds and (single := find_column(table, (*SPELLINGS[SPLIT], "fold"))):
        folds = [single]
    parts = pd.DataFrame({fold: map_text(table[fold], canonical_part) for fold in folds}, index=table.index)
    if len(folds) == 1 and all(cell.isdecimal() for cell in parts[folds[0]]):
        number = parts[folds[0]].astype(int)
        parts = pd.DataFrame({str(k): np.where(number == k, "test", "train") for k in sorted(set(number))})
    if column := find_column(table, [DATASET]):
        parts[DATASET] = table[column].tolist()
    return parts.set_axis(table[find_column(table, (*SPELLINGS["path"], "id"))].tolist())


def given_folds(manifest: pd.DataFrame, path: Path | None = None) -> GivenFolds:
    """Return the folds listed at ``path``, or else the one split of the manifest's own ``split`` column.

    ``path`` is a folder of ``{train,val,test}_ds_<fold>.txt``, or a table with a file column and either
    ``fold0``, ``fold1``... or ``split`` columns of parts, or one ``fold`` column of test folds' numbers.

    Parameters
    ----------
    manifest : DataFrame
        The images that the lists' names are looked for among.
    path : Path, optional
        The lists.

    Returns
    -------
    GivenFolds
    """
    if path is None:
        parts = text_column(manifest, SPLIT).to_numpy()
        return GivenFolds([_split(np.arange(len(manifest)), parts, "0", "The data's split column")], [])
    lists = read_lists(path)
    folds = lists.columns.drop(DATASET, errors="ignore")
    if folds.empty:
        raise InputError(f"{path} has no column called split, fold, or fold0, fold1 and so on.")
    matches = find_listed(lists, manifest)
    listed = np.repeat(np.arange(len(lists)), [len(rows) for rows in matches])
    rows = np.array([row for found in matches for row in found], dtype=np.intp)
    if not len(rows):
        raise InputError(f"None of the {counted(len(lists), 'image')} that {path} lists is in this data.")
    splits = [
        _split(rows, lists[fold].to_numpy()[listed], str(number), f"{path} ({fold})")
        for number, fold in enumerate(folds)
    ]
    return GivenFolds(splits, [name for name, found in zip(lists.index, matches, strict=True) if not found])


def find_listed(lists: pd.DataFrame, manifest: pd.DataFrame) -> list[list[int]]:
    """Return the rows that each listed name means, looked for within its dataset where the list names one."""
    datasets = map_text(text_column(manifest, DATASET), normalise_id)
    files, ids = np.array(image_files(manifest), dtype=object), manifest["id"].to_numpy()
    asked = map_text(text_column(lists, DATASET), normalise_id)
    if not asked.isin(set(datasets) - {""}).any():  # The column means something else, such as the source.
        asked = pd.Series("", lists.index)
    indexes = {}
    for dataset in asked.unique():
        rows = np.flatnonzero((datasets == dataset) | (not dataset))
        indexes[dataset] = rows, NameIndex(files[rows].tolist(), ids[rows].tolist())
    searches = zip(lists.index, map(indexes.__getitem__, asked), strict=True)
    return [rows[index.find(name)].tolist() for name, (rows, index) in searches]


def _split(rows: np.ndarray, parts: np.ndarray, name: str, where: str) -> Split:
    if unknown := sorted(set(parts) - {*PARTS, ""}):
        raise InputError(f"{where} has the part {unknown[0]!r}. Write train, validation or test.")
    train, validation, test = (np.unique(rows[parts == part]) for part in PARTS)
    if not len(test):  # Data that comes in two parts calls the held-out one either name.
        validation, test = test, validation
    if not len(train) or not len(test):
        raise InputError(f"{where} does not give both training and test images of this data.")
    return Split(train=train, validation=validation, test=test, name=name)


def _read_folder(folder: Path) -> pd.DataFrame:
    folds: dict[int, dict[str, str]] = defaultdict(dict)
    for path in sorted(folder.iterdir()):
        if match := _LIST.fullmatch(path.name):
            fold, part = folds[int(match[2])], canonical_part(match[1])
            for name in _listed(path):
                if fold.setdefault(name, part) != part:
                    raise InputError(f"{path} lists {name}, which is also in the fold's {fold[name]} part.")
    if not folds:
        raise InputError(f"{folder} has no lists named like train_ds_0.txt, val_ds_0.txt and test_ds_0.txt.")
    return pd.DataFrame({f"fold{number}": folds[number] for number in sorted(folds)}).fillna("")


def _listed(path: Path) -> Iterable[str]:
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if match := _LINE.fullmatch(line.strip()):
            yield match[1]
        elif line.strip():
            raise InputError(f"{path}, line {number}: expected 'subject folder/ file label source'.")
