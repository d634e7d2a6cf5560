"""Read every cached row against its checksum, and name the ones that fail."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from cxrprep.cache.opening import open_each
from cxrprep.cache.shelves import open_shelf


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
    cache: str | os.PathLike[str],
    names: Sequence[str] = (),
    announce: Callable[[str], None] = lambda key: None,
) -> Verdict:
    """Check the named datasets, or all. Damaged rows are marked, so that the next build computes them again."""
    shelf = open_shelf(cache)
    verdict = Verdict()
    checked: dict[str, set[str]] = {}
    for data in open_each(shelf, names):
        ids = data.column("id")
        for recipe in data.recipes():
            if recipe.key not in checked:
                announce(recipe.key)
                checked[recipe.key], unusable = shelf.check(recipe)
                verdict.unusable += unusable
            array = data.array(recipe.feature, recipe.key)
            damaged = (
                i for i, entry in enumerate(recipe.entries(data.identities)) if entry in checked[recipe.key]
            )
            faults = dict.fromkeys(array.missing(), "missing") | dict.fromkeys(damaged, "damaged")
            verdict.rows += len(data)
            verdict.bytes += len(data) * recipe.row_bytes
            verdict.faults += [
                Fault(dataset=data.name, id=ids[i], key=recipe.key, fault=faults[i]) for i in sorted(faults)
            ]
            if faults and (remedy := array.remedy(faults)) not in verdict.remedies:
                verdict.remedies.append(remedy)
    return verdict
