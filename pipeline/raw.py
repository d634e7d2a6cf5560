"""Features straight from files, with no cache: what prediction feeds to a trained model."""

import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import joblib
import pandas as pd
import threadpoolctl
from numpy.typing import NDArray

from cxrprep.cache.recipes import Recipe
from cxrprep.manifests.errors import InputError
from cxrprep.pipeline.build.containers import Payload, Pictures, payloads
from cxrprep.pipeline.build.items import Item, by_path, list_items
from cxrprep.pipeline.extract import Extractor, extract, reason_for
from cxrprep.pipeline.sources.contents import complete
from cxrprep.pipeline.sources.options import ScanOptions
from cxrprep.pipeline.sources.scan import scan_source

_FILES_AT_ONCE = 128


@dataclass(frozen=True)
class Extracted:
    """One picture's features as the cache would hold them, or why there are none."""

    path: Path
    frame: int | None
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    error: str | None = None


def features_from_files(recipes: Sequence[Recipe], paths: Sequence[Path]) -> Iterator[Extracted]:
    """Yield every picture of these files and folders in order, found and read just as a build would."""
    extractors = [Extractor.from_recipe(recipe) for recipe in recipes]
    if any(extractor.hide_lungs == "masks" for extractor in extractors):
        raise InputError("this model saw images whose lungs were hidden by masks, and raw files have none.")
    files = _files(paths)

    def read(root: Path, items: Sequence[Item]) -> list[Extracted]:
        return [
            each
            for payload in payloads(str(root), items)
            for each in extract_payload(root, payload, extractors)
        ]

    with ThreadPoolExecutor(joblib.cpu_count()) as pool:
        while batch := list(itertools.islice(files, _FILES_AT_ONCE)):
            with threadpoolctl.threadpool_limits(1, "blas"):
                results = list(pool.map(read, *zip(*batch, strict=True)))
            yield from itertools.chain.from_iterable(results)


def _files(paths: Sequence[Path]) -> Iterator[tuple[Path, list[Item]]]:
    for is_folder, group in itertools.groupby(map(Path, paths), Path.is_dir):
        if is_folder:
            tables = [
                (root, scan_source("folder", root, ScanOptions(unlabelled=True)).manifest) for root in group
            ]
        else:
            rows = pd.DataFrame({"path": list(dict.fromkeys(map(str, group)))}, dtype=str)
            tables = [(Path(), pd.DataFrame(complete(rows, Path(), ScanOptions(), listed=True).rows))]
        for root, table in tables:
            items = list_items({str(name): table[name].tolist() for name in table})
            yield from ((root, rows_of_file) for rows_of_file in by_path(items))


def extract_payload(root: Path, payload: Payload, extractors: Sequence[Extractor]) -> Iterator[Extracted]:
    """Yield the features of each row of a payload."""
    names = [extractor.name for extractor in extractors]
    pictures = Pictures(payload, extractors[0].reading)
    for item in payload.items:
        path, frame = root / item.path, item.request.frame
        try:
            arrays = dict(zip(names, extract(pictures.next(), extractors, seed=0), strict=True))
        except Exception as error:  # As in a build, one bad image fails alone.
            yield Extracted(path, frame, error=reason_for(error))
        else:
            yield Extracted(path, frame, arrays)
