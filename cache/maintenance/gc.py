"""Find and remove what no dataset uses: superseded rows, broken segments and the leftovers of killed jobs."""

import contextlib
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from cxrprep.cache import layout, leases, outputs, ownership
from cxrprep.cache.backends import CacheFolder, open_backend, read_records
from cxrprep.cache.commands import command
from cxrprep.cache.files import PARTIAL, final_name
from cxrprep.cache.records import UNSEEN, DatasetFiles, DatasetRecord
from cxrprep.cache.segments import Segment
from cxrprep.cache.store import Store
from cxrprep.manifests.arguments import PathLike, one_or_many
from cxrprep.manifests.errors import CacheError
from cxrprep.manifests.wording import counted


@dataclass(frozen=True, kw_only=True)
class Garbage:
    """Something that can go, or with no ``remove`` something that has to stay for now."""

    path: Path
    what: str
    bytes: int = 0
    remove: Callable[[], None] | None = None


def gc(
    cache: PathLike | None = None,
    datasets: str | Iterable[str] = (),
    *,
    forget: str | Iterable[str] = (),
    dry_run: bool = False,
    show: Callable[[Sequence[Garbage]], None] = lambda found: None,
) -> list[Garbage]:
    """Find the garbage among the named datasets' stores, or in the whole cache; show it; then remove it.

    It refuses to run beside a build. Readers may go on: rows that are still in use move to new segments, where
    readers find them.

    Parameters
    ----------
    cache : str or path, optional
        A cache folder. By default ``$CXRPREP_CACHE``, else ``cxr-cache``.
    datasets : str or list of str, optional
        The datasets whose stores to look in; by default, all stores.
    forget : str or list of str, optional
        Datasets, and keys of versions, that are no longer wanted.
    dry_run : bool
        Remove nothing.
    show : callable
        Is given the garbage before any is removed.

    Returns
    -------
    list of Garbage
        The ``path``, ``what`` it is and the ``bytes`` of each piece.

    Examples
    --------
    >>> gc("cxr-cache", forget="demo", dry_run=True)[0].what
    'the dataset demo'
    """
    backend, names, forget = open_backend(cache), one_or_many(datasets), one_or_many(forget)
    if not isinstance(backend, CacheFolder):
        raise CacheError(f"{backend.path} is a pack, which cannot be changed. Give a cache folder.")
    with contextlib.nullcontext() if dry_run else leases.hold(backend.path, "gc"):
        records = read_records(backend)
        chosen = read_records(backend, names) if names else records
        found = list(_forgotten(backend.path, chosen, forget))
        limit = {version.recipe.key for record in chosen for version in record.versions} if names else None
        changed = {record.name: _without(record, forget) for record in chosen}
        kept = [changed.get(record.name, record) for record in records if record.name not in forget]
        found += _leftovers(backend.path)
        for folder in sorted(layout.store_folder(backend.path).glob("*")):
            if outputs.KEY.fullmatch(folder.name) and (limit is None or folder.name in limit):
                found += _superseded(backend.path, folder, kept)
        show(found)
        if not dry_run:
            for garbage in found:
                if garbage.remove:
                    garbage.remove()
            for record in kept:
                DatasetFiles(backend.path, record.name).merge_outcomes(keep=record.listing.stamps)
        return found


def _without(record: DatasetRecord, keys: Sequence[str]) -> DatasetRecord:
    return replace(record, versions=[each for each in record.versions if each.recipe.key not in keys])


def _forgotten(cache: Path, records: Sequence[DatasetRecord], forget: Sequence[str]) -> Iterator[Garbage]:
    unknown = set(forget)
    for record in records:
        files = DatasetFiles(cache, record.name)
        keys = [version.recipe.key for version in record.versions]
        unknown -= {record.name, *keys}
        if record.name in forget:
            yield from _whole_folder(files.folder, outputs.RECORDS, f"the dataset {record.name}")
            continue
        for key in keys:
            if key in forget:
                what = f"the version {key} of {record.name}"
                yield Garbage(path=files.folder, what=what, remove=partial(files.forget_version, key))
    if unknown:
        status = command("cxrprep status", {"cache": cache})
        raise CacheError(f"No dataset or version is called {', '.join(sorted(unknown))}. See: {status}")


def _size(files: Sequence[Path]) -> int:
    return sum(file.lstat().st_size for file in files)


def _delete(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _whole_folder(folder: Path, kind: outputs.Kind, what: str) -> Iterator[Garbage]:
    if files := ownership.own_files(folder, kind):
        remove = partial(ownership.remove, folder, kind)
        yield Garbage(path=folder, what=what, bytes=_size(files), remove=remove)


def _leftovers(cache: Path) -> Iterator[Garbage]:
    stale = [lease for lease in leases.list_leases(cache) if not leases.is_live(lease)]
    for top in (layout.store_folder(cache), layout.dataset_folder(cache)):
        stale += (path for path in top.rglob(f".*{PARTIAL}") if final_name(path.name) != path.name)
    for path in stale:
        files = ownership.files_below(path) if path.is_dir() and not path.is_symlink() else [path]
        if all(ownership.wrote(cache, outputs.CACHE, file) for file in files):
            remove = partial(_delete, path)
            yield Garbage(path=path, what="left by a killed job", bytes=_size(files), remove=remove)


def _superseded(cache: Path, folder: Path, records: Sequence[DatasetRecord]) -> Iterator[Garbage]:
    users = [(r, v.recipe) for r in records for v in r.versions if v.recipe.key == folder.name]
    if not users:
        yield from _whole_folder(folder, outputs.STORE, "a version that no dataset uses")
        return
    if unfinished := [record.name for record, _ in users if UNSEEN in record.outcomes]:
        # Until their files have been read, any row here may turn out to be theirs.
        yield Garbage(path=folder, what=f"kept whole until the build of {', '.join(unfinished)} is finished")
        return
    recipe = users[0][1]
    identities = (outcome.identity for record, _ in users for outcome in record.outcomes if outcome.identity)
    wanted = set(recipe.entries(identities))
    store = Store(cache, recipe)
    for segment in reversed(store.segments()):  # Of two rows of one image, readers use the later.
        entries = segment.block.entries
        rows = {entry: row for row, entry in enumerate(entries) if entry in wanted}
        wanted.difference_update(rows)
        if dead := len(entries) - len(rows):
            yield Garbage(
                path=segment.folder,
                what=f"{dead:,} superseded of {counted(len(entries), 'row')}",
                bytes=dead * recipe.row_bytes,
                remove=partial(_rewrite, store, segment, sorted(rows.values())),
            )
    for broken in store.broken:
        yield from _whole_folder(broken, outputs.SEGMENT, "a broken segment")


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
                    values = buffer.view(recipe.dtype).reshape(recipe.shape)
                    writer.append(block.entries[row], values, facts[row])
            if len(writer):
                writer.publish(segment.versions)
        finally:
            writer.discard()
    ownership.remove(segment.folder, outputs.SEGMENT)
