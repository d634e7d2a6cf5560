"""What a pack does, whatever its format."""

import abc
from pathlib import Path
from typing import Any

from cxrprep.cache.blocks import Block
from cxrprep.cache.commands import Options, build_commands, command
from cxrprep.cache.records import DatasetRecord, Listing, Outcome, Version
from cxrprep.manifests.errors import CacheError

FORMAT_ATTRIBUTE = "cxrprep_format"
ORIGIN_ATTRIBUTE = "cache"


def record_to_json(record: DatasetRecord) -> dict[str, Any]:
    """Return a dataset's record as a pack stores it."""
    versions = [version.to_json() for version in record.versions]
    return {"listing": vars(record.listing), "versions": versions, "outcomes": record.outcomes}


class Pack(abc.ABC):
    """The start of a `Backend`. It is never written to or locked, so it may be read-only."""

    path: Path

    @abc.abstractmethod
    def names(self) -> list[str]:
        """Return the names of the packed datasets, sorted."""

    @abc.abstractmethod
    def origin(self) -> Path:
        """Return the cache that it was packed from."""

    @abc.abstractmethod
    def _record_json(self, name: str) -> Any:
        """Read what `record_to_json` gave."""

    def _not_whole(self, cause: object) -> CacheError:
        return CacheError(f"{self.path} is not a whole cxrprep pack ({cause}). Copy or pack it again.")

    def record(self, name: str) -> DatasetRecord:
        """Read one dataset's listing, versions and outcomes."""
        fields = self._record_json(name)
        return DatasetRecord(
            name=name,
            listing=Listing.from_json(fields["listing"]),
            versions=[Version.from_json(version) for version in fields["versions"]],
            outcomes=[Outcome(*outcome) for outcome in fields["outcomes"]],
        )

    def report_damage(self, block: Block) -> None:  # noqa: B027
        """Do nothing, because a damaged pack is replaced whole."""

    def remedy(self, *builds: Options) -> str:
        """Return the commands that run these builds in the `origin`, and then pack it again."""
        # Naming every dataset makes a cache that lacks one refuse, where it would replace the pack with less.
        built = [options.get("name", options["source"]) for options in builds]
        origin, names = self.origin(), dict.fromkeys([*self.names(), *built])
        pack = command("cxrprep pack", {"cache": origin, "out": self.path}, names)
        return f"{build_commands(origin, builds)} && {pack}"
