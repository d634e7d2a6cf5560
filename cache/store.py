"""The Zarr group that holds one version of a feature, for every dataset that uses it."""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cxrprep.cache import layout, ownership, segments
from cxrprep.cache.outputs import SEGMENT
from cxrprep.cache.recipes import Recipe
from cxrprep.cache.segments import Segment, SegmentWriter
from cxrprep.manifests.errors import CacheError

_READERS = 4  # Enough to keep a disk or a network file system busy.


class Store:
    """Rows are filed by the content of their image, so moved or repeated images are computed once."""

    def __init__(self, cache: Path, recipe: Recipe) -> None:
        self._cache = cache
        self.recipe = recipe
        self.folder = layout.store_folder(cache, recipe.key)
        self.broken: dict[Path, str] = {}
        """Segments that could not be opened, with the reason."""
        self._seen: set[str] = set()
        self._entries: set[str] = set()

    def create(self) -> None:
        """Make the group, or mend its metadata."""
        segments.restore(self.folder / "zarr.json", *map(self._metadata, layout.READABLE_FORMATS))

    def _metadata(self, format_number: int) -> bytes:
        attributes = {"format": format_number, "recipe": self.recipe.to_json()}
        group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
        return json.dumps(group, indent=2, sort_keys=True).encode()

    def writer(self) -> SegmentWriter:
        """Start a new segment."""
        layout.declare_format(self._cache)
        return SegmentWriter(self.folder, self.recipe)

    def _open(self, skip: set[str]) -> Iterator[Segment]:
        for folder in sorted(self.folder.glob("*")):
            if folder.name not in skip and segments.NAME.fullmatch(folder.name):
                try:
                    yield Segment(folder, self.recipe)
                except CacheError as error:
                    # A folder with only the user's files left in it is no segment.
                    if ownership.own_files(folder, SEGMENT) or not folder.exists():
                        self.broken[folder] = str(error)

    def segments(self) -> list[Segment]:
        """Open every sound segment, in an order that is the same for all readers."""
        while True:
            self.broken.clear()
            found = list(self._open(set()))
            if all(folder.exists() for folder in self.broken):  # Otherwise gc moved rows while we looked.
                return found

    def entries(self, *, inspect: bool = False) -> set[str]:
        """Return what is filed here. Later calls read new receipts only.

        With ``inspect``, first check each shard that has been touched since it was written, or has lost its facts.
        """
        for segment in self._open(self._seen):
            if inspect:
                segment.restore_metadata()
                if segment.touched or not segment.has_sound_facts():
                    segment.check()
            self._entries.update(filter(None, segment.block.entries))
            self._seen.add(segment.folder.name)
        return self._entries

    def check(self) -> tuple[set[str], list[str]]:
        """Read every shard. Return the entries with no sound row, and why any segment cannot be opened."""
        found = self.segments()
        with ThreadPoolExecutor(_READERS) as pool:
            damaged = set().union(*pool.map(Segment.check, found))
        sound = {entry for segment in found for entry in segment.block.entries}
        return damaged - sound, list(self.broken.values())
