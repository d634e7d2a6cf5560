"""Pictures of what a cache holds: contact sheets, an image's variants, and what its moments keep of it."""

import functools
import itertools
import math
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cxrprep.cache import layout, ownership
from cxrprep.cache.arrays import FeatureArray
from cxrprep.cache.backends import open_backend
from cxrprep.cache.commands import command
from cxrprep.cache.dataset import Dataset
from cxrprep.cache.lungs import INSIDE
from cxrprep.cache.opening import open_each
from cxrprep.cache.outputs import SHEET_PAPER, SHEETS
from cxrprep.cache.recipes import LUNGS_FEATURE, request_suffix, special
from cxrprep.manifests.arguments import PathLike, one_or_many
from cxrprep.manifests.errors import CacheError, InputError
from cxrprep.manifests.labels import canonical_label
from cxrprep.manifests.sampling import in_turn
from cxrprep.manifests.settings import require_whole
from cxrprep.manifests.wording import counted
from cxrprep.pipeline.sheets import Cell, draw_sheet, outlined

_SIDE = 224
_PER_SHEET = 24
_ACROSS = 8
_MOMENT_ROWS = 6
_VARIANT_SIDE = 176
_BASIS_ORDER = 5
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
    hide_lungs: str = "none"
    """``auto``, ``box`` or ``masks`` draws that control in place of the images themselves."""
    robust: bool = False


def show(
    cache: PathLike | None = None,
    datasets: str | Iterable[str] = (),
    *,
    out: PathLike = "cxr-sheets",
    limit: int | None = None,
    all: bool = False,
    id: str | Iterable[str] = (),
    label: str | Iterable[str] = (),
    flagged: bool = False,
    variants: bool = False,
    moments: bool = False,
    basis: bool = False,
    hide_lungs: str | None = None,
    robust: bool = False,
    note: Note = lambda text: None,
    written: Callable[[Path], object] = lambda path: None,
) -> list[Path]:
    """Draw contact sheets of what is cached.

    Parameters
    ----------
    cache : str or path, optional
        A cache folder or pack. By default ``$CXRPREP_CACHE``, else ``cxr-cache``.
    datasets : str or list of str, optional
        By default, all.
    out : str or path
        The folder for the pictures.
    limit : int, optional
        Draw this many images, spread over the classes. By default, what fits on a sheet.
    all : bool
        Draw every image.
    id, label : str or list of str, optional
        Only the images with these ids or paths, or of these classes.
    flagged : bool
        Only images that were flagged when they were read.
    variants, moments : bool
        Draw an image's augmentation variants, or images rebuilt from their moments.
    basis : bool
        Draw the pseudo-Zernike functions up to order 5, which the first moments measure an image against.
    hide_lungs : str, optional
        Draw this hidden-lung control.
    robust : bool
        Draw the robust versions.
    note, written : callable, optional
        Are told of images that are left out, and of each picture once it is written.

    Returns
    -------
    list of Path
        The PNG files.

    Examples
    --------
    >>> [path.name for path in show("cxr-cache", "demo", limit=3)]
    ['demo-sheet-001.png']
    """
    out = Path(out)
    if limit is not None:
        require_whole("--limit", limit, 1, sys.maxsize)
    if limit and all:
        raise InputError("Give --limit or --all, not both.")
    if out.suffix.lower() == ".png":
        raise InputError(f"--out is a folder, since there may be several sheets. Try --out {out.stem}.")
    choice = Choice(
        ids=one_or_many(id),
        labels=one_or_many(label),
        flagged=flagged,
        limit=limit,
        everything=all,
        hide_lungs=hide_lungs or "none",
        robust=robust,
    )
    kinds = ["variants"] * variants + ["moments"] * moments + ["basis"] * basis or ["sheet"]
    paths = []
    for path in _draw(layout.cache_path(cache), one_or_many(datasets), out, choice, kinds, note):
        paths.append(path)
        written(path)
    return paths


def _draw(
    cache: Path, names: Sequence[str], out: Path, choice: Choice, kinds: Sequence[str], note: Note
) -> Iterator[Path]:
    ownership.require_free(out, SHEETS)
    backend = open_backend(cache)
    datasets = [
        data.with_version(hide_lungs=choice.hide_lungs, robust=choice.robust)
        for data in open_each(backend, names)
    ]
    if not datasets:
        raise CacheError(f"{cache} has no datasets yet. Start with: {backend.remedy({'source': 'demo'})}")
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
    ownership.claim(out, SHEETS)
    stem = data.name + request_suffix(special(vars(choice)))
    for kind in kinds:
        draw, usual = KINDS[kind]
        limit = choice.limit or (len(rows) if choice.ids or choice.everything else usual)
        chosen = _sample_evenly(rows, data.column("label"), limit)
        if usual and len(chosen) < len(rows):
            of_all = f"{len(chosen):,} of {len(rows):,} images"
            note(f"{data.name}: drawing {of_all}; --limit, --all or --id choose.")
        numbered = enumerate(draw(data, chosen), 1)
        with ThreadPoolExecutor(_WRITERS) as pool:
            while batch := list(itertools.islice(numbered, _WRITERS)):
                paths = [out / f"{stem}-{kind}-{number:03}.png" for number, _ in batch]
                yield from pool.map(_save, (sheet for _, sheet in batch), paths)


