"""Where things lie in a cache folder, and the number of that format."""

import os
import re
from pathlib import Path

from cxrprep.cache import ownership
from cxrprep.cache.outputs import CACHE
from cxrprep.manifests.errors import CacheError, InputError

FORMAT = 2
"""What is written. Format 1 has command text in place of options, and read facts inside each receipt."""
READABLE_FORMATS = (FORMAT, 1)
MARKER = CACHE.marker.removesuffix(str(FORMAT))
"""With a format's number, the name of an empty file, which cannot be damaged or half written.

A cache has a marker for each format that it holds files of.
"""

MEMO = "memo"
NAME = re.compile(r"\w[\w.+-]{0,99}")


def cache_path(cache: str | os.PathLike[str] | None) -> Path:
    """Return the cache that was given; for None, ``$CXRPREP_CACHE``, else ``cxr-cache``."""
    return Path(os.environ.get("CXRPREP_CACHE") or "cxr-cache" if cache is None else cache)


def store_folder(cache: Path, key: str = "") -> Path:
    """Return the Zarr group of one version of a feature, or without a key the folder of all of them."""
    return cache / "features" / key


def dataset_folder(cache: Path, name: str = "") -> Path:
    """Return the folder of a dataset's records, or without a name the folder of all of them."""
    return cache / "datasets" / name


def memo_folder(cache: Path, topic: str) -> Path | None:
    """Return a folder for results that can be worked out again, or None unless ``cache`` is a writable cache."""
    if not is_cache(cache):
        return None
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
    if str(found) not in map(str, READABLE_FORMATS):
        raise CacheError(
            f"{cache} has format {found}, and this cxrprep reads up to {FORMAT}. Upgrade cxrprep."
        )


def is_cache(cache: Path) -> bool:
    """Say whether ``cache`` is a cache folder. One of a later format is an error."""
    markers = list(cache.glob(f"{MARKER}*"))
    for marker in markers:
        check_format(marker.name.removeprefix(MARKER), cache)
    return bool(markers)


def create(cache: Path) -> None:
    """Make a new or empty folder a cache, if it is not one yet. Any number of jobs may do so at once."""
    if not is_cache(cache):
        ownership.claim(cache, CACHE)


def declare_format(cache: Path) -> None:
    """Add the marker of `FORMAT` before writing a file that earlier releases cannot read, so that they refuse."""
    if not (cache / CACHE.marker).exists():
        (cache / CACHE.marker).touch()
