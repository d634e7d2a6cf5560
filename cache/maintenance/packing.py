"""Choose what goes in a pack, and have it written."""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from cxrprep.cache.backends import open_backend
from cxrprep.cache.dataset import Dataset
from cxrprep.cache.opening import open_each
from cxrprep.cache.packs.pack import Pack
from cxrprep.cache.recipes import ADDED_FEATURES
from cxrprep.manifests.arguments import PathLike, one_or_many
from cxrprep.manifests.errors import CacheError


def pack(
    cache: PathLike | None = None,
    datasets: str | Iterable[str] = (),
    *,
    out: PathLike = "cxr-cache.h5",
    features: str | Iterable[str] = (),
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> list[Dataset]:
    """Write datasets to one HDF5 file or plain Zarr group, which appears whole or not at all.

    Parameters
    ----------
    cache : str or path, optional
        A cache folder or pack. By default ``$CXRPREP_CACHE``, else ``cxr-cache``.
    datasets : str or list of str, optional
        By default all. A cohort brings the datasets that it is drawn from.
    out : str or path
        A Zarr group if it ends in ``.zarr``, else an HDF5 file. It may replace an earlier pack, and nothing else.
    features : str or list of str, optional
        Keep only these features or keys, the sketch and the lung masks.
    progress : callable, optional
        Is given the bytes written and their total.

    Returns
    -------
    list of Dataset
        What was packed.

    Raises
    ------
    CacheError
        If a row is missing or damaged, or ``out`` holds anything but a pack.

    Examples
    --------
    >>> import zarr
    >>> packed = pack("cxr-cache", "demo", out="demo.zarr", features="cxr")
    >>> zarr.open_group("demo.zarr", mode="r")["demo/cxr"].shape
    (180, 224, 224)
    """
    out = Path(out)
    if out.suffix.lower() == ".zarr":  # Each library is slow to import.
        from cxrprep.cache.maintenance.zarr_writer import require_replaceable, write
    else:
        from cxrprep.cache.maintenance.hdf5_writer import require_replaceable, write

    require_replaceable(out)
    backend = open_backend(cache)
    opened = open_each(backend, one_or_many(datasets))
    records = {record.name: record for data in opened for record in data.records}
    if not records:
        build = backend.remedy({"source": "NAME"})
        raise CacheError(f"{backend.path} has no datasets to pack. Build one with: {build}")
    wanted = " ".join(one_or_many(features)).replace(",", " ").split()
    chosen = [_versions_to_pack(Dataset(backend, name, [records[name]]), wanted) for name in records]
    arrays = [data[recipe.key] for data in chosen for recipe in data.recipes()]
    for array in arrays:
        array.require_complete()
    done, total = 0, sum(len(array) * array.recipe.row_bytes for array in arrays)
    origin = backend.origin() if isinstance(backend, Pack) else backend.path
    with contextlib.closing(write(out, chosen, origin)) as steps:
        for size in steps:
            progress(done := done + size, total)
    return chosen


def _versions_to_pack(data: Dataset, features: Sequence[str]) -> Dataset:
    """Keep the versions asked for. One that is unfinished and superseded can never be finished, so it goes."""
    (record,) = data.records
    abandoned = {r.key for r in data.recipes() if record.successor(r) and data[r.key].missing()}
    versions = [v for v in record.versions if v.recipe.key in features or v.recipe.key not in abandoned]
    held = {name for version in versions for name in (version.recipe.feature, version.recipe.key)}
    if lacking := ", ".join(sorted(set(features) - held)):
        raise CacheError(f"{record.name} has no {lacking}. It has: {', '.join(sorted(held))}.")
    wanted = {*features, *ADDED_FEATURES} if features else held  # Training checks itself with them.
    versions = [v for v in versions if wanted & {v.recipe.feature, v.recipe.built_as, v.recipe.key}]
    return Dataset(data.backend, record.name, [replace(record, versions=versions)])