def _save(sheet: Image.Image, path: Path) -> Path:
    with ownership.writing(path.parent, SHEETS, path.name) as partial:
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
        status = command("cxrprep status", {"cache": datasets[0].cache})
        raise InputError(f"There is no image to draw. See what the cache holds with: {status}")
    return matches


def _image_arrays(data: Dataset) -> list[FeatureArray]:
    others = sorted({recipe.built_as for recipe in data.recipes()} - {LUNGS_FEATURE})
    recipes = filter(None, map(data.find, dict.fromkeys(["cxr", "mf", *others])))
    return [data[recipe.feature] for recipe in recipes if recipe.is_picture][:_ACROSS] or [data["cxr"]]


def _built(data: Dataset, rows: list[int], note: Note) -> list[int]:
    """Leave out rows that a build has not reached, so that one can be watched while it runs."""
    missing = {row for array in _image_arrays(data) for row in array.missing()}.intersection(rows)
    if len(missing) == len(rows):
        for array in _image_arrays(data):
            array.require_complete()
    if missing:
        note(f"{data.name}: left out {counted(len(missing), 'image')} not built yet.")
    return [row for row in rows if row not in missing]


def _flags(data: Dataset, rows: Sequence[int]) -> dict[int, str]:
    facts = _image_arrays(data.take(rows))[0].facts()
    return {row: str(each.get("flags", "")) for row, each in zip(rows, facts, strict=True)}


