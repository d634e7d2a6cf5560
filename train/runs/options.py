"""The options of ``cxrtrain run``, typed or given as Python's keywords, arranged as a `Config` has them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cxrprep.manifests.arguments import PathLike, as_list, pairs
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.settings import field_names, suggest
from cxrprep.train.runs.config import Config, make_config, merge, read_toml

_SETTINGS = ("epochs", "weights", "backbone", "inputs", "input_size", "batch_size", "learning_rate")
_FIELDS = {
    "dataset": "datasets",
    "finding": "findings",
    "test_dataset": "test_datasets",
    "set": "settings",
    "feature": "features",
}
"""The options that are not named like their fields."""
_ELSEWHERE = {"preset": "run_preset", "dry_run": "write_folds"}


def resolve_config(config: Config | PathLike | None, options: Mapping[str, Any]) -> Config:
    """Return a configuration, or that of a TOML file, with the options over it."""
    return make_config(config_values(config, options))


def config_values(config: Config | PathLike | None, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return only the fields that a configuration or a TOML file, and over it the options, give."""
    values = merge(vars(config) if isinstance(config, Config) else _read(config), _given(options))
    if "where" in values:  # Its commas part a column's values, not the conditions.
        values["where"] = as_list(values["where"])
    make_config(values)  # Refuses a file's unknown option.
    return values


def _read(file: PathLike | None) -> dict[str, Any]:
    if file and not Path(file).is_file():
        raise InputError(
            f"There is no configuration file {file}. Name a model as model=, and data as dataset=."
        )
    return read_toml(Path(file)) if file else {}


def _given(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options as fields. None and () stand for an option that was not given."""
    known = [*field_names(Config), *_FIELDS, *_SETTINGS, "hide_lungs"]
    for name in options.keys() & _ELSEWHERE:
        raise InputError(f"In Python, {name} has its own function: cxrprep.train.{_ELSEWHERE[name]}.")
    for name in options.keys() - known:
        raise InputError(f"There is no option {name!r}; a model's own go in set=. {suggest(name, known)}")
    for name, field in _FIELDS.items():
        if {name, field} <= options.keys():
            raise InputError(f"{name} and {field} are one option. Give only one of them.")
    given = {_FIELDS.get(name, name): value for name, value in options.items() if value not in (None, ())}
    settings = _table(given.pop("settings", ()), "--set NAME=VALUE")
    settings |= {name: given.pop(name) for name in _SETTINGS if name in given}
    versions = given.pop("features", ())
    if isinstance(versions, Mapping):
        features, keys = dict(versions), []
    else:
        features = _table([each for each in as_list(versions) if "=" in each], "--feature NAME=VALUE")
        keys = [each for each in as_list(versions) if "=" not in each]
    features |= {"hide_lungs": given.pop("hide_lungs")} if "hide_lungs" in given else {}
    # Asking for another version takes the place of the keys that a run's config.toml records.
    return (
        ({"feature_keys": keys} if keys or features or given.get("robust") else {})
        | given
        | {"settings": settings, "features": features}
    )


def _table(values: Any, form: str) -> dict[str, Any]:
    """Return a mapping as it is, and ``NAME=VALUE`` texts as one."""
    if isinstance(values, Mapping):
        return dict(values)
    return {name.strip().replace("-", "_"): value.strip() for name, value in pairs(values, form)}
