"""A worker's results on their way into the cache."""

import functools
import importlib.metadata
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from cxrprep.cache.blocks import ReadFacts
from cxrprep.cache.recipes import Recipe
from cxrprep.cache.records import DatasetFiles, Outcome
from cxrprep.cache.segments import MAX_ROWS, SegmentWriter
from cxrprep.cache.store import Store

_PUBLISH_SECONDS = 60
"""The most work that a worker loses if it is killed outright."""

_SOFTWARE = "cxrprep numpy numba pyfftw pydicom imagecodecs pillow opencv-python-headless"
"""The packages whose releases are recorded with the rows."""
_index_lock = threading.Lock()


@functools.cache
def _versions() -> dict[str, str]:
    found = {
        name: next(iter(importlib.metadata.distributions(name=name)), None) for name in _SOFTWARE.split()
    }
    return {name: distribution.version for name, distribution in found.items() if distribution}


@functools.lru_cache(maxsize=1)
def _stores_of(_build: str) -> dict[str, Store]:
    """Return the stores by key, so that a worker reads each receipt once a build, however many tasks it runs."""
    return {}


class CacheWriter:
    """Gathers one task's rows and outcomes, and publishes the rows before the outcomes that refer to them."""

    def __init__(self, cache: Path, dataset: str, recipes: Sequence[Recipe], build: str) -> None:
        with _index_lock:
            known = _stores_of(build)
            self._stores = [known.setdefault(recipe.key, Store(cache, recipe)) for recipe in recipes]
            self._cached = [store.entries() for store in self._stores]
        self._written: list[set[str]] = [set() for _ in recipes]
        self._records = DatasetFiles(cache, dataset)
        self._writers: dict[int, SegmentWriter] = {}
        self._outcomes: dict[str, Outcome] = {}
        self._since = time.monotonic()

    def lacking(self, identity: str) -> list[int]:
        """Return the positions of the recipes that have no row for an image."""
        entries = (store.recipe.entries([identity])[0] for store in self._stores)
        return [
            i
            for i, entry in enumerate(entries)
            if entry not in self._cached[i] and entry not in self._written[i]
        ]

    def add_rows(self, identity: str, rows: Iterable[tuple[int, NDArray[Any], ReadFacts]]) -> None:
        """Write one image's results, each with the position of its recipe and how the image was read for it."""
        for position, row, facts in rows:
            store = self._stores[position]
            if position not in self._writers:
                self._writers[position] = store.writer()
            (entry,) = store.recipe.entries([identity])
            self._writers[position].append(entry, row, facts)
            self._written[position].add(entry)
        full = any(len(writer) >= MAX_ROWS for writer in self._writers.values())
        if full or time.monotonic() - self._since > _PUBLISH_SECONDS:
            self.publish()

    def add_outcomes(self, outcomes: Mapping[str, Outcome]) -> None:
        """Say what became of some rows."""
        self._outcomes.update(outcomes)

    def publish(self) -> None:
        """Make everything so far permanent."""
        for position, writer in list(self._writers.items()):
            writer.publish(_versions())
            del self._writers[position]
        if self._outcomes:
            self._records.add_outcomes(self._outcomes)
            self._outcomes = {}
        self._since = time.monotonic()

    def discard(self) -> None:
        """Remove what has not been published."""
        for writer in self._writers.values():
            writer.discard()
