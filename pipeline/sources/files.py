"""Listing the files under a root."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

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


def is_document(path: str) -> bool:
    """Whether the name alone shows that a file is not an image."""
    return _DOCUMENT.search(path) is not None


def folders(
    root: Path, skip: Callable[[str], bool] = lambda folder: False
) -> Iterator[tuple[str, list[str]]]:
    """Yield each folder, as ``a/b/`` or empty for the root, with its files' names, both in sorted order.

    Links are followed, except back to a folder above. Hidden files and archivers' litter are passed over, and
    so is any folder for which ``skip`` is true. A folder that cannot be listed is an error, never a gap.
    """
    waiting = [("", os.path.realpath(root), ())]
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
        yield folder, sorted(names)
        waiting += sorted(inside, reverse=True)


def walk(root: Path, skip: Callable[[str], bool] = lambda folder: False) -> list[str]:
    """Return the path of every file that `folders` finds, relative to the root."""
    return [folder + name for folder, names in folders(root, skip) for name in names]
