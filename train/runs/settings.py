"""Frozen settings from what a user typed on the command line or wrote in a TOML file."""

import dataclasses
import difflib
import math
import typing
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from cxrprep.manifests.errors import InputError

T = TypeVar("T")

_TRUTHS = {
    "true": True,
    "yes": True,
    "on": True,
    "1": True,
    "false": False,
    "no": False,
    "off": False,
    "0": False,
}
_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def make_settings(cls: type[T], values: Mapping[str, Any]) -> T:
    """Return the dataclass ``cls`` with each of ``values`` read as its field's type."""
    hints = typing.get_type_hints(cls)
    names = field_names(cls)
    fields = {}
    for name, value in values.items():
        if name not in names:
            raise InputError(f"There is no setting {name!r}. {suggest(name, names)}")
        fields[name] = convert(name, value, hints[name])
    for field in dataclasses.fields(cls):  # type: ignore[arg-type]
        if field.name not in fields and field.default is field.default_factory:  # Both are MISSING.
            raise InputError(f"{field.name} must be given.")
    try:
        return cls(**fields)
    except ValueError as error:
        raise InputError(str(error)) from error


def field_names(cls: Any) -> list[str]:
    """Return the names that can be set on a settings class."""
    return [field.name for field in dataclasses.fields(cls)]


def suggest(name: str, choices: Iterable[str]) -> str:
    """Return a sentence that lists the choices, after the nearest one to a mistyped name."""
    choices = list(choices)
    near = difflib.get_close_matches(name, choices, n=1)
    return f"{f'Did you mean {near[0]}? ' if near else ''}The choices are: {', '.join(choices) or 'none'}."


def convert(name: str, value: Any, kind: Any) -> Any:
    """Return ``value``, which may still be text, as ``kind``. A tuple is typed with commas: ``300,200``."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Literal:
        return convert(name, value, type(arguments[0]))
    if origin is tuple:
        if isinstance(value, str):
            value = [item.strip() for item in value.strip("[]()").split(",") if item.strip()]
        items = value if isinstance(value, list | tuple) else [value]
        return tuple(convert(name, item, arguments[0]) for item in items)
    if origin is Mapping or dataclasses.is_dataclass(kind):
        if not isinstance(value, Mapping):
            raise InputError(f"{name} must be a table, such as [{name}], got {value!r}.")
        return dict(value) if origin else make_settings(kind, value)
    if type(value) is kind or kind not in _KINDS:
        return value
    try:
        if kind is bool:
            return _TRUTHS[str(value).strip().lower()]
        if isinstance(value, str | int | float):
            converted = kind(str(value))
            if kind is not float or math.isfinite(converted):
                return converted
    except (KeyError, ValueError):
        pass
    raise InputError(f"{name} must be {_KINDS[kind]}, got {value!r}.")
