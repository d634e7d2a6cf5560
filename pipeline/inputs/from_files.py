"""Features straight from files, with no cache: what prediction feeds to a trained model."""

import itertools
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import threadpoolctl
from numpy.typing import NDArray

from cxrprep.cache.files import printable
from cxrprep.cache.recipes import Recipe
from cxrprep.manifests.cores import limit_threads, usable_cores
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.wording import counted
from cxrprep.pipeline.extract import Extractor, corrections_since
from cxrprep.pipeline.features import Features, listed_features
from cxrprep.pipeline.inputs.containers import Payload, payloads
from cxrprep.pipeline.inputs.decoding import compute_next, decode_rows
from cxrprep.pipeline.inputs.file_overrides import Notify, TrainingImages, find_overrides
from cxrprep.pipeline.inputs.items import Item, by_path, list_items
from cxrprep.pipeline.readers.options import ReadSettings
from cxrprep.pipeline.scan.contents import fill_from_headers, not_images, read_contents
from cxrprep.pipeline.scan.files import is_document
from cxrprep.pipeline.scan.options import ScanOptions
from cxrprep.pipeline.scan.overrides import EXCLUDE, EXCLUDED
from cxrprep.pipeline.scan.result import ScanResult
from cxrprep.pipeline.sources import folder

_FILES_AT_ONCE = 128
_SCAN = ScanOptions(unlabelled=True, given_ids_only=True)


@dataclass(frozen=True)
class Extracted:
    """One picture's features as the cache would hold them, or why there are none."""

    path: Path
    frame: int | None
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    error: str | None = None


class _File(NamedTuple):
    root: Path
    items: Sequence[Item]
    cells: Mapping[Item, Mapping[str, Any]]
    """What override tables say of the items."""
    refusal: str | None
    """Why its content is not that of an image, if it is not."""


def features_from_files(
    recipes: Sequence[Recipe],
    paths: Sequence[Path],
    *,
    features: Features = (),
    images: pd.DataFrame | None = None,
    note: Notify = warnings.warn,
) -> Iterator[Extracted]:
    """Compute the features of files and folders, found and read just as a build would.

    Parameters
    ----------
    recipes : sequence of Recipe
        The versions of the features to compute.
    paths : sequence of Path
        Image files, and folders to be scanned.
    features : str, callable or sequence of them
        The code of those features that are the user's own.
    images : DataFrame, optional
        A run's manifest. A file with the bytes of one of its images is read with the same overrides, unless a
        table now says otherwise.
    note : callable
        Told whatever the user must know about the reading.

    Yields
    ------
    Extracted
        Each picture in order, with its arrays or its error.
    """
    extractors = [Extractor.from_recipe(recipe, listed_features(features)) for recipe in recipes]
    if any(extractor.hide_lungs == "masks" for extractor in extractors):
        raise InputError("This model saw images whose lungs were hidden by masks, and raw files have none.")
    if corrections := corrections_since(recipes):
        note(
            "This run was trained on images from an earlier reader. These files are read with the corrections "
            f"made since: {'; '.join(corrections)}. Build and train again if the training images had any of those."
        )
    files, trained = _files(paths, note), TrainingImages(pd.DataFrame() if images is None else images)
    recalled: list[Item] = []

    def read(file: _File) -> list[Extracted]:
        if file.refusal and os.path.isfile(path := file.root / file.items[0].path):
            return [Extracted(path, None, error=file.refusal)]
        results: list[Extracted] = []
        for payload in payloads(str(file.root), file.items):
            content, items = payload.content(), []
            for item in payload.items:
                items.append(trained.as_trained(item, content)._replace(**file.cells[item]))
                if items[-1] != item:
                    recalled.append(item)
            results += extract_payload(file.root, payload._replace(items=items), extractors)
        return sorted(results, key=lambda each: each.frame or 0)

    limit_threads()
    with ThreadPoolExecutor(usable_cores()) as pool:
        while batch := list(itertools.islice(files, _FILES_AT_ONCE)):
            with threadpoolctl.threadpool_limits(1, "blas"):
                results = list(pool.map(read, batch))
            yield from itertools.chain.from_iterable(results)
    if recalled:
        note(f"Read {counted(len(recalled), 'image')} with the same overrides as in training.")