def _sample_evenly(rows: list[int], labels: Sequence[str], limit: int) -> list[int]:
    """Take about as many of each class, at even steps through it, and return the rows class by class."""
    classes = defaultdict(list)
    for row in rows:
        classes[labels[row]].append(row)
    # The largest classes go first, and so take what cannot be shared evenly.
    pool = [row for members in sorted(classes.values(), key=len)[::-1] for row in members]
    quotas = Counter(labels[pool[position]] for position in in_turn(labels[row] for row in pool)[:limit])
    chosen = [
        classes[label][step * len(classes[label]) // n] for label, n in quotas.items() for step in range(n)
    ]
    return sorted(chosen, key=lambda row: (labels[row], row))


def _tile(planes: NDArray[Any], side: int = _SIDE) -> NDArray[np.uint8]:
    """Return a cached row, or a float picture in [0, 1], as grey or RGB of the sheet's size."""
    if planes.dtype != np.uint8 or planes.shape[-1] != side:
        from cxrprep.pipeline.features.cxr import to_levels
        from cxrprep.pipeline.resize import resize

        unit = planes / 255 if planes.dtype == np.uint8 else planes
        planes = to_levels(resize(unit, (side, side)))
    return planes if planes.ndim == 2 else np.dstack(list(planes))


def _in_colours(array: FeatureArray, row: int) -> NDArray[Any]:
    """Return a row with its channels in the order red, green, blue."""
    return array[row][[2, 0, 1]] if array.recipe.feature == "mf" else array[row]


def _contact_sheets(data: Dataset, rows: Sequence[int]) -> Sheets:
    arrays, flags = _image_arrays(data), _flags(data, rows)
    ids, labels, views = map(data.column, ("id", "label", "view"))
    names = {"cxr": "Each image", "mf": "MF (red ELEA, green LwPA, blue LPE)"}
    legend = " beside ".join(names.get(array.recipe.feature, array.recipe.feature) for array in arrays)
    unmasked = set(
        data[LUNGS_FEATURE].missing() if LUNGS_FEATURE in data and not arrays[0].recipe.robust else rows
    )
    if not unmasked.issuperset(rows):
        legend += ". The lung mask is outlined in yellow."
    pages = math.ceil(len(rows) / _PER_SHEET)
    for page in range(pages):
        cells = []
        for row in rows[page * _PER_SHEET : (page + 1) * _PER_SHEET]:
            tiles = [_tile(_in_colours(array, row)) for array in arrays]
            details = [labels[row] or "unlabelled", views[row], flags[row]]
            if row not in unmasked:
                lungs = _tile(data[LUNGS_FEATURE][row]) >= INSIDE
                tiles[0] = outlined(tiles[0], lungs)
                details.append("" if lungs.any() else "not a frontal chest")
            cells.append(Cell(tiles, ids[row], " · ".join(filter(None, details))))
        yield draw_sheet(f"{data.name}, sheet {page + 1} of {pages}", legend, cells, _ACROSS // len(arrays))


def _moment_feature(data: Dataset, name: str) -> Any:
    """Return the feature with the dataset's latest settings for it or for its moments, else the defaults."""
    from cxrprep.pipeline.extract import Extractor

    recipe = data.find(name) or data.find("pzm")
    return Extractor.of(name, recipe.settings if recipe else {}).feature


def _plane(data: Dataset, row: int, feature: Any) -> NDArray[np.float32]:
    """Return what the moments are taken from, as nearly as the cached X-ray gives it."""
    from cxrprep.pipeline.readers.picture import Picture

    grey = data["cxr"][row]
    table = np.linspace(0, 1, 256, dtype=np.float32)
    picture = Picture(pixels=grey, table=table, shutter=None, mirror=False, turns=0, facts={})
    return picture.views([feature.view])[0]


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
        cells, plane = [], _plane(data, row, feature)
        for (operation, amount, mirrored), image in variant_images(plane, each, row, indices):
            caption = operation.replace("_", " ") + ("" if amount is None else f" {amount:g}")
            cells.append(Cell([_tile(image, _VARIANT_SIDE)], caption, "mirrored" if mirrored else ""))
        yield draw_sheet(f"{data.name}: {ids[row]}", legend, cells, 1 + len(OPERATIONS))


def _moment_sheets(data: Dataset, rows: Sequence[int]) -> Sheets:
    from cxrprep.pipeline.features.pzm import pseudo_zernike, reconstruct

    feature, ids, labels = _moment_feature(data, "pzm"), data.column("id"), data.column("label")
    # Magnitudes have lost what it takes to rebuild an image.
    cached = "pzm" in data and not feature.magnitudes
    orders = sorted({round(feature.order * share) for share in (0.1, 0.25, 0.5, 0.75, 1)})
    rebuild = functools.partial(reconstruct, size=_SIDE, mapping=feature.mapping)
    mapping = f'the "{feature.mapping}" mapping'
    legend = f"Each image, then what its pseudo-Zernike moments keep of it, with {mapping}."
    for start in range(0, len(rows), _MOMENT_ROWS):
        cells = []
        for row in rows[start : start + _MOMENT_ROWS]:
            plane = _plane(data, row, feature)
            moments = data["pzm"][row] if cached else pseudo_zernike(plane, feature.order, feature.mapping)
            cells.append(Cell([_tile(plane)], ids[row], labels[row]))
            for order in orders:
                count = (order + 1) ** 2
                cells.append(Cell([_tile(rebuild(moments[:count]))], f"order {order}", f"{count:,} moments"))
        yield draw_sheet(data.name, legend, cells, 1 + len(orders))


def _basis_sheets(data: Dataset, rows: Sequence[int]) -> Sheets:
    from matplotlib import colormaps

    from cxrprep.pipeline.features.pzm import reconstruct

    side, cells = _SIDE // 2, []
    units, blank = (
        np.eye((_BASIS_ORDER + 1) ** 2),
        Cell([np.full((side, side, 3), SHEET_PAPER, np.uint8)], ""),
    )
    disc = reconstruct(units[0], side)[..., None] > 0
    for p, q in itertools.product(range(_BASIS_ORDER + 1), range(-_BASIS_ORDER, _BASIS_ORDER + 1)):
        if abs(q) > p:
            cells.append(blank)
            continue
        values = reconstruct(units[p * p + p + q], side)
        # Those with q = 0 have a narrow peak at the centre, which would leave the rest pale.
        limit = np.percentile(np.abs(values[disc[..., 0]]), 98)
        colours = colormaps["RdBu_r"](0.5 + values / (2 * limit), bytes=True)[..., :3]
        cells.append(Cell([np.where(disc, colours, blank.pictures[0])], f"p = {p}, q = {q}"))
    legend = "Order p down and repetition q across. Red is positive and blue negative, each on its own scale."
    yield draw_sheet("Pseudo-Zernike functions", legend, cells, 2 * _BASIS_ORDER + 1)


KINDS: Mapping[str, tuple[Callable[[Dataset, Sequence[int]], Sheets], int]] = {
    "sheet": (_contact_sheets, _PER_SHEET),
    "variants": (_variant_sheets, 1),
    "moments": (_moment_sheets, 3),
    "basis": (_basis_sheets, 0),
}
"""How each kind of picture is drawn, and of how many images by default; 0 if it shows none."""
