"""Work out what a build has to do, without writing to the cache or opening an image."""

import dataclasses
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from cxrprep.cache import layout
from cxrprep.cache.records import UNSEEN, Listing, Outcome, Records
from cxrprep.cache.segments import MAX_ROWS
from cxrprep.cache.store import Store
from cxrprep.manifests import cohorts
from cxrprep.manifests.columns import MASK
from cxrprep.manifests.errors import CacheError, InputError
from cxrprep.pipeline.build import items
from cxrprep.pipeline.build.items import Item
from cxrprep.pipeline.build.job import Job
from cxrprep.pipeline.extract import Extractor, extractors_for

_SMALLEST_BATCH = 4
_TAIL = 64
"""The last batches are about this fraction of a worker's share, and so is the time that it may stand idle."""


@dataclass(kw_only=True)
class Plan:
    """A dataset as it lies on disk now, beside what the cache has of it."""

    job: Job
    source: str
    root: Path
    records: Records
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
            command=self.job.command(self.root, self.records.name),
            trial=self.job.limit is not None,
            columns=self.columns,
            stamps=[item.stamp for item in self.items],
        )

    def restamp(self) -> None:
        """Notice files that have changed since the plan was made."""
        self.items = items.stamp(str(self.root), self.items)

    def own_rows(self) -> Sequence[int]:
        """Return this part's rows. Files are dealt out in turn, whatever is cached, so parts need not confer."""
        index, count = self.job.part
        if count == 1:
            return range(len(self.items))
        turn = {path: i % count for i, path in enumerate(sorted({item.path for item in self.items}))}
        return [row for row, item in enumerate(self.items) if turn[item.path] == index]

    def unfinished(self, *, inspect: bool = False) -> dict[int, Outcome]:
        """Return this part's rows that lack a feature or have failed, each with its last outcome."""
        known = self.records.outcomes()
        outcomes = {row: known.get(self.items[row].stamp, UNSEEN) for row in self.own_rows()}
        lacking = {row for row, outcome in outcomes.items() if outcome.failure}
        for store in self.stores:
            filed = store.entries(inspect=inspect)
            entries = store.recipe.entries(outcome.identity for outcome in outcomes.values())
            lacking.update(row for row, entry in zip(outcomes, entries, strict=True) if entry not in filed)
        return {row: outcomes[row] for row in sorted(lacking)}

    def reasons(self) -> dict[str, int]:
        """Return the number of paths left out for each reason."""
        return dict(Counter(reason for _, reason in self.left_out).most_common())

    def labels(self) -> dict[str, int]:
        """Return the number of rows with each label."""
        return dict(Counter(self.columns["label"]).most_common())


def make_plan(job: Job, *, remember: bool = True) -> Plan:
    """Scan the source. With ``remember``, slow scans leave their findings in the cache."""
    from cxrprep.pipeline.sources.scan import scan_source  # pandas loads while the workers get ready.

    cache = job.cache.absolute()
    extractors = extractors_for(job.feature_names(), job.settings)
    if job.name is not None:
        layout.check_name(job.name)
        if job.name in cohorts.COHORTS:
            raise InputError(f"{job.name} is the name of one of the papers' cohorts. Choose another --name.")
    if cache.is_file():
        raise CacheError(
            f"{cache} is a file. A pack can be read but not built into: give a folder as --cache."
        )
    memo = cache / layout.MEMO / "scans" if layout.is_cache(cache) or remember else None
    scan = scan_source(job.source, job.root, dataclasses.replace(job.scan, memo=memo, workers=job.workers))
    columns = {str(name): scan.manifest[name].tolist() for name in scan.manifest}
    if job.settings.get("hide_lungs") == "masks" and not any(columns.get(MASK, ())):
        raise InputError(
            "--hide-lungs masks needs lung masks, and no image has one. See: cxrprep build --help"
        )

    records = Records(cache, job.name or scan.source)
    previous = _previous(records)
    if job.limit is not None:
        rows = _sample(columns["label"], job.limit)
        columns = {name: [values[row] for row in rows] for name, values in columns.items()}
        if previous and not previous.trial:  # A trial must not take the place of the whole dataset.
            records = Records(cache, f"{records.name}-trial")
            previous = _previous(records)
    return Plan(
        job=job,
        source=scan.source,
        root=scan.root,
        records=records,
        previous=previous,
        columns=columns,
        left_out=list(zip(scan.left_out["path"], scan.left_out["reason"], strict=True)),
        notes=scan.notes,
        extractors=extractors,
        stores=[Store(cache, extractor.recipe()) for extractor in extractors],
        items=items.stamp(str(scan.root), items.list_items(columns)),
    )


def _previous(records: Records) -> Listing | None:
    try:
        return records.listing()
    except (FileNotFoundError, CacheError):
        return None


def _sample(labels: Sequence[str], limit: int) -> list[int]:
    """Take the classes in turn, each from its start, so that a trial has them all and opens few archives."""
    classes: dict[str, list[int]] = defaultdict(list)
    for row, label in enumerate(labels):
        classes[label].append(row)
    in_turn = (row for rows in itertools.zip_longest(*classes.values()) for row in rows if row is not None)
    return sorted(itertools.islice(in_turn, limit))


def batches(todo: Sequence[Item], workers: int) -> Iterator[list[Item]]:
    """Split work into tasks that never divide a file or archive.

    Early tasks are large, for few files in the cache. Later ones shrink, so that the workers end together.
    """
    left = len(todo)
    smallest = max(_SMALLEST_BATCH, left // (workers * _TAIL))
    batch: list[Item] = []
    for rows in sorted(items.by_path(todo), key=len, reverse=True):
        batch += rows
        share = left if workers == 1 else max(smallest, left * 2 // (workers * 3))
        if len(batch) >= min(share, MAX_ROWS):
            yield batch
            left -= len(batch)
            batch = []
    if batch:
        yield batch
