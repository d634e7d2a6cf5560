"""From names to a dataset: one that was built, several pooled, or one of the papers' cohorts."""

import os
from collections.abc import Sequence

from cxrprep.cache.dataset import Dataset
from cxrprep.cache.records import Record
from cxrprep.cache.shelves import Shelf, open_shelf, read_records
from cxrprep.manifests import cohorts
from cxrprep.manifests.errors import CacheError


def list_datasets(cache: str | os.PathLike[str]) -> list[str]:
    """Return the names of the datasets in a cache folder or pack."""
    return open_shelf(cache).names()


def open_dataset(cache: str | os.PathLike[str], name: str, *more: str) -> Dataset:
    """Open a dataset or a cohort in a cache folder or pack. Several names are pooled, in that order.

    Examples
    --------
    >>> data = open_dataset("cxr-cache", "bimcv")  # doctest: +SKIP
    >>> data["mf"][[3, 1]].shape  # doctest: +SKIP
    (2, 3, 224, 224)
    """
    return Dataset.pool(open_each(open_shelf(cache), (name, *more)))


def open_each(shelf: Shelf, names: Sequence[str] = ()) -> list[Dataset]:
    """Open each named dataset or cohort by itself; without names, every dataset that was built."""
    built = shelf.names()
    return [
        _cohort(shelf, name)
        if name in cohorts.COHORTS and name not in built
        else Dataset(shelf, name, read_records(shelf, [name]))
        for name in dict.fromkeys(names or built)
    ]


def cohort_pool(shelf: Shelf, name: str) -> Dataset:
    """Return everything that a cohort is drawn from."""
    sources = cohorts.COHORTS[name].sources
    records: list[Record] = [record for record in read_records(shelf) if record.listing.source in sources]
    full = {record.listing.source for record in records if not record.listing.trial}
    records = [record for record in records if not (record.listing.trial and record.listing.source in full)]
    if not records:
        raise CacheError(
            f"the {name} cohort is drawn from {', '.join(sources)}, and {shelf.path} has none of them.\n"
            f"Start with: cxrprep build --source {sources[0]}"
        )
    return Dataset(shelf, name, records)


def _cohort(shelf: Shelf, name: str) -> Dataset:
    pool = cohort_pool(shelf, name)
    return pool.take(cohorts.draw(name, pool.manifest).rows)
