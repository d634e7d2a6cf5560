"""A dataset as training and users see it: a manifest, and arrays in the manifest's order."""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from cxrprep.cache.arrays import FeatureArray
from cxrprep.cache.commands import build_options
from cxrprep.cache.recipes import DIGEST_LENGTH, Recipe
from cxrprep.cache.records import Record
from cxrprep.cache.shelves import Shelf
from cxrprep.manifests.columns import DATASET
from cxrprep.manifests.errors import CacheError

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")


class Dataset:
    """Rows of one built dataset or of several. It stays as it was opened while later builds go on."""

    def __init__(
        self, shelf: Shelf, name: str, records: Sequence[Record], rows: Sequence[int] | None = None
    ) -> None:
        """``rows`` count through the records laid end to end. By default they are all that have not failed."""
        self.name = name
        self.shelf = shelf
        self.records = records
        if rows is None:
            outcomes = itertools.chain(*(record.outcomes for record in records))
            rows = [row for row, outcome in enumerate(outcomes) if not outcome.failure]
        self._rows = rows
        self._arrays: dict[str, FeatureArray] = {}

    @staticmethod
    def pool(parts: Sequence["Dataset"]) -> "Dataset":
        """Lay datasets of one cache end to end. A row that two of them share counts once."""
        if len(parts) == 1:
            return parts[0]
        named: dict[str, Record] = {}
        for record in (record for part in parts for record in part.records):
            if named.setdefault(record.name, record).listing != record.listing:
                raise CacheError(f"a build changed {record.name} while it was being opened. Open it again.")
        records = list(named.values())
        ends = itertools.accumulate(len(record.outcomes) for record in records)
        spans = {r.name: range(end - len(r.outcomes), end) for r, end in zip(records, ends, strict=True)}
        rows = dict.fromkeys(row for part in parts for row in part._select(lambda record: spans[record.name]))
        return Dataset(parts[0].shelf, "+".join(part.name for part in parts), records, list(rows))

    def _select(self, values_of: Callable[[Record], Iterable[T]]) -> list[T]:
        """Return a value for each row, given all of each record's."""
        values = list(itertools.chain(*map(values_of, self.records)))
        return list(map(values.__getitem__, self._rows))

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        features = ", ".join(dict.fromkeys(recipe.feature for recipe in self.recipes()))
        return f"<Dataset {self.name}: {len(self):,} images with {features}>"

    def __contains__(self, feature: str) -> bool:
        return bool(self.recipes(feature))

    def __getitem__(self, feature: str) -> FeatureArray:
        """Return the latest built version of a feature, or the version with this key."""
        return self.array(feature.partition("-")[0], feature if "-" in feature else None)

    @property
    def cache(self) -> Path:
        """The cache folder or pack."""
        return self.shelf.path

    @property
    def trial(self) -> bool:
        """Whether any of it was built with ``--limit``."""
        return any(record.listing.trial for record in self.records)

    def column(self, name: str) -> list[str]:
        """Return one column of the manifest, without the time that importing pandas takes."""
        return self._select(lambda record: _column(record, name))

    def failures(self) -> list[dict[str, str]]:
        """Return the rows of `failed`."""
        return [
            _names(record, row) | {"reason": outcome.failure}
            for record in self.records
            for row, outcome in enumerate(record.outcomes)
            if outcome.failure
        ]

    @functools.cached_property
    def manifest(self) -> "pd.DataFrame":
        """One row for each usable image, in array order. Every cell is text."""
        import pandas as pd

        names = dict.fromkeys(name for record in self.records for name in record.listing.columns)
        columns = {name: self.column(name) for name in names}
        if [record.name for record in self.records] != [self.name]:
            columns[DATASET] = self._select(lambda record: [record.name] * len(record.outcomes))
        return pd.DataFrame(columns, dtype=str)

    @functools.cached_property
    def failed(self) -> "pd.DataFrame":
        """The ``id``, ``path`` and ``reason`` of each image that could not be read."""
        import pandas as pd

        return pd.DataFrame(self.failures(), columns=["id", "path", "reason"], dtype=str)

    @functools.cached_property
    def identities(self) -> list[str]:
        """Each row's digest followed by its lung mask's, if it has one; empty until a build has read the row."""
        return self._select(lambda record: [outcome.identity for outcome in record.outcomes])

    @functools.cached_property
    def digests(self) -> list[str]:
        """A hash of each row's bytes, frame and overrides; empty until a build has read the row."""
        return [identity[:DIGEST_LENGTH] for identity in self.identities]

    def take(self, positions: Iterable[int]) -> "Dataset":
        """Return some of the rows, in the order given."""
        return Dataset(self.shelf, self.name, self.records, [self._rows[i] for i in positions])

    def recipes(self, feature: str | None = None) -> list[Recipe]:
        """Return the versions of a feature, or of all, that every dataset here has; the latest built first."""
        keys = [{version.recipe.key for version in record.versions} for record in self.records]
        recipes = [version.recipe for version in self.records[0].versions]
        return [r for r in recipes if feature in (None, r.feature) and all(r.key in held for held in keys)]

    def array(self, feature: str, key: str | None = None, **settings: Any) -> FeatureArray:
        """Return the latest version of a feature that has this key and these settings.

        Examples
        --------
        >>> data.array("pzm", mapping="inside", order=19)  # doctest: +SKIP
        """
        for recipe in self.recipes(feature):
            if key in (None, recipe.key) and settings.items() <= recipe.settings.items():
                if recipe.key not in self._arrays:
                    describe = functools.partial(_describe, self.records, self._rows, recipe.key)
                    self._arrays[recipe.key] = FeatureArray(self.shelf, recipe, self.identities, describe)
                return self._arrays[recipe.key]
        raise CacheError(self._lacking(feature, key, settings))

    def _lacking(self, feature: str, key: str | None, settings: dict[str, Any]) -> str:
        asked = [f"{name}={value}" for name, value in settings.items()] + ([f"key {key}"] if key else [])
        lines = [f"{self.name} has no {feature}{' with ' + ', '.join(asked) if asked else ''}."]
        if len(self.records) > 1:
            lines[0] += " All of its datasets must be built with the same settings."
        for record in self.records:
            held = [version.recipe.key for version in record.versions]
            command = f"{record.listing.command} {build_options([feature], settings)}"
            lines.append(
                f"{record.name} holds {', '.join(held)}.\nBuild it with: {self.shelf.remedy(command)}"
            )
        return "\n".join(lines)


def _column(record: Record, name: str) -> Sequence[str]:
    return record.listing.columns.get(name) or [""] * len(record.outcomes)


def _names(record: Record, row: int) -> dict[str, str]:
    return {name: record.listing.columns[name][row] for name in ("id", "path")}


def _describe(records: Sequence[Record], rows: Sequence[int], key: str, position: int) -> dict[str, str]:
    row = rows[position]
    for record in records:
        if row < len(record.outcomes):
            break
        row -= len(record.outcomes)
    options = next(version.options for version in record.versions if version.recipe.key == key)
    command = f"{record.listing.command} {options}".strip()
    return {"dataset": record.name, **_names(record, row), "command": command}
