"""Find and remove what no dataset uses: superseded rows, broken segments and the leftovers of killed jobs."""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from cxrprep.cache import layout, leases, segments
from cxrprep.cache.files import PARTIAL
from cxrprep.cache.records import UNSEEN, Record, Records
from cxrprep.cache.segments import Segment
from cxrprep.cache.shelves import open_folder, read_records
from cxrprep.cache.store import Store
from cxrprep.manifests.errors import CacheError


@dataclass(frozen=True, kw_only=True)
class Garbage:
    """Something that can go, or with no ``remove`` something that has to stay for now."""

    path: Path
    what: str
    bytes: int = 0
    remove: Callable[[], None] | None = None


def collect(
    cache: str | os.PathLike[str],
    names: Sequence[str] = (),
    *,
    forget: Sequence[str] = (),
    dry_run: bool = False,
    show: Callable[[Sequence[Garbage]], None] = lambda found: None,
) -> list[Garbage]:
    """Find the garbage among the named datasets' stores, or in the whole cache; show it; then remove it.

    ``forget`` names datasets, and keys of feature versions, that are no longer wanted. Refuses to run beside
    a build. Readers may go on: rows that are still in use move to new segments, where readers find them.
    """
    shelf = open_folder(cache)
    with contextlib.nullcontext() if dry_run else leases.hold(shelf.path, "gc"):
        records = read_records(shelf)
        chosen = read_records(shelf, names) if names else records
        found = list(_forgotten(shelf.path, chosen, forget))
        limit = {version.recipe.key for record in chosen for version in record.versions} if names else None
        chosen_names = {record.name for record in chosen}
        kept = [
            _without(record, forget if record.name in chosen_names else ())
            for record in records
            if record.name not in forget
        ]
        found += _leftovers(shelf.path)
        for folder in sorted(layout.store_folder(shelf.path).glob("*")):
            if layout.KEY.fullmatch(folder.name) and (limit is None or folder.name in limit):
                found += _superseded(shelf.path, folder, kept)
        show(found)
        if not dry_run:
            for garbage in found:
                if garbage.remove:
                    garbage.remove()
            for record in kept:
                Records(shelf.path, record.name).merge_outcomes(keep=record.listing.stamps)
        return found


def _without(record: Record, keys: Sequence[str]) -> Record:
    return replace(
        record, versions=[version for version in record.versions if version.recipe.key not in keys]
    )


def _forgotten(cache: Path, records: Sequence[Record], forget: Sequence[str]) -> Iterator[Garbage]:
    unknown = set(forget)
    for record in records:
        files = Records(cache, record.name)
        keys = [version.recipe.key for version in record.versions]
        unknown -= {record.name, *keys}
        if record.name in forget:
            yield _whole(files.folder, f"the dataset {record.name}")
            continue
        for key in keys:
            if key in forget:
                what = f"the version {key} of {record.name}"
                yield Garbage(path=files.folder, what=what, remove=partial(files.forget_version, key))
    if unknown:
        raise CacheError(f"no dataset or version is called {', '.join(sorted(unknown))}. See: cxrprep status")


def _size(path: Path) -> int:
    return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())


def _delete(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _whole(folder: Path, what: str) -> Garbage:
    return Garbage(path=folder, what=what, bytes=_size(folder), remove=partial(segments.remove, folder))


def _leftovers(cache: Path) -> Iterator[Garbage]:
    stale = [lease for lease in leases.lease_folder(cache).glob("*@*@*@*") if not leases.is_live(lease)]
    for top in (layout.store_folder(cache), layout.dataset_folder(cache)):
        stale += top.rglob(f".*{PARTIAL}")
    for path in stale:
        yield Garbage(
            path=path, what="left by a killed job", bytes=_size(path), remove=partial(_delete, path)
        )


def _superseded(cache: Path, folder: Path, records: Sequence[Record]) -> Iterator[Garbage]:
    users = [(r, v.recipe) for r in records for v in r.versions if v.recipe.key == folder.name]
    if not users:
        yield _whole(folder, "a version that no dataset uses")
        return
    if unfinished := [record.name for record, _ in users if UNSEEN in record.outcomes]:
        # Until their files have been read, any row here may turn out to be theirs.
        yield Garbage(path=folder, what=f"kept whole until the build of {', '.join(unfinished)} is finished")
        return
    recipe = users[0][1]
    wanted = set(recipe.entries(outcome.identity for record, _ in users for outcome in record.outcomes)) - {
        ""
    }
    store = Store(cache, recipe)
    for segment in reversed(store.segments()):  # Of two rows of one image, readers use the later.
        entries = segment.block.entries
        rows = {entry: row for row, entry in enumerate(entries) if entry in wanted}
        wanted.difference_update(rows)
        if dead := len(entries) - len(rows):
            yield Garbage(
                path=segment.folder,
                what=f"{dead:,} superseded of {len(entries):,} rows",
                bytes=dead * recipe.row_bytes,
                remove=partial(_rewrite, store, segment, sorted(rows.values())),
            )
    for broken in store.broken:
        yield _whole(broken, "a broken segment")


def _rewrite(store: Store, segment: Segment, rows: Sequence[int]) -> None:
    """Publish the rows still in use as a new segment, and only then remove the old one."""
    recipe, block = store.recipe, segment.block
    if rows:
        facts = block.facts()
        buffer = np.empty(recipe.row_bytes, np.uint8)
        writer = store.writer()
        try:
            for row in rows:
                if block.read(row, buffer):  # A damaged row is dropped, and the next build computes it.
                    writer.append(
                        block.entries[row], buffer.view(recipe.dtype).reshape(recipe.shape), facts[row]
                    )
            if len(writer):
                writer.publish(segment.versions)
        finally:
            writer.discard()
    segments.remove(segment.folder)
