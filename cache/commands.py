"""Commands for messages that say what to run, made from the options that a cache stores."""

import os
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from cxrprep.cache.files import printable

Options = Mapping[str, Any]
"""By the option's name, with underscores: a plain value, or a list for an option that is repeated."""

SHORT_FORMS = (
    *("size", "voi", "ct_window", "reduce_jpeg2000", "hide_lungs", "robust"),
    *("order", "mapping", "magnitudes", "stretch", "crop", "pzm_size", "pzm_grid", "augment"),
)
"""The settings that have an option of their own. Any other is named ``FEATURE.NAME``, and given with ``--set``."""

_SWITCHES = ("all_images", "unlabelled", "magnitudes", "stretch", "sketch")
_REPEATED = ("label_map", "keep_column")
"""These two tuples describe the options of format 1, so a new option is never added to them."""


def _quote(word: object) -> str:
    """Quote a word for a shell. A path that is not UTF-8 can be printed only as its bytes, in ``$'...'``."""
    text = str(word)
    if printable(text) == text:
        return shlex.quote(text)
    escaped = (chr(b) if 32 <= b < 127 and b not in b"'\\" else f"\\x{b:02x}" for b in os.fsencode(text))
    return f"$'{''.join(escaped)}'"


def flags(values: Options) -> str:
    """Return ``--name value`` for each item, quoted for a shell.

    Examples
    --------
    >>> flags({"root": "my data", "pzm_size": 128, "stretch": False})
    "--root 'my data' --pzm-size 128 --no-stretch"
    >>> flags({"clahe.tiles": 4})
    '--set clahe.tiles=4'
    """
    words: list[str] = []
    for name, value in values.items():
        option = name.replace("_", "-")
        if "." in name:
            words += ["--set", f"{name}={value}"]
        elif isinstance(value, bool):
            words.append(f"--{option}" if value else f"--no-{option}")
        else:
            for each in value if isinstance(value, list | tuple) else [value]:
                words += [f"--{option}", str(each)]
    return " ".join(map(_quote, words))


def command(program: str, options: Options, arguments: Iterable[object] = ()) -> str:
    """Return a whole command line, quoted for a shell.

    Examples
    --------
    >>> command("cxrprep gc", {"cache": "my cache"}, ["ward"])
    "cxrprep gc ward --cache 'my cache'"
    """
    return " ".join(filter(None, [program, *map(_quote, arguments), flags(options)]))


def build_commands(cache: Path, builds: Iterable[Options]) -> str:
    """Return one line that runs each of these builds into a cache folder."""
    return " && ".join(command("cxrprep build", {**options, "cache": cache}) for options in builds)


def parse_flags(text: str) -> dict[str, Any]:
    """Return the options in a piece of command line, which is what format 1 stores. Numbers stay text.

    Examples
    --------
    >>> parse_flags("--root 'my data' --label-map 0=normal --no-stretch")
    {'root': 'my data', 'label_map': ['0=normal'], 'stretch': False}
    """
    options: dict[str, Any] = {}
    words = iter(shlex.split(text))
    for word in words:
        name = word.removeprefix("--").replace("-", "_")
        if name.removeprefix("no_") in _SWITCHES:
            options[name.removeprefix("no_")] = name in _SWITCHES
        elif name in _REPEATED:
            options.setdefault(name, []).append(next(words))
        else:
            options[name] = next(words)
    return options
