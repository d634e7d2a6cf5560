"""A preset's file, and the runs that it asks for once the command line has had its say."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cxrprep.manifests.errors import InputError
from cxrprep.train.presets import PRESETS
from cxrprep.train.runs.config import Config, make_config, merge, read_toml
from cxrprep.train.runs.learners import learner_class
from cxrprep.train.runs.settings import field_names, make_settings, suggest


@dataclass(frozen=True, kw_only=True)
class Row:
    """One run, and one row of each table."""

    name: str
    model: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    features: Mapping[str, Any] = field(default_factory=dict)
    published: Mapping[str, Any] = field(default_factory=dict)
    """As printed, by ``held_out`` or ``external``, then by measure, then by class or ``all``."""


@dataclass(frozen=True, kw_only=True)
class Layout:
    """One table."""

    title: str
    measures: tuple[str, ...]
    """Each is a measure of all classes, or ``MEASURE:each`` for every class, or ``MEASURE:positive``."""
    on: str = "held_out"
    """Or ``external``, for a table on each external test dataset."""


@dataclass(frozen=True, kw_only=True)
class Preset:
    """The first row is the one that the others are tested against."""

    name: str
    title: str
    rows: tuple[Row, ...]
    tables: tuple[Layout, ...] = ()
    run: Mapping[str, Any] = field(default_factory=dict)
    """The configuration that all rows share."""
    over: str = "runs"
    """What the tables' means and deviations are over: ``runs``, each with its folds pooled, or ``folds``."""
    notes: tuple[str, ...] = ()
    """Where our data and measures differ from the paper's."""

    def configs(self, given: Mapping[str, Any], only: Sequence[str] = ()) -> dict[str, Config]:
        """Return each row's configuration with ``given`` over it, for the rows or models in ``only``.

        A given setting goes to the models that have it.
        """
        for name in only:
            if not any(name in (row.name, row.model) for row in self.rows):
                raise InputError(
                    f"{self.name} has no row {name!r}. {suggest(name, (row.name for row in self.rows))}"
                )
        names = {row.name for row in self.rows}
        rows = [row for row in self.rows if not only or row.name in only or row.model in set(only) - names]
        settable = {row.name: field_names(learner_class(row.model).Settings) for row in rows}
        known = sorted({name for each in settable.values() for name in each})
        for name in given.get("settings", {}).keys() - known:
            raise InputError(f"No model of {self.name} has a setting {name!r}. {suggest(name, known)}")
        # The preset's external data goes with its training data.
        shared = merge(self.run, {"test_datasets": ()} if given.get("datasets") else {})
        configs = {}
        for row in rows:
            settings = {
                name: value for name, value in given.get("settings", {}).items() if name in settable[row.name]
            }
            own = {"model": row.model, "settings": row.settings, "features": row.features}
            configs[row.name] = make_config(shared, own, {**given, "settings": settings, "model": row.model})
        return configs


def read_preset(name: str) -> Preset:
    """Return a preset of ours by name, or the user's own from a TOML file."""
    path = PRESETS.get(name, Path(name))
    if not path.is_file():
        raise InputError(f"There is no preset {name!r}. {suggest(name, PRESETS)}")
    preset = make_settings(Preset, {"name": path.stem, "title": path.stem, **read_toml(path)})
    if len({row.name for row in preset.rows}) < max(1, len(preset.rows)):
        raise InputError(f"{path} needs one or more [[rows]], each with a name of its own.")
    return preset
