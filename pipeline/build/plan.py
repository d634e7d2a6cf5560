"""Work out what a build has to do, without writing to the cache or opening an image."""

import dataclasses
import heapq
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from cxrprep.cache import layout, ownership
from cxrprep.cache.backends import is_pack
from cxrprep.cache.outputs import CACHE
from cxrprep.cache.records import UNSEEN, DatasetFiles, Listing, Outcome
from cxrprep.cache.segments import MAX_ROWS
from cxrprep.cache.store import Store
from cxrprep.manifests import cohorts
from cxrprep.manifests.columns import MASK
from cxrprep.manifests.errors import CacheError, InputError
from cxrprep.manifests.sampling import in_turn
from cxrprep.pipeline.build.job import Job
from cxrprep.pipeline.extract import Extractor, extractors_for
from cxrprep.pipeline.inputs import items
from cxrprep.pipeline.inputs.datasets import default_name, scan_source
from cxrprep.pipeline.inputs.items import Item
from cxrprep.pipeline.scan.patients import pseudonyms_of_given_ids
from cxrprep.pipeline.sources import SOURCES

_SMALLEST_BATCH = 4
_TAIL = 64
"""The last batches are about this fraction of a worker's rows, and so is the time that it may stand idle."""


@dataclass(kw_only=True)
class BuildPlan:
    """A dataset as it lies on disk now, beside what the cache has of it."""

    job: Job
    source: str
    root: Path
    records: DatasetFiles
    previous: Listing | None
    columns: Mapping[str, Sequence[str]]
    left_out: Sequence[tuple[str, str]]
    """Paths that are not part of the dataset, each with the reason."""
    notes: Sequence[str]
    extractors: Sequence[Extractor]
    stores: Sequence[Store]
    items: Sequence[Item]

    def listing(self) -> Listing:
        """Return the listing that this build stands for."""
        return Listing(
            source=self.source,
            options=self.job.listing_options(self.root, self.records.name),
            trial=self.job.limit is not None,
            columns=self.columns,
            stamps=[item.stamp for item in self.items],
        )

    def restamp(self) -> None:
        """Notice files that have changed since the plan was made."""
        self.items = items.stamp(str(self.root), self.items)

    def own_rows(self) -> Sequence[int]:
        """Return this share's rows. Files are assigned in turn, whatever is cached, so jobs need not confer."""
        index, count = self.job.part
        if count == 1:
            return range(len(self.items))
        turn = {path: i % count for i, path in enumerate(sorted({item.path for item in self.items}))}
        return [row for row, item in enumerate(self.items) if turn[item.path] == index]

    def unfinished(self, *, inspect: bool = False) -> dict[int, Outcome]:
        """Return this share's rows that lack a feature or have failed, each with its last outcome."""
        known = self.records.outcomes()
        outcomes = {row: known.get(self.items[row].stamp, UNSEEN) for row in self.own_rows()}
        lacking = {row for row, outcome in outcomes.items() if outcome.failure}
        for store in self.stores:
            cached = store.entries(inspect=inspect)
            entries = store.recipe.entries(outcome.identity for outcome in outcomes.values())
            lacking.update(row for row, entry in zip(outcomes, entries, strict=True) if entry not in cached)
        return {row: outcomes[row] for row in sorted(lacking)}

    def reasons(self) -> dict[str, int]:
        """Return the number of paths left out for each reason."""
        return dict(Counter(reason for _, reason in self.left_out).most_common())

    def labels(self) -> dict[str, int]:
        """Return the number of rows with each label."""
        return dict(Counter(self.columns["label"]).most_common())


