"""A test set that ``cxrtrain test`` added to a finished run.

The plan on disk never changes. Each added set is one file beside it, which is written after the members' scores and
names them by its `AddedTest.key`. So jobs need no lock, and no reader pairs a set with the scores of another.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from cxrprep.cache.files import read_json_gz, write_json_gz
from cxrprep.train.runs.config import FORMAT, require_format
from cxrprep.train.runs.plan import Plan

_FOLDER = "tests"
ADDED_SCORES = "test-{key}.npz"
"""In a member's folder: its answers on one added set."""


@dataclass(frozen=True, kw_only=True, eq=False)
class AddedTest:
    """What `Plan` holds of an external test set, and how to score it again."""

    name: str
    images: pd.DataFrame
    left_out: Mapping[str, int]
    notes: tuple[str, ...]
    cache: str
    feature_keys: tuple[str, ...]
    without_training_data: bool

    @cached_property
    def key(self) -> str:
        """A hash of all that the members' scores and the shortcuts' guesses depend on."""
        text = json.dumps([self._columns(), self.feature_keys, self.notes])
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def _columns(self) -> dict[str, list[str]]:
        return {str(name): cells.tolist() for name, cells in self.images.items()}

    def extend(self, plan: Plan) -> Plan:
        """Return the plan with this set after its others."""
        return replace(
            plan,
            images=pd.concat([plan.images, self.images], ignore_index=True).fillna(""),
            left_out={**plan.left_out, self.name: self.left_out},
            notes=tuple(dict.fromkeys((*plan.notes, *self.notes))),
            added=(*plan.added, self.name),
        )

    def write(self, run: Path) -> None:
        """Put it in a run's folder, in place of any set of this name."""
        fields = {name: getattr(self, name) for name in self.__dataclass_fields__}
        fields |= {"format": FORMAT, "images": self._columns()}
        write_json_gz(run / _FOLDER / f"{self.name}.test.json.gz", fields)


def read_added(run: Path) -> list[AddedTest]:
    """Return the sets that were added to a run's folder, in the order of their names."""
    tests = []
    for path in sorted((run / _FOLDER).glob("[!.]*.test.json.gz")):
        fields = read_json_gz(path)
        require_format(fields.pop("format"), path)
        fields["images"] = pd.DataFrame(fields["images"], dtype=str)
        tests.append(AddedTest(**fields | {name: tuple(fields[name]) for name in ("notes", "feature_keys")}))
    return tests
