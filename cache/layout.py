"""Where things lie in a cache folder, and the version of that arrangement."""

import os
import re
from pathlib import Path

from cxrprep.manifests.errors import CacheError, InputError

FORMAT = 1
MARKER = "CXRPREP-FORMAT-"
"""Followed by the version, this names an empty file: there is nothing in it to damage or to write by halves."""

MEMO = "memo"
NAME = re.compile(r"\w[\w.+-]{0,99}")
KEY = re.compile(r"[a-z]\w*-[0-9a-f]{12}")


def store_folder(cache: Path, key: str = "") -> Path:
    """Return the Zarr group of one version of a feature, or without a key the folder of all of them."""
    return cache / "features" / key


def dataset_folder(cache: Path, name: str = "") -> Path:
    """Return the folder of a dataset's records, or without a name the folder of all of them."""
    return cache / "datasets" / name


def memo_folder(cache: Path, topic: str) -> Path | None:
    """Return a folder for results that can be worked out again, or None for a pack or a read-only cache."""
    folder = cache / MEMO / topic
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None


def check_name(name: str) -> None:
    """Refuse a dataset name that could not be one folder's name."""
    if not NAME.fullmatch(name):
        raise InputError(
            f"{name!r} cannot name a dataset. Use up to 100 letters, digits and . _ + -, "
            "starting with a letter or digit."
        )


def check_format(found: object, cache: Path) -> None:
    """Refuse a cache or pack that a later release wrote."""
    if str(found) != str(FORMAT):
        raise CacheError(
            f"{cache} has format {found}, and this cxrprep reads format {FORMAT}. Upgrade cxrprep."
        )


def is_cache(cache: Path) -> bool:
    """Say whether ``cache`` is a cache folder. One of another format is an error."""
    markers = list(cache.glob(f"{MARKER}*"))
    for marker in markers:
        check_format(marker.name.removeprefix(MARKER), cache)
    return bool(markers)


def create(cache: Path) -> None:
    """Make ``cache`` a cache folder, if it is not one yet. Any number of jobs may do so at once."""
    if not is_cache(cache):
        cache.mkdir(parents=True, exist_ok=True)
        (cache / f"{MARKER}{FORMAT}").touch()
