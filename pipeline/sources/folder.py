"""The user's own images, one sub-folder a class."""

import itertools
from pathlib import Path

import pandas as pd

from cxrprep.manifests.checks import text_column
from cxrprep.manifests.columns import MASK, MEMBER, SIDECAR, SPLIT
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.labels import CLASSES, PARTS, canonical_label, canonical_part
from cxrprep.manifests.names import NameIndex
from cxrprep.manifests.tables import SUFFIXES, NoHeaderError
from cxrprep.pipeline.sources.contents import complete
from cxrprep.pipeline.sources.files import is_document, walk
from cxrprep.pipeline.sources.found import Found
from cxrprep.pipeline.sources.masks import MASK_FOLDER, pair_masks
from cxrprep.pipeline.sources.options import ScanOptions
from cxrprep.pipeline.sources.overrides import OVERRIDES, PARSERS
from cxrprep.pipeline.sources.table import read_rows

_NOT_CLASSES = ("images", "image", "imgs", "img", "data", "dicom", "dicoms", "png", "jpg", "jpeg", "files")


def scan(root: Path, options: ScanOptions) -> Found:
    left_out: list[tuple[str, str]] = []
    files = walk(root, lambda folder: _same(root / folder, options.masks))
    images, masks = [], []
    for path in files:
        if is_document(path):
            left_out.append((path, "not an image"))
        elif match := MASK_FOLDER.search(path):
            left_out.append((path, "in a folder of masks"))
            if (match[1] or "").lower() != "infection":
                masks.append(path)
        else:
            images.append(path)
    if not images:
        return Found([], left_out)

    places = [path.rpartition("/")[0] for path in images]
    meanings = _meanings(set(places))
    rows = pd.DataFrame([meanings[place] for place in places], columns=["label", SPLIT], dtype=str)
    rows["path"] = images
    if options.unlabelled:
        rows["label"] = ""
    if masks:
        rows[MASK] = pair_masks(images, masks)
    notes: list[str] = []
    beside = [
        root / f for f in files if "/" not in f and f.lower().endswith(SUFFIXES) and not f.startswith("~$")
    ]
    for table in [options.manifest] if options.manifest else beside:
        if table.name != OVERRIDES and not _same(table, options.overrides):
            rows = _join(rows, table, root, options, notes)
    found = complete(rows, root, options, listed=False)
    return Found(found.rows, left_out + found.left_out, notes + found.notes)


def _same(one: Path, other: Path | None) -> bool:
    return other is not None and one.resolve() == other.resolve()


def _meanings(folders: set[str]) -> dict[str, tuple[str, str]]:
    """Return the class and the part of a split that each folder's path stands for."""
    levels = {folder: folder.split("/") if folder else [] for folder in folders}
    # Unzipping often wraps the classes in one more folder.
    rungs = zip(*filter(None, levels.values()), strict=False)
    wrappers = [names[0] for names in itertools.takewhile(lambda names: len(set(names)) == 1, rungs)]
    below = {name for names in levels.values() for name in names[len(wrappers) :][:1]}
    wrapped = any(canonical_label(name) in CLASSES or canonical_part(name) in PARTS for name in below)
    if wrapped and not any(
        canonical_label(name) in CLASSES or canonical_part(name) in PARTS for name in wrappers
    ):
        levels = {folder: names[len(wrappers) :] for folder, names in levels.items()}

    def meaning(names: list[str]) -> tuple[str, str]:
        names = [name for name in names if name.casefold() not in _NOT_CLASSES]
        part = next((part for name in names[:2] if (part := canonical_part(name)) in PARTS), "")
        return next((canonical_label(name) for name in names if canonical_part(name) not in PARTS), ""), part

    return {folder: meaning(names) for folder, names in levels.items()}


def _join(rows: pd.DataFrame, path: Path, root: Path, options: ScanOptions, notes: list[str]) -> pd.DataFrame:
    """Add what a table says about the images. One that was not asked for is used only if it names some."""
    try:
        table, remarks = read_rows(path, root, options)
    except NoHeaderError:
        if options.manifest:
            raise
        notes.append(f"{path.name} was not used, as it has no column of files. See --path-column.")
        return rows
    if (
        not options.manifest
        and table.columns.intersection(["patient_id", "label", "view", "source", SPLIT]).empty
    ):
        notes.append(
            f"{path.name} was not used, as it has no column of patients or classes. See --patient-column."
        )
        return rows
    index = NameIndex(rows["path"].tolist())
    table = table.assign(row=[(index.find(name) or [-1])[0] for name in table["path"].tolist()])
    lost, table = table[table["row"] < 0], table[table["row"] >= 0]
    if table.empty:
        if options.manifest:
            raise InputError(f"{path} names none of the images in {root}, such as {rows['path'].iloc[0]}.")
        notes.append(f"{path.name} was not used, as it names none of the images.")
        return rows
    notes += remarks
    if len(lost):
        notes.append(
            f"{path.name} names {len(lost):,} files that are not here, such as {lost['path'].iloc[0]!r}."
        )
    table = table.drop(columns=["path", "id", MEMBER, SIDECAR, *PARSERS], errors="ignore").drop_duplicates()
    if (twice := table.index[table["row"].duplicated()]).size:
        image = rows["path"][table["row"][twice[0]]]
        raise InputError(f"{path}, line {twice[0]}: an earlier line says something else about {image}.")
    said = table.set_index("row").reindex(rows.index).fillna("")
    if "label" in said and not options.label_column:
        clash = rows["label"].isin(CLASSES) & said["label"].isin(CLASSES) & (rows["label"] != said["label"])
        if clash.any():
            row = clash.idxmax()
            raise InputError(
                f"{path} calls {rows['path'][row]} {said['label'][row]}, against its folder. Correct one of them, "
                "or give --label-column to trust the table."
            )
        if (
            rows["label"].isin(CLASSES).any()
        ):  # The table may hold codes for the classes that the folders name.
            said["label"] = rows["label"].mask(rows["label"] == "", said["label"])
    return rows.assign(**{name: said[name].mask(said[name] == "", text_column(rows, name)) for name in said})