def make_plan(job: Job, *, remember: bool = True) -> BuildPlan:
    """Scan the source. With ``remember``, slow scans leave their findings in the cache."""
    cache = job.cache.absolute()
    extractors = extractors_for(job.feature_names(), job.settings)
    name = default_name(job.source) if job.name is None else job.name
    if job.name is not None or name not in SOURCES:
        layout.check_name(name)
        if name in cohorts.COHORTS:
            raise InputError(f"{name} is the name of one of the papers' cohorts. Choose another --name.")
    if is_pack(cache):
        raise CacheError(
            f"{cache} is {'a file' if cache.is_file() else 'a Zarr group'}. "
            "A pack can be read but not built into: give a cache folder as --cache."
        )
    ownership.require_free(cache, CACHE)
    if remember and cache.exists():  # A new folder is made only once the scan has found something.
        layout.create(cache)
    memo = cache / layout.MEMO / "scans" if layout.is_cache(cache) or remember else None
    scan = scan_source(job.source, job.root, dataclasses.replace(job.scan, memo=memo, workers=job.workers))
    columns = {str(column): scan.manifest[column].tolist() for column in scan.manifest}
    columns |= pseudonyms_of_given_ids(columns)
    if job.settings.get("hide_lungs") == "masks" and not any(columns.get(MASK, ())):
        raise InputError(
            "--hide-lungs masks needs lung masks, and no image has one. See: cxrprep build --help"
        )

    records = DatasetFiles(cache, name)
    if job.limit is not None:
        # Each class from its start, so that a trial has them all and opens few archives.
        rows = sorted(in_turn(columns["label"])[: job.limit])
        columns = {column: [values[row] for row in rows] for column, values in columns.items()}
        records = _trial_records(cache, records.name)
    return BuildPlan(
        job=job,
        source=scan.source,
        root=scan.root,
        records=records,
        previous=_previous(records),
        columns=columns,
        left_out=list(zip(scan.left_out["path"], scan.left_out["reason"], strict=True)),
        notes=scan.notes,
        extractors=extractors,
        stores=[Store(cache, extractor.recipe()) for extractor in extractors],
        items=items.stamp(str(scan.root), items.list_items(columns)),
    )


def _previous(records: DatasetFiles) -> Listing | None:
    try:
        return records.listing()
    except (FileNotFoundError, CacheError):
        return None


def _trial_records(cache: Path, name: str) -> DatasetFiles:
    """Return where a trial goes: never over a whole dataset, nor over one whose listing is too damaged to tell."""
    for candidate in (name, f"{name}-trial"):
        layout.check_name(candidate)
        records = DatasetFiles(cache, candidate)
        if not records.exists() or ((listing := _previous(records)) and listing.trial):
            return records
    raise InputError(
        f"A trial would replace the dataset {name} or {name}-trial, and neither is known to be a trial. "
        "Give it another --name."
    )


def batches(todo: Sequence[Item], workers: int) -> Iterator[list[Item]]:
    """Split work into tasks that never divide a file, and divide an archive only to keep workers busy.

    Early tasks are large, for few files in the cache. Later ones shrink, so that the workers end together.
    """
    left = len(todo)
    smallest = max(_SMALLEST_BATCH, left // (workers * _TAIL))
    batch: list[Item] = []
    for rows in _pieces(todo, workers):
        batch += rows
        size = left if workers == 1 else max(smallest, left * 2 // (workers * 3))
        if len(batch) >= min(size, MAX_ROWS):
            yield batch
            left -= len(batch)
            batch = []
    if batch:
        yield batch


def _pieces(todo: Sequence[Item], workers: int) -> Iterator[list[Item]]:
    """Yield each file's rows, the most first. An archive is cut up if it would overfill the idlest worker's share.

    Each piece inflates its whole archive, to reach the checksum. That costs a few percent of building all of it.
    """
    loads = [0] * min(workers, len(todo))
    for rows in sorted(items.by_path(todo), key=len, reverse=True):
        if not rows[0].member:
            yield rows
            continue
        room = max(len(todo) / workers - loads[0], _SMALLEST_BATCH)
        count = max(round(len(rows) / room), 1)
        for piece in (rows[first::count] for first in range(count)):
            heapq.heapreplace(loads, loads[0] + len(piece))
            yield piece
