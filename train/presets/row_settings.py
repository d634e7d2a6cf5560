"""Which of a preset's rows a setting goes to."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from cxrprep.manifests.errors import InputError
from cxrprep.manifests.settings import convert, field_names, suggest
from cxrprep.train.fitting.search import SEARCH
from cxrprep.train.models.designs import DESIGNS
from cxrprep.train.runs.config import merge
from cxrprep.train.runs.learners import settings_class
from cxrprep.train.runs.own_models import Code

Values = Mapping[str, Any]


@dataclass(frozen=True)
class SharedSettings:
    """Settings for many rows. Each goes to the models that have it."""

    general: Values
    scoped: Mapping[str, Values]
    """For some rows only, under their name, their model or their backbone."""

    @classmethod
    def read(cls, settings: Values) -> Self:
        """Sort settings out. A scope is written as a table, or before a dot: ``densenet121.weights``."""
        general: dict[str, Any] = {}
        scoped: dict[str, Any] = {}
        for key, value in convert("settings", settings, Values).items():
            scope, _, name = key.rpartition(".")
            if key != SEARCH and isinstance(value, Mapping):
                scoped = merge(scoped, {key: value})
            elif scope:
                scoped = merge(scoped, {scope: {name: value}})
            else:
                general[key] = value
        return cls(general, scoped)

    def of_row(self, model: Code, scopes: Iterable[str] = ()) -> dict[str, Any]:
        """Return the settings of a row with this model, which answers to ``scopes``. A later scope wins."""
        tables = [table for scope in scopes for key, table in self.scoped.items() if _same(key, scope)]
        values, has = merge(self.general, *tables), setting_names(model)
        search = {name: each for name, each in _search(values).items() if name in has}
        return {name: each for name, each in values.items() if name in has} | (
            {SEARCH: search} if search else {}
        )

    def require_used(self, preset: str, rows: Collection[tuple[Code, Collection[str]]]) -> None:
        """Refuse a setting that none of these rows would get. Each is a model, and the scopes that it answers to."""
        _require_known(self.general, {model for model, _ in rows}, f"No model of {preset}")
        for key, table in self.scoped.items():
            if not (models := {model for model, scopes in rows if any(_same(key, each) for each in scopes)}):
                known = sorted({scope for _, scopes in rows for scope in scopes if scope})
                raise InputError(f"{preset} has no row, model or backbone {key!r}. {suggest(key, known)}")
            _require_known(table, models, f"No {key} row of {preset}")


def setting_names(model: Code) -> list[str]:
    """Return the names of a model's own settings."""
    return [name for name in field_names(settings_class(model)) if name != SEARCH]


def backbone_of(model: Code, settings: Values) -> str:
    """Return the backbone that a model has with these settings, or nothing if it has none."""
    usual = (
        DESIGNS[str(model)].backbone if model in DESIGNS else getattr(settings_class(model), "backbone", "")
    )
    return str(settings.get("backbone") or usual)


def _search(values: Values) -> Values:
    return convert(SEARCH, values.get(SEARCH, {}), Values)


def _require_known(values: Values, models: Iterable[Code], nobody: str) -> None:
    known = sorted({name for model in models for name in setting_names(model)})
    for name in (*values, *_search(values)):
        if name not in (*known, SEARCH):
            raise InputError(f"{nobody} has a setting {name!r}. {suggest(name, known)}")


def _same(one: str, other: str) -> bool:
    """``--set`` turns the hyphens of a name into underscores."""
    return one.replace("-", "_") == other.replace("-", "_")
