"""The commands' options as Python's keywords, whose values may be written as they are typed."""

import typing
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from cxrprep.manifests.arguments import as_list, pairs
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.settings import suggest
from cxrprep.pipeline.scan.options import USER_OPTIONS, ScanOptions

OPTION_NAMES = {"keep_columns": "keep_column"}
"""The fields of `ScanOptions` that are not named like their options."""


def take_scan_options(options: dict[str, Any]) -> ScanOptions:
    """Remove those of ``options`` that say how a dataset is found, and return them. None stands for the default."""
    hints, fields = typing.get_type_hints(ScanOptions), dict[str, Any]()
    for name in USER_OPTIONS:
        value = options.pop(OPTION_NAMES.get(name, name), options.pop(name, None))
        if value is None:
            continue
        if name == "label_map":
            value = (
                value if isinstance(value, Mapping) else [p for v in as_list(value) for p in _at_commas(v)]
            )
            value = tuple(
                (str(found), str(meant)) for found, meant in pairs(value, "FOUND=CLASS, such as 0=normal")
            )
        elif typing.get_origin(hints[name]) is tuple:
            value = tuple(as_list(value))
        elif Path in typing.get_args(hints[name]):
            value = Path(value)
        fields[name] = value
    return ScanOptions(**fields)


def _at_commas(value: Any) -> list[Any]:
    return list(value.split(",")) if isinstance(value, str) else [value]


def refuse_others(options: Iterable[str], known: Iterable[str]) -> None:
    """Raise `InputError` if any options are left over."""
    for name in options:
        raise InputError(f"There is no option {name!r}. {suggest(name, known)}")
