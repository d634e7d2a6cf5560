"""The checks and conversions of every setting, whether it was typed, read from TOML or given in Python."""

import dataclasses
import difflib
import math
import os
import typing
from collections.abc import Collection, Iterable, Mapping
from numbers import Integral, Real
from typing import Any, TypeVar

from cxrprep.manifests.errors import InputError

T = TypeVar("T")

TRUTHS = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "x", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0"), False),
}
"""The spellings of yes and no, in lower case."""
OMIT_DEFAULT = {"omit_default": True}
"""A field's metadata: `recorded` leaves it out at its default, so that what was stored without it still matches."""
_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def make_settings(cls: type[T], values: Mapping[str, Any]) -> T:
    """Return the dataclass ``cls`` with each of ``values`` read as its field's type.

    Parameters
    ----------
    cls : type
        A dataclass, which may check its own fields and raise `ValueError`.
    values : mapping
        By the field's name. A value may still be text: see `convert`.

    Returns
    -------
    cls

    Raises
    ------
    InputError
        If a name is unknown, a needed one is absent, or a value cannot be used.
    """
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


def require_choice(name: str, value: str, choices: Collection[str]) -> None:
    """Raise `InputError` unless a setting is one of ``choices``. An empty choice is allowed but not listed."""
    if value not in choices:
        raise _invalid(name, f"one of {', '.join(filter(None, choices))}", value)


def require_range(name: str, value: float, low: float, high: float) -> None:
    """Raise `InputError` unless a setting is a number from ``low`` to ``high``, both included."""
    if not isinstance(value, Real) or not low <= value <= high:
        raise _invalid(name, f"a number from {low:g} to {high:g}", value)


def require_whole(name: str, value: object, least: int, most: int) -> None:
    """Raise `InputError` unless a setting is a whole number from ``least`` to ``most``, both included."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise _invalid(name, f"a whole number from {least} to {most}", value)


def _invalid(name: str, wanted: str, value: object) -> InputError:
    return InputError(f"{name} must be {wanted}, got {value!r}.")


def field_names(cls: Any) -> list[str]:
    """Return the names that can be set on a settings class."""
    return [field.name for field in dataclasses.fields(cls)]


def recorded(settings: Any) -> dict[str, Any]:
    """Return a dataclass's values as they are stored and compared."""
    omitted = {
        field.name
        for field in dataclasses.fields(settings)
        if field.metadata == OMIT_DEFAULT and getattr(settings, field.name) == field.default
    }
    return {name: value for name, value in dataclasses.asdict(settings).items() if name not in omitted}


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
            raise _invalid(name, f"a table, such as [{name}]", value)
        return dict(value) if origin else make_settings(kind, value)
    if kind is str and isinstance(value, os.PathLike):
        return os.fspath(value)
    if type(value) is kind or kind not in _KINDS:
        return value
    try:
        if kind is bool:
            return TRUTHS[str(value).strip().lower()]
        if isinstance(value, str | Real):
            converted = kind(str(value))
            if kind is not float or math.isfinite(converted):
                return converted
    except (KeyError, ValueError):
        pass
    raise _invalid(name, _KINDS[kind], value)
