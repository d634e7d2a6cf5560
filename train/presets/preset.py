"""A preset's file, and the runs that it asks for, with the command line's options applied."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from cxrprep.manifests import user_code
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.settings import make_settings, require_choice, suggest
from cxrprep.train.catalogue import MODELS
from cxrprep.train.evaluation.measures import BY_CLASS, OVERALL
from cxrprep.train.presets import PRESETS
from cxrprep.train.presets.row_settings import SharedSettings, backbone_of
from cxrprep.train.runs.config import Config, make_config, merge, read_toml
from cxrprep.train.runs.own_models import Code, bare_name, is_code, is_stored_name


@dataclass(frozen=True, kw_only=True)
class Row:
    """One run, and one row of each table."""

    name: str
    model: Any
    """A model's name. It is code only once `Preset.with_code` has been given that."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    features: Mapping[str, Any] = field(default_factory=dict)
    published: Mapping[str, Any] = field(default_factory=dict)
    """As printed, by ``held_out`` or ``external``, then by measure, then by class or ``all``."""

    def __post_init__(self) -> None:
        if not (is_code(self.model) or is_stored_name(self.model)):
            require_choice(f"The model of {self.name}", str(self.model), MODELS)


@dataclass(frozen=True, kw_only=True)
class TableLayout:
    """One table."""

    title: str
    measures: tuple[str, ...]
    """Each is a measure of all classes, or ``MEASURE:each`` for every class, or ``MEASURE:positive``."""
    on: str = "held_out"
    """Or ``external``, for a table on each external test dataset."""
    rows: tuple[str, ...] = ()
    """The names of its rows. By default it has them all."""


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """Tests of the differences between rows, on the held-out folds and on each external test dataset."""

    title: str = ""
    measures: tuple[str, ...] = ("",)
    """As a table's. Each, and each class, is a family of tests. The default is the runs' headline accuracy."""
    pairs: tuple[tuple[str, ...], ...] = ()
    """Rows' names. By default the first row is tested against each other."""

    def __post_init__(self) -> None:
        for measure in self.measures:
            name, _, which = measure.partition(":")
            require_choice(f"What follows {name}:", which, ["", "each", "positive"])
            require_choice("A test's measure", name, BY_CLASS if which else ["", *OVERALL])
        for pair in self.pairs:
            if len(set(pair)) != 2 or len(pair) != 2:
                raise InputError(f"Each of pairs must name two different rows, got {list(pair)}.")


@dataclass(frozen=True, kw_only=True)
class FigureLayout:
    """One figure, of the positive class against the rest."""

    name: str
    kind: str
    rows: tuple[str, ...] = ()
    """The names of the rows that it shows. By default it shows them all."""

    def __post_init__(self) -> None:
        require_choice("A figure's kind", self.kind, ["roc", "error_bars"])


@dataclass(frozen=True, kw_only=True)
class Preset:
    """An experiment: its runs, and what is made of their results."""

    name: str
    title: str
    rows: tuple[Row, ...]
    tables: tuple[TableLayout, ...] = ()
    tests: tuple[Comparison, ...] = (Comparison(),)
    figures: tuple[FigureLayout, ...] = ()
    run: Mapping[str, Any] = field(default_factory=dict)
    """The configuration that all rows share."""
    over: str = "runs"
    """What the tables' means and deviations are over: ``runs``, each with its folds pooled, or ``folds``."""
    notes: tuple[str, ...] = ()
    """Where our data and measures differ from the paper's."""

    def __post_init__(self) -> None:
        layouts: list[TableLayout | FigureLayout] = [*self.tables, *self.figures]
        self._require_rows([name for layout in layouts for name in layout.rows])
        self._require_rows([name for test in self.tests for pair in test.pairs for name in pair])
        names = [file_name(figure.name) for figure in self.figures]
        if len(set(names) - {""}) < len(names):
            raise InputError(f"Each figure of {self.name} needs a name of its own, with a letter or a digit.")

    def _require_rows(self, names: Sequence[str], others: Sequence[str] = ()) -> None:
        known = [row.name for row in self.rows]
        for name in names:
            if name not in (*known, *others):
                raise InputError(f"{self.name} has no row {name!r}. {suggest(name, known)}")

    def with_code(self, code: Code) -> tuple["Preset", list[str]]:
        """Return the preset with the user's own model in the rows that name it, or else in a new first row.

        The names of those rows come second. A file cannot import code, so the user must name it again.
        """
        if named := [row.name for row in self.rows if row.model == bare_name(code)]:
            rows = tuple(replace(row, model=code) if row.name in named else row for row in self.rows)
            return replace(self, rows=rows), named
        name = user_code.name_of(code)
        while any(row.name == name for row in self.rows):
            name += " (own)"
        tables = tuple(replace(table, rows=table.rows and (name, *table.rows)) for table in self.tables)
        return replace(self, rows=(Row(name=name, model=code), *self.rows), tables=tables), [name]

    def configs(self, given: Mapping[str, Any], only: Sequence[str] = ()) -> dict[str, Config]:
        """Return each row's configuration with ``given`` over it, for the rows or models in ``only``.

        A row's settings are those of ``run``, then its own, then the given ones.
        """
        self._require_rows(only, [row.model for row in self.rows])
        names = {row.name for row in self.rows}
        rows = [row for row in self.rows if not only or row.name in only or row.model in set(only) - names]
        ours, theirs = (SharedSettings.read(layer.get("settings", {})) for layer in (self.run, given))
        if ours.general or ours.scoped:
            as_written = [(row.model, _scopes(row, ours, SharedSettings({}, {}))) for row in self.rows]
            ours.require_used(self.name, as_written)
        theirs.require_used(self.name, [(row.model, _scopes(row, ours, theirs)) for row in rows])
        # The preset's external data goes with its training data.
        shared = merge(self.run, {"test_datasets": ()} if given.get("datasets") else {})
        configs = {}
        for row in rows:
            settings = _settings(row, ours, theirs, _scopes(row, ours, theirs))
            layers = (shared, {"features": row.features}, given, {"model": row.model})
            configs[row.name] = make_config({**merge(*layers), "settings": settings})
        return configs


def _settings(
    row: Row, ours: SharedSettings, theirs: SharedSettings, scopes: Sequence[str]
) -> dict[str, Any]:
    return merge(ours.of_row(row.model, scopes), row.settings, theirs.of_row(row.model, scopes))


def _scopes(row: Row, ours: SharedSettings, theirs: SharedSettings) -> tuple[str, ...]:
    """Return the names that a row answers to, from the widest to the narrowest."""
    own = (str(row.model), row.name)
    return backbone_of(row.model, _settings(row, ours, theirs, own)), *own


def file_name(name: str) -> str:
    """Return a row's or a figure's name as it is in a path."""
    return re.sub(r"\W+", "-", name.lower()).strip("-")


def read_preset(name: str) -> Preset:
    """Return a preset of ours by name, or the user's own from a TOML file."""
    path = PRESETS.get(name, Path(name))
    if not path.is_file():
        raise InputError(f"There is no preset {name!r}. {suggest(name, PRESETS)}")
    preset = make_settings(Preset, {"name": path.stem, "title": path.stem, **read_toml(path)})
    if len({row.name for row in preset.rows}) < max(1, len(preset.rows)):
        raise InputError(f"{path} needs one or more [[rows]], each with a name of its own.")
    return preset
