"""What a cache knows of a dataset: its rows, the versions of its features, and what became of each row."""

import contextlib
import itertools
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from cxrprep.cache import layout
from cxrprep.cache.files import read_sealed, uncollected, write_sealed
from cxrprep.cache.recipes import Recipe
from cxrprep.manifests.errors import CacheError

_SEALED = ".json.gz"
_FEW_FILES = 8


@dataclass(frozen=True, kw_only=True)
class Listing:
    """A dataset as its latest build found it. All the parts of a build write the same one."""

    source: str
    command: str
    """The build command without its feature options and cache."""
    trial: bool
    columns: Mapping[str, Sequence[str]]
    """The manifest."""
    stamps: Sequence[str]
    """For each row, a hash of where its files lay, their sizes and times, and its overrides."""


@dataclass(frozen=True, kw_only=True)
class Version:
    """One version of a feature that the dataset was built with."""

    recipe: Recipe
    order: int
    """Higher for a later build. A counter, because the clocks of a cluster disagree."""
    options: str
    """The feature options of the command that builds it."""

    def to_json(self) -> dict[str, Any]:
        """Return plain values."""
        return vars(self) | {"recipe": self.recipe.to_json()}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        """Undo `to_json`."""
        return cls(**{**fields, "recipe": Recipe.from_json(fields["recipe"])})


class Outcome(NamedTuple):
    """What a worker found under one stamp."""

    attempt: int
    identity: str
    """Empty if the file could not be read at all."""
    failure: str

    def rank(self) -> tuple[int, bool]:
        """Of several outcomes the last attempt holds, and of racing attempts a success."""
        return self.attempt, not self.failure


UNSEEN = Outcome(0, "", "")


def as_outcomes(stored: Iterable[Sequence[Any]]) -> Iterator[Outcome]:
    """Turn JSON's lists into outcomes, with no Python call for each."""
    return map(tuple.__new__, itertools.repeat(Outcome), stored)


@dataclass(frozen=True, kw_only=True)
class Record:
    """Everything about one dataset but its pixels."""

    name: str
    listing: Listing
    versions: Sequence[Version]
    """The latest first."""
    outcomes: Sequence[Outcome]
    """One for each row of the listing."""


class Records:
    """A dataset's files. Each is replaced whole or added under a new name, so jobs need no lock."""

    def __init__(self, cache: Path, name: str) -> None:
        self.name = name
        self.folder = layout.dataset_folder(cache, name)
        self._listing = self.folder / f"listing{_SEALED}"

    def exists(self) -> bool:
        """Say whether a build has listed the dataset."""
        return self._listing.is_file()

    def read(self) -> Record:
        """Gather the dataset's files."""
        try:
            listing, versions = self.listing(), self.versions()
        except CacheError as error:
            raise CacheError(
                f"{error} Run the build of {self.name} again: it keeps the cached images."
            ) from error
        known = self.outcomes()
        outcomes = list(map(known.get, listing.stamps, itertools.repeat(UNSEEN)))
        return Record(name=self.name, listing=listing, versions=versions, outcomes=outcomes)

    def listing(self) -> Listing:
        """Read the listing."""
        return Listing(**read_sealed(self._listing))

    def write_listing(self, listing: Listing) -> None:
        """Replace the listing."""
        write_sealed(self._listing, vars(listing))

    def _files(self, kind: str) -> list[Path]:
        return sorted((self.folder / kind).glob(f"*{_SEALED}"))

    def _version_file(self, key: str) -> Path:
        return self.folder / "versions" / f"{key}{_SEALED}"

    def versions(self) -> list[Version]:
        """Read the versions, the latest first."""
        versions = [Version.from_json(read_sealed(path)) for path in self._files("versions")]
        return sorted(versions, key=lambda version: -version.order)

    def make_latest(self, recipes: Iterable[Recipe], options: str) -> None:
        """Record each recipe as the latest version of its feature, and drop damaged records."""
        for path in self._files("versions"):
            try:
                read_sealed(path)
            except (CacheError, FileNotFoundError):
                path.unlink(missing_ok=True)
        versions = self.versions()
        latest = {version.recipe.feature: version.recipe.key for version in reversed(versions)}
        order = versions[0].order + 1 if versions else 1
        for recipe in recipes:
            if latest.get(recipe.feature) != recipe.key:
                version = Version(recipe=recipe, order=order, options=options)
                write_sealed(self._version_file(recipe.key), version.to_json())

    def forget_version(self, key: str) -> None:
        """Stop recording a version. Its rows stay until they are collected."""
        self._version_file(key).unlink(missing_ok=True)

    def outcomes(self) -> dict[str, Outcome]:
        """Return the outcome that holds for each stamp."""
        return self._gather()[0]

    @uncollected()
    def _gather(self) -> tuple[dict[str, Outcome], list[Path]]:
        merged: dict[str, Outcome] = {}
        read: list[Path] = []
        # List again until nothing is new: a merge writes its file before it deletes the ones it replaces.
        while new := sorted(set(self._files("outcomes")).difference(read)):
            read += new
            for path in new:
                with contextlib.suppress(FileNotFoundError, CacheError):  # Its rows count as not yet built.
                    found = read_sealed(path)
                    for stamp, outcome in zip(found, as_outcomes(found.values()), strict=True):
                        if (other := merged.setdefault(stamp, outcome)) is not outcome:
                            merged[stamp] = max(other, outcome, key=Outcome.rank)
        return merged, read

    def add_outcomes(self, outcomes: Mapping[str, Outcome]) -> None:
        """Publish outcomes, after the rows that they speak of."""
        write_sealed(self.folder / "outcomes" / f"{secrets.token_hex(8)}{_SEALED}", outcomes)

    def tidy_outcomes(self) -> None:
        """Merge the outcomes if their files are many. Adding a few images should not rewrite them all."""
        if len(self._files("outcomes")) > _FEW_FILES:
            self.merge_outcomes()

    def merge_outcomes(self, keep: Iterable[str] | None = None) -> None:
        """Put all outcomes into one file. Safe beside builds, unless ``keep`` limits it to some stamps."""
        merged, files = self._gather()
        kept = merged if keep is None else {stamp: merged[stamp] for stamp in keep if stamp in merged}
        if len(files) > 1 or len(kept) < len(merged):
            self.add_outcomes(kept)
            for path in files:
                path.unlink(missing_ok=True)
