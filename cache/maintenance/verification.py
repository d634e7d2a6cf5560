"""Read every cached row against its checksum, and name the ones that fail."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from cxrprep.cache.backends import open_backend
from cxrprep.cache.opening import open_each
from cxrprep.manifests.arguments import PathLike, one_or_many


@dataclass(frozen=True, kw_only=True)
class Fault:
    """One row that cannot be read."""

    dataset: str
    id: str
    key: str
    fault: str
    """``damaged``, or ``missing`` where its segment is lost or no build has reached it."""


@dataclass(kw_only=True)
class Verdict:
    """What `verify` found. The cache is sound if there are no faults."""

    rows: int = 0
    bytes: int = 0
    faults: list[Fault] = field(default_factory=list)
    unusable: list[str] = field(default_factory=list)
    """Why each broken segment cannot be opened. Once its rows are built again, gc removes it."""
    remedies: list[str] = field(default_factory=list)


def verify(
    cache: PathLike | None = None,
    datasets: str | Iterable[str] = (),
    *,
    announce: Callable[[str], None] = lambda key: None,
) -> Verdict:
    """Check the named datasets, or all. Damaged rows are marked, so that the next build computes them again.

    Parameters
    ----------
    cache : str or path, optional
        A cache folder or pack. By default ``$CXRPREP_CACHE``, else ``cxr-cache``.
    datasets : str or list of str, optional
        By default, every dataset that was built.
    announce : callable
        Is given each version's key before its rows are read.

    Returns
    -------
    Verdict
        The cache is sound if its ``faults`` are empty.

    Examples
    --------
    >>> verify("cxr-cache", "demo").faults
    []
    """
    backend = open_backend(cache)
    verdict = Verdict()
    checked: dict[str, set[str]] = {}
    for data in open_each(backend, one_or_many(datasets)):
        ids = data.column("id")
        for recipe in data.recipes():
            if recipe.key not in checked:
                announce(recipe.key)
                checked[recipe.key], unusable = backend.check(recipe)
                verdict.unusable += unusable
            array, entries = data[recipe.key], recipe.entries(data.identities)
            damaged = (i for i, entry in enumerate(entries) if entry in checked[recipe.key])
            faults = dict.fromkeys(array.missing(), "missing") | dict.fromkeys(damaged, "damaged")
            verdict.rows += len(data)
            verdict.bytes += len(data) * recipe.row_bytes
            for i in sorted(faults):
                verdict.faults.append(Fault(dataset=data.name, id=ids[i], key=recipe.key, fault=faults[i]))
            if faults and (remedy := array.remedy(faults)) not in verdict.remedies:
                verdict.remedies.append(remedy)
    return verdict
