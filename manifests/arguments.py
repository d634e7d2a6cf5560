"""Arguments of the Python functions that may be given as one value or as several."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from cxrprep.manifests.errors import InputError

PathLike = str | os.PathLike[str]


def as_list(given: Any) -> list[Any]:
    """Return the values, of any kind. Text is one value."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def one_or_many(given: PathLike | Iterable[PathLike]) -> list[str]:
    """Return names or paths as a list of text.

    Examples
    --------
    >>> one_or_many("sex"), one_or_many(("sex", "age"))
    (['sex'], ['sex', 'age'])
    """
    return [os.fspath(each) for each in as_list(given)]


def pairs(values: Any, form: str) -> list[tuple[Any, Any]]:
    """Return the items of a mapping, or of a list of pairs or of ``NAME=VALUE``. ``form`` is for the error."""
    items = values.items() if isinstance(values, Mapping) else as_list(values)
    found = [item.split("=", 1) if isinstance(item, str) else item for item in items]
    for item in (item for item in found if len(item) != 2):
        raise InputError(f"Write {form}; got {item[0]!r}.")
    return [(name, value) for name, value in found]
