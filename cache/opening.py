"""From names to a dataset: one that was built, several pooled, or one of the papers' cohorts."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from cxrprep.cache.backends import Backend, open_backend, read_records
from cxrprep.cache.dataset import Dataset
from cxrprep.manifests import cohorts
from cxrprep.manifests.errors import CacheError, InputError
from cxrprep.manifests.wording import one_of


def list_datasets(cache: str | os.PathLike[str]) -> list[str]:
    """Return the names of the datasets in a cache folder or pack.

    Parameters
    ----------
    cache : str or path
        A cache folder or a pack.

    Returns
    -------
    list of str
        Sorted. Cohorts are drawn when they are opened, and are not among them.

    Raises
    ------
    CacheError
        If there is no cache there.

    Examples
    --------
    >>> list_datasets("cxr-cache")
    ['demo']
    """
    return open_backend(cache).names()


def open_dataset(cache: str | os.PathLike[str], name: str, *more: str) -> Dataset:
    """Open a dataset or a cohort in a cache folder or pack. Several names are pooled, in that order.

    Parameters
    ----------
    cache : str or path
        A cache folder or a pack.
    name, *more : str
        The names of built datasets, or of the papers' cohorts.

    Returns
    -------
    Dataset
        The images that could be read. No pixels are loaded until an array is indexed.

    Raises
    ------
    CacheError
        If the cache or a dataset is absent or damaged, or has a later format.

    Examples
    --------
    >>> data = open_dataset("cxr-cache", "demo")
    >>> data["mf"][[3, 1]].shape
    (2, 3, 224, 224)
    """
    return Dataset.pool(open_each(open_backend(cache), (name, *more)))


def open_each(
    backend: Backend, names: Sequence[str] = (), lists: Mapping[str, Path] | None = None
) -> list[Dataset]:
    """Open each named dataset or cohort by itself; without names, every dataset that was built.

    A cohort that has given splits in ``lists`` is the images that they list, and is not drawn.
    """
    built = backend.names()
    return [
        _cohort(backend, name, lists or {})
        if name in cohorts.COHORTS and name not in built
        else Dataset(backend, name, read_records(backend, [name]))
        for name in dict.fromkeys(names or built)
    ]


def cohort_pool(backend: Backend, name: str) -> Dataset:
    """Return everything that a cohort is drawn from."""
    sources = cohorts.COHORTS[name].sources
    records = [record for record in read_records(backend) if record.listing.source in sources]
    full = {record.listing.source for record in records if not record.listing.trial}
    records = [record for record in records if not (record.listing.trial and record.listing.source in full)]
    if not records:
        raise CacheError(
            f"The {name} cohort is drawn from {', '.join(sources)}, and {backend.path} has none of them.\n"
            f"Start with: {backend.remedy({'source': sources[0]})}"
        )
    return Dataset(backend, name, records)


def _cohort(backend: Backend, name: str, lists: Mapping[str, Path]) -> Dataset:
    pool = cohort_pool(backend, name)
    if name in lists:
        if not len(rows := cohorts.listed(pool.manifest, lists[name])):
            built = one_of([record.name for record in pool.records])
            raise InputError(f"None of the images that {lists[name]} lists is in {built}.")
        return pool.take(rows)
    other = cohorts.COHORTS[name].apart_from
    apart_from = open_each(backend, [other], lists)[0].manifest if other and other in lists else None
    return pool.take(cohorts.draw(name, pool.manifest, apart_from).rows)