def _files(paths: Sequence[Path], notify: Notify) -> Iterator[_File]:
    for name in map(str, paths):
        if printable(name) != name:  # A table cannot hold it where pyarrow is installed.
            raise InputError(f"The path {printable(name)} is not UTF-8. Rename it.")
    for is_folder, group in itertools.groupby(map(Path, paths), Path.is_dir):
        if is_folder:
            for root in group:
                yield from _from_folder(root, notify)
        else:
            yield from _from_paths(list(dict.fromkeys(map(str, group))), notify)


def _from_folder(root: Path, notify: Notify) -> Iterator[_File]:
    """Return a folder's files. What a build would leave out gets no row."""
    found = folder.scan(root.absolute(), _SCAN)
    items = _items(found)
    overridden = list(zip(items, find_overrides(root, items, notify), strict=True))
    left_out = {path: reason for path, reason in found.left_out if not is_document(path)}
    left_out |= {item.path: EXCLUDED for item, cells in overridden if cells.get(EXCLUDE)}
    if left_out:
        notify(
            f"Left out {counted(len(left_out), 'file')} of {root}, such as {': '.join(min(left_out.items()))}."
        )
    if not items:
        raise InputError(f"There is no image in {root}.")
    return _by_file(root, [(item, cells) for item, cells in overridden if not cells.get(EXCLUDE)], {})


def _from_paths(paths: Sequence[str], notify: Notify) -> Iterator[_File]:
    """Return every one of these files. Its folder and name never rule one out, but its content may."""
    contents = read_contents(paths, Path(), _SCAN)
    refusals, places = not_images(contents, _SCAN), {path: place for place, path in enumerate(paths)}
    rows = pd.DataFrame({"path": [path for path in paths if path not in refusals]}, dtype=str)
    items = _items(fill_from_headers(rows, Path(), _SCAN, contents)) + list_items({"path": list(refusals)})
    items.sort(key=lambda item: places[item.path])
    return _by_file(Path(), list(zip(items, find_overrides(Path(), items, notify), strict=True)), refusals)


def _items(found: ScanResult) -> list[Item]:
    rows = pd.DataFrame(found.rows)
    return list_items({str(name): rows[name].tolist() for name in rows}) if len(rows) else []


def _by_file(
    root: Path, overridden: Sequence[tuple[Item, Mapping[str, str]]], refusals: Mapping[str, str]
) -> Iterator[_File]:
    overrides = {}
    for item, cells in overridden:
        fields: dict[str, Any] = {name: cell for name, cell in cells.items() if name != EXCLUDE}
        overrides[item._replace(**fields)] = fields
    return (_File(root, items, overrides, refusals.get(items[0].path)) for items in by_path(overrides))


def extract_payload(root: Path, payload: Payload, extractors: Sequence[Extractor]) -> Iterator[Extracted]:
    """Yield the features of each row of a payload, decoding once for each way of reading that they have."""
    groups: dict[ReadSettings, list[Extractor]] = {}
    for extractor in extractors:
        groups.setdefault(extractor.reading, []).append(extractor)
    readers = [(decode_rows(payload, reading), group) for reading, group in groups.items()]
    content = payload.content()
    for item in payload.items:
        arrays: dict[str, NDArray[Any]] = {}
        failure = None
        for pictures, group in readers:  # Every reader takes its turn, to stay in step with the rows.
            computed = compute_next(pictures, group, item.digest(content))
            arrays |= {
                extractor.name: array for extractor, array in zip(group, computed.arrays, strict=False)
            }
            failure = failure or computed.failure or None
        yield Extracted(root / item.path, item.request.frame, {} if failure else arrays, failure)
