"""Pictures of what a cache holds: contact sheets, an image's variants, and what its moments keep of it."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cxrprep.cache.arrays import FeatureArray
from cxrprep.cache.dataset import Dataset
from cxrprep.cache.files import replacing
from cxrprep.cache.opening import open_each
from cxrprep.cache.shelves import open_shelf
from cxrprep.manifests.errors import CacheError, InputError
from cxrprep.manifests.labels import canonical_label
from cxrprep.pipeline.sheets import Cell, draw_sheet

_SIDE = 224
_PER_SHEET = 24
_WRITERS = 4

Sheets = Iterator[Image.Image]
Note = Callable[[str], object]


@dataclass(frozen=True, kw_only=True)
class Choice:
    """Which images to draw. Of those that match, ``limit`` are taken evenly from every class."""

    ids: Sequence[str] = ()
    """Ids or paths."""
    labels: Sequence[str] = ()
    flagged: bool = False
    """Only images that were read with a flag, such as an unusable window."""
    limit: int | None = None
    """By default all that ``ids`` names, else what fits on a sheet."""
    everything: bool = False


def show(
    cache: Path,
    names: Sequence[str],
    out: Path,
    choice: Choice,
    kinds: Sequence[str] = ("sheet",),
    note: Note = lambda text: None,
) -> Iterator[Path]:
    """Write each dataset's pictures into the folder ``out``, and yield their paths. ``kinds`` are in `KINDS`."""
    datasets = open_each(open_shelf(cache), names)
    if not datasets:
        raise CacheError(f"{cache} has no datasets yet. Start with: cxrprep build --source demo")
    faults = []
    for data, rows in _matches(datasets, choice):
        try:
            yield from _write(data, rows, out, choice, kinds, note)
        except CacheError as error:  # The other datasets are still drawn.
            faults.append(str(error))
    if faults:
        raise CacheError("\n".join(faults))


def _write(
    data: Dataset, rows: list[int], out: Path, choice: Choice, kinds: Sequence[str], note: Note
) -> Iterator[Path]:
    rows = _built(data, rows, note)
    if choice.flagged and not (rows := [row for row, flags in _flags(data, rows).items() if flags]):
        note(f"{data.name}: no image was flagged.")
        return
    for kind in kinds:
        draw, usual = KINDS[kind]
        limit = choice.limit or (len(rows) if choice.ids or choice.everything else usual)
        chosen = _spread(rows, data.column("label"), limit)
        if len(chosen) < len(rows):
            note(
                f"{data.name}: drawing {len(chosen):,} of {len(rows):,} images; --limit, --all or --id choose."
            )
        numbered = enumerate(draw(data, chosen), 1)
        with ThreadPoolExecutor(_WRITERS) as pool:
            while batch := list(itertools.islice(numbered, _WRITERS)):
                paths = [out / f"{data.name}-{kind}-{number:03}.png" for number, _ in batch]
                yield from pool.map(_save, (sheet for _, sheet in batch), paths)


def _save(sheet: Image.Image, path: Path) -> Path:
    with replacing(path) as partial:
        sheet.save(partial, "PNG", compress_level=1)
    return path


def _matches(datasets: Sequence[Dataset], choice: Choice) -> list[tuple[Dataset, list[int]]]:
    """Return each dataset's rows with the chosen ids and labels, leaving out datasets that have none."""
    ids, labels = set(choice.ids), set(map(canonical_label, choice.labels))
    unseen_ids, seen_labels, matches = set(ids), set(), []
    for data in datasets:
        names, paths, classes = map(data.column, ("id", "path", "label"))
        unseen_ids.difference_update(names, paths)
        seen_labels.update(classes)
        rows = [row for row in range(len(data)) if not ids or names[row] in ids or paths[row] in ids]
        if rows := [row for row in rows if not labels or classes[row] in labels]:
            matches.append((data, rows))
    if unseen_ids:
        raise InputError(f"No cached image has the id or path {min(unseen_ids)!r}. cxrprep scan lists them.")
    if unknown := labels - seen_labels:
        known = ", ".join(sorted(seen_labels - {""})) or "none"
        raise InputError(f"No image has the label {min(unknown)!r}. The labels are: {known}.")
    if not matches:
        raise InputError("There is no image to draw. cxrprep status shows what the cache holds.")
    return matches


def _pictures(data: Dataset) -> list[FeatureArray]:
    return [data[feature] for feature in ("cxr", "mf") if feature in data] or [data["cxr"]]


def _built(data: Dataset, rows: list[int], note: Note) -> list[int]:
    """Leave out rows that a build has not reached, so that one can be watched while it runs."""
    missing = {row for array in _pictures(data) for row in array.missing()}.intersection(rows)
    if len(missing) == len(rows):
        for array in _pictures(data):
            array.require_complete()
    if missing:
        note(f"{data.name}: {len(missing):,} images are not built yet, and are left out.")
    return [row for row in rows if row not in missing]


def _flags(data: Dataset, rows: Sequence[int]) -> dict[int, str]:
    facts = _pictures(data.take(rows))[0].facts()
    return {row: str(each.get("flags", "")) for row, each in zip(rows, facts, strict=True)}


