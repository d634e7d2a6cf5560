"""Options of ``cxrprep build`` as text, for messages that say what to run."""

import shlex
from collections.abc import Iterable, Mapping
from typing import Any


def flags(values: Mapping[str, Any]) -> str:
    """Return ``--name value`` for each item, quoted for a shell.

    Examples
    --------
    >>> flags({"root": "my data", "pzm_size": 128, "stretch": False})
    "--root 'my data' --pzm-size 128 --no-stretch"
    """
    words: list[str] = []
    for name, value in values.items():
        option = name.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{option}" if value else f"--no-{option}")
        else:
            for each in value if isinstance(value, list | tuple) else [value]:
                words += [f"--{option}", str(each)]
    return shlex.join(words)


def build_options(features: Iterable[str], settings: Mapping[str, Any]) -> str:
    """Return the options that build these features with these settings."""
    return flags({"features": ",".join(features), **settings})
