"""Listing the files under a root, and telling whether one has changed."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from cxrprep.cache.layout import MARKER

PLAIN = (".png", ".jpg", ".jpeg", ".bmp")
"""Endings of files that hold one picture and no patient id, and so need not be opened to be listed."""
VIDEOS = (".mp4", ".m4v", ".avi", ".mov", ".mpeg", ".mpg", ".mkv", ".webm", ".wmv", ".gif")
IMAGES = (
    *PLAIN,
    *VIDEOS,
    ".dcm",
    ".dicom",
    ".ima",
    ".tif",
    ".tiff",
    ".webp",
    ".jp2",
    ".j2k",
    ".nii",
    ".nii.gz",
)

_DOCUMENT = re.compile(
    r"(\.(txt|md|rst|csv|tsv|xlsx?|json|xml|ya?ml|toml|ini|html?|pdf|docx?|py|ipynb|log|db|tcia)|"
    r"(^|/)(dicomdir|licen[cs]e|readme|version))$",
    re.IGNORECASE,
)


State = tuple[int, ...]
"""A file's size, and when it and its inode were last changed; empty if it is missing."""


def look_at(root: str, path: str) -> tuple[State, int]:
    """Return a file's state and its inode number."""
    try:
        status = os.stat(os.path.join(root, path))
    except (OSError, ValueError):
        return (), 0
    return (status.st_size, status.st_mtime_ns, status.st_ctime_ns), status.st_ino


def is_document(path: str) -> bool:
    """Whether the name alone shows that a file is not an image."""
    return _DOCUMENT.search(path) is not None


def folders(
    root: Path, skip: Callable[[str], bool] = lambda folder: False
) -> Iterator[tuple[str, list[str]]]:
    """Yield each folder, as ``a/b/`` or empty for the root, with its files' names, both in sorted order.

    Links are followed, except back to a folder above. Hidden files, archivers' litter, caches and runs are passed over,
    and so is any folder for which ``skip`` is true. A folder that cannot be listed is an error, never a gap.
    """
    waiting: list[tuple[str, str, tuple[str, ...]]] = [("", os.path.realpath(root), ())]
    while waiting:
        folder, real, above = waiting.pop()
        names, inside = [], []
        with os.scandir(real) as entries:
            for entry in entries:
                if entry.name.startswith(".") or entry.name in ("__MACOSX", "@eaDir"):
                    continue
                if not entry.is_dir():
                    names.append(entry.name)
                elif not skip(child := f"{folder}{entry.name}/"):
                    target = os.path.realpath(entry.path) if entry.is_symlink() else entry.path
                    if not entry.is_symlink() or not any(
                        Path(p).is_relative_to(target) for p in (*above, real)
                    ):
                        inside.append((child, target, (*above, real)))
        if not folder or not _is_output(names):
            yield folder, sorted(names)
            waiting += sorted(inside, reverse=True)


def _is_output(names: list[str]) -> bool:
    """Whether a folder with these files is a cache or a run, whose pictures are not data."""
    return any(name.startswith(MARKER) for name in names) or {"config.toml", "splits.csv"}.issubset(names)


def walk(root: Path, skip: Callable[[str], bool] = lambda folder: False) -> list[str]:
    """Return the path of every file that `folders` finds, relative to the root."""
    return [folder + name for folder, names in folders(root, skip) for name in names]


def present(root: Path, paths: Iterable[str]) -> set[str]:
    """Return the paths that exist, listing each folder once, which a network disk does faster than many look-ups."""
    listings: dict[str, set[str]] = {}
    found = set()
    for path in paths:
        folder, slash, name = path.rpartition("/")
        if folder not in listings:
            try:
                listings[folder] = set(os.listdir(os.path.join(root, folder or slash)))
            except (FileNotFoundError, NotADirectoryError):
                listings[folder] = set()
        if name in listings[folder]:
            found.add(path)
    return found