def _spread(rows: list[int], labels: Sequence[str], limit: int) -> list[int]:
    """Take a like share of each class, at even steps through it, and return the rows class by class."""
    classes = defaultdict(list)
    for row in rows:
        classes[labels[row]].append(row)
    chosen: list[int] = []
    for done, members in enumerate(sorted(classes.values(), key=len)):
        share = min((limit - len(chosen)) // (len(classes) - done), len(members))
        chosen += [members[step * len(members) // share] for step in range(share)]
    return sorted(chosen, key=lambda row: (labels[row], row))


def _tile(planes: NDArray[Any], side: int = _SIDE) -> NDArray[np.uint8]:
    """Return a cached row, or a float picture in [0, 1], as grey or RGB of the sheet's size."""
    if planes.dtype != np.uint8 or planes.shape[-1] != side:
        from cxrprep.pipeline.features.cxr import to_levels
        from cxrprep.pipeline.resize import resize

        planes = to_levels(
            resize(planes / 255 if planes.dtype == np.uint8 else planes, (side, side)).clip(0, 1)
        )
    return planes if planes.ndim == 2 else np.dstack([planes[2], planes[0], planes[1]])


def _contact_sheets(data: Dataset, rows: Sequence[int]) -> Sheets:
    arrays, flags = _pictures(data), _flags(data, rows)
    ids, labels, views = map(data.column, ("id", "label", "view"))
    names = {"cxr": "Each image", "mf": "MF (red ELEA, green LwPA, blue LPE)"}
    legend = " beside ".join(names[array.recipe.feature] for array in arrays)
    pages = math.ceil(len(rows) / _PER_SHEET)
    for page in range(pages):
        cells = [
            Cell(
                [_tile(array[row]) for array in arrays],
                ids[row],
                " · ".join(filter(None, (labels[row] or "unlabelled", views[row], flags[row]))),
            )
            for row in rows[page * _PER_SHEET : (page + 1) * _PER_SHEET]
        ]
        yield draw_sheet(f"{data.name}, sheet {page + 1} of {pages}", legend, cells, 8 // len(arrays))


def _moment_feature(data: Dataset, name: str) -> Any:
    """Return the feature with the dataset's latest settings for it or for its moments, else the defaults."""
    from cxrprep.pipeline.extract import Extractor

    recipes = data.recipes(name) or data.recipes("pzm")
    return Extractor.of(name, recipes[0].settings if recipes else {}).feature


def _plane(data: Dataset, row: int, feature: Any) -> NDArray[np.float32]:
    """Return what the moments are taken from, as nearly as the cached X-ray gives it."""
    from cxrprep.pipeline.readers.picture import Picture

    grey = data["cxr"][row]
    table = np.linspace(0, 1, 256, dtype=np.float32)
    return Picture(pixels=grey, table=table, mirror=False, turns=0, facts={}).views([feature.view])[0]


def _variant_sheets(data: Dataset, rows: Sequence[int]) -> Sheets:
    from cxrprep.pipeline.features.variants import OPERATIONS, variant_images

    feature, ids = _moment_feature(data, "variants"), data.column("id")
    each, total = feature.augment, feature.shape[0]
    ends = dict.fromkeys((0, each - 1))
    indices = [
        half + (column and 1 + (column - 1) * each + end)
        for half in (0, total // 2)
        for end in ends
        for column in range(1 + len(OPERATIONS))
    ]
    legend = f"The first and last of each operation's {each} variants, then their mirrors; {total} in all."
    for row in rows:
        cells = [
            Cell(
                [_tile(image, 176)],
                variant.operation.replace("_", " ")
                + ("" if variant.amount is None else f" {variant.amount:g}"),
                "mirrored" if variant.mirrored else "",
            )
            for variant, image in variant_images(_plane(data, row, feature), each, row, indices)
        ]
        yield draw_sheet(f"{data.name}: {ids[row]}", legend, cells, 1 + len(OPERATIONS))


def _moment_sheets(data: Dataset, rows: Sequence[int]) -> Sheets:
    from cxrprep.pipeline.features.pzm import pseudo_zernike, reconstruct

    feature, ids, labels = _moment_feature(data, "pzm"), data.column("id"), data.column("label")
    cached = (
        "pzm" in data and not feature.magnitudes
    )  # Magnitudes have lost what it takes to rebuild an image.
    orders = sorted({round(feature.order * share) for share in (0.1, 0.25, 0.5, 0.75, 1)})
    rebuild = functools.partial(reconstruct, size=_SIDE, mapping=feature.mapping)
    legend = (
        f'Each image, then what its pseudo-Zernike moments keep of it, with the "{feature.mapping}" mapping.'
    )
    for start in range(0, len(rows), 6):
        cells = []
        for row in rows[start : start + 6]:
            plane = _plane(data, row, feature)
            moments = data["pzm"][row] if cached else pseudo_zernike(plane, feature.order, feature.mapping)
            cells.append(Cell([_tile(plane)], ids[row], labels[row]))
            for order in orders:
                count = (order + 1) ** 2
                cells.append(Cell([_tile(rebuild(moments[:count]))], f"order {order}", f"{count:,} moments"))
        yield draw_sheet(data.name, legend, cells, 1 + len(orders))


KINDS: Mapping[str, tuple[Callable[[Dataset, Sequence[int]], Sheets], int]] = {
    "sheet": (_contact_sheets, _PER_SHEET),
    "variants": (_variant_sheets, 1),
    "moments": (_moment_sheets, 3),
}
"""How each kind of picture is drawn, and of how many images by default."""
