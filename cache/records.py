"""What a cache knows of a dataset: its rows, the versions of its features, and what became of each row."""

import contextlib
import itertools
import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from cxrprep.cache import layout, ownership
from cxrprep.cache.commands import Options, parse_flags
from cxrprep.cache.files import is_sound_gz, read_json_gz, write_json_gz
from cxrprep.cache.outputs import RECORDS
from cxrprep.cache.recipes import Recipe
from cxrprep.manifests.errors import CacheError

_SUFFIX = ".json.gz"
_MOST_OUTCOME_FILES = 8


@dataclass(frozen=True, kw_only=True)
class Listing:
    """A dataset as its latest build found it. All the shares of a build write the same one."""

    source: str
    options: Options
    """Those of ``cxrprep build`` that find and name its images."""
    trial: bool
    columns: Mapping[str, Sequence[str]]
    """The manifest."""
    stamps: Sequence[str]
    """For each row, a hash of where its files lay, their sizes and times, and its overrides."""

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        """Read a stored listing. Those of format 1 hold a command line in place of options."""
        fields = dict(fields)
        if "command" in fields:
            fields["options"] = parse_flags(fields.pop("command").removeprefix("cxrprep build"))
        return cls(**fields)


@dataclass(frozen=True, kw_only=True)
class Version:
    """One version of a feature that the dataset was built with."""

    recipe: Recipe
    order: int
    """Higher for a later build. A counter, because the clocks of a cluster disagree."""
    options: Options
    """The features and settings that its build was given."""

    def to_json(self) -> dict[str, Any]:
        """Return plain values."""
        return vars(self) | {"recipe": self.recipe.to_json()}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        """Undo `to_json`."""
        options = parse_flags(fields["options"]) if isinstance(fields["options"], str) else fields["options"]
        return cls(recipe=Recipe.from_json(fields["recipe"]), order=fields["order"], options=options)


class Outcome(NamedTuple):
    """What a worker found under one stamp."""

    attempt: int
    identity: str
    """Empty if the file could not be read at all."""
    failure: str
    original: str = ""
    """The digest of the file's bytes alone, where a frame, sidecar or override gives the row another."""

    def rank(self) -> tuple[int, bool]:
        """Of several outcomes the last attempt holds, and of racing attempts a success."""
        return self.attempt, not self.failure


UNSEEN = Outcome(0, "", "")


@dataclass(frozen=True, kw_only=True)
class DatasetRecord:
    """Everything about one dataset but its pixels."""

    name: str
    listing: Listing
    versions: Sequence[Version]
    """The latest first."""
    outcomes: Sequence[Outcome]
    """One for each row of the listing."""

    def successor(self, recipe: Recipe) -> Recipe | None:
        """Return the version with the same settings that a later cxrprep computed. No build adds to ``recipe`` then."""
        return next((version.recipe for version in self.versions if version.recipe.supersedes(recipe)), None)

    def column(self, name: str) -> Sequence[str]:
        """Return a column of the listing, or empty cells if it has none of that name."""
        return self.listing.columns.get(name) or [""] * len(self.outcomes)

    def id_and_path(self, row: int) -> dict[str, str]:
        """Return the cells that name a row to the user."""
        return {name: self.listing.columns[name][row] for name in ("id", "path")}


class DatasetFiles:
    """A dataset's files. Each is replaced whole or added under a new name, so jobs need no lock."""

    def __init__(self, cache: Path, name: str) -> None:
        self._cache = cache
        self.name = name
        self.folder = layout.dataset_folder(cache, name)
        self._listing = self.folder / f"listing{_SUFFIX}"

    def exists(self) -> bool:
        """Say whether a build has listed the dataset."""
        return self._listing.is_file()

    def read(self) -> DatasetRecord:
        """Gather the dataset's files."""
        try:
            listing, versions = self.listing(), self.versions()
        except CacheError as error:
            remedy = f"Run the build of {self.name} again: it keeps the cached images."
            raise CacheError(f"{error} {remedy}") from error
        known = self.outcomes()
        outcomes = list(map(known.get, listing.stamps, itertools.repeat(UNSEEN)))
        return DatasetRecord(name=self.name, listing=listing, versions=versions, outcomes=outcomes)

    def listing(self) -> Listing:
        """Read the listing."""
        return Listing.from_json(read_json_gz(self._listing))

    def write_listing(self, listing: Listing) -> None:
        """Replace the listing."""
        layout.declare_format(self._cache)
        write_json_gz(self._listing, vars(listing))

    def _files(self, kind: str) -> list[Path]:
        paths = (self.folder / kind).glob(f"*{_SUFFIX}")
        return sorted(path for path in paths if ownership.is_named(self.folder, RECORDS, path))

    def _version_file(self, key: str) -> Path:
        return self.folder / "versions" / f"{key}{_SUFFIX}"

    def versions(self) -> list[Version]:
        """Read the versions, the latest first."""
        versions = [Version.from_json(read_json_gz(path)) for path in self._files("versions")]
        return sorted(versions, key=lambda version: -version.order)

    def make_latest(self, recipes: Iterable[Recipe], options: Options) -> None:
        """Record each recipe as the latest version of its feature, and drop damaged records."""
        for path in self._files("versions"):
            if not is_sound_gz(path):
                path.unlink(missing_ok=True)
        versions = self.versions()
        latest = {(v.recipe.feature, v.recipe.robust): v.recipe.key for v in reversed(versions)}
        order = versions[0].order + 1 if versions else 1
        for recipe in recipes:
            if latest.get((recipe.feature, recipe.robust)) != recipe.key:
                version = Version(recipe=recipe, order=order, options=options)
                layout.declare_format(self._cache)
                write_json_gz(self._version_file(recipe.key), version.to_json())

    def forget_version(self, key: str) -> None:
        """Stop recording a version. Its rows stay until they are collected."""
        self._version_file(key).unlink(missing_ok=True)

    def outcomes(self) -> dict[str, Outcome]:
        """Return the outcome that holds for each stamp."""
        return self._gather()[0]

    def _gather(self) -> tuple[dict[str, Outcome], list[Path]]:
        merged: dict[str, Outcome] = {}
        read: list[Path] = []
        # List again until nothing is new: a merge writes its file before it deletes the ones it replaces.
        while new := sorted(set(self._files("outcomes")).difference(read)):
            read += new
            for path in new:
                with contextlib.suppress(FileNotFoundError, CacheError):  # Its rows count as not yet built.
                    for stamp, fields in read_json_gz(path).items():
                        outcome = Outcome(*fields)
                        if (other := merged.setdefault(stamp, outcome)) is not outcome:
                            merged[stamp] = max(other, outcome, key=Outcome.rank)
        return merged, read

    def add_outcomes(self, outcomes: Mapping[str, Outcome]) -> None:
        """Publish outcomes, after the rows that they speak of."""
        write_json_gz(self.folder / "outcomes" / f"{secrets.token_hex(8)}{_SUFFIX}", outcomes)

    def tidy_outcomes(self) -> None:
        """Merge the outcomes if their files are many. Adding a few images should not rewrite them all."""
        if len(self._files("outcomes")) > _MOST_OUTCOME_FILES:
            self.merge_outcomes()

    def merge_outcomes(self, keep: Iterable[str] | None = None) -> None:
        """Put all outcomes into one file. Safe beside builds, unless ``keep`` limits it to some stamps."""
        merged, files = self._gather()
        kept = merged if keep is None else {stamp: merged[stamp] for stamp in keep if stamp in merged}
        if len(files) > 1 or len(kept) < len(merged):
            self.add_outcomes(kept)
            for path in files:
                path.unlink(missing_ok=True)
