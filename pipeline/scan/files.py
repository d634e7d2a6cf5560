"""Listing the files under a root, and telling whether one has changed."""

import errno
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from cxrprep.cache.ownership import is_output, own_entries
from cxrprep.manifests.errors import InputError
from cxrprep.pipeline.readers.formats import IMAGE_ENDINGS

_TABLE_ENDINGS = [
    table + packed for table in (".csv", ".tsv") for packed in ("", ".gz", ".bz2", ".xz", ".zip")
]
_OTHER_ENDINGS = (
    ".txt .md .rst .xls .xlsx .xlsm .json .xml .yml .yaml .toml .ini .inf .log .htm .html .css .js .pdf .doc .docx "
    ".py .ipynb .db .tcia .dll .jar .ico /dicomdir /licence /license /readme /version"
)
_DOCUMENTS = (*_TABLE_ENDINGS, *_OTHER_ENDINGS.split())
_NOT_UTF8 = "its name is not UTF-8, so rename it to have it read"

Skip = Callable[[str], bool]
LeftOut = list[tuple[str, str]]
"""Paths that were passed over, each with the reason."""
FileState = tuple[int, ...]
"""A file's size, and when it and its inode were last changed; empty if it is missing."""


def stat_file(root: str, path: str) -> tuple[FileState, int]:
    """Return a file's state and its inode number."""
    try:
        status = os.stat(os.path.join(root, path))
    except (OSError, ValueError):
        return (), 0
    return (status.st_size, status.st_mtime_ns, status.st_ctime_ns), status.st_ino


def first_middle_last(paths: Sequence[str]) -> list[str]:
    """Return up to three paths, by which a group of similar files is judged without opening them all."""
    return sorted({paths[0], paths[len(paths) // 2], paths[-1]})


def is_document(path: str) -> bool:
    """Whether the name alone shows that a file is not an image."""
    return f"/{path}".lower().endswith(_DOCUMENTS)


def same_file(one: Path, other: Path | None) -> bool:
    """Whether two paths lead to one place."""
    return other is not None and os.path.realpath(one) == os.path.realpath(other)


def folders(
    root: Path, skip: Skip = lambda folder: False, left_out: LeftOut | None = None
) -> Iterator[tuple[str, list[str]]]:
    """Yield each folder, as ``a/b/`` or empty for the root, with its files' sorted names, before those inside it.

    Links are followed, but each folder is listed once, by its own name if it has one under the root. Hidden files,
    archivers' litter and our own output are passed over, and so is any folder for which ``skip`` is true. Pipes,
    link loops and files whose path is not UTF-8 are added to ``left_out``. A gap is never silent: a folder that
    cannot be listed is an error, and so is such a path where there is no ``left_out`` to report it in.
    """
    passed_over = [] if left_out is None else left_out
    top = os.path.realpath(root)
    seen = set()
    waiting = deque([("", top)])  # Links wait at the far end, behind every real folder.
    while waiting:
        folder, real = waiting.popleft()
        if real in seen:
            passed_over.append((_printable(folder), "a link to a folder that is already listed"))
            continue
        seen.add(real)
        names, inside, links, others = _entries(real)
        entries = [*names, *inside, *links]
        if folder and is_output(Path(real), entries):
            continue
        if ours := own_entries(Path(real), entries):
            names, inside = ([name for name in each if name not in ours] for each in (names, inside))
        passed_over += [(_printable(folder + name), why) for name, why in others]
        if not _is_utf8(folder + "".join(names)):
            unreadable = [_printable(folder + name) for name in names if not _is_utf8(folder + name)]
            if left_out is None and (lost := [path for path in unreadable if not is_document(path)]):
                raise InputError(f"The name of {lost[0]} in {root} is not UTF-8. Rename it.")
            passed_over += [(path, _NOT_UTF8) for path in unreadable]
            names = [name for name in names if _is_utf8(folder + name)]
        if _is_utf8(folder):
            yield folder, names
        for name in reversed(inside):
            if not skip(child := f"{folder}{name}/"):
                waiting.appendleft((child, os.path.join(real, name)))
        for name in links:
            target = os.path.realpath(os.path.join(real, name))
            leads_up = Path(real).is_relative_to(target) or Path(top).is_relative_to(target)
            if not leads_up and not skip(child := f"{folder}{name}/"):
                waiting.append((child, target))


def _entries(folder: str) -> tuple[list[str], list[str], list[str], LeftOut]:
    """Return the names of a folder's files, its folders, its links to folders, and all else with what it is."""
    files, others = [], []
    inside: list[str] = []
    links: list[str] = []
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(".") or entry.name in ("__MACOSX", "@eaDir"):
                continue
            try:
                if entry.is_file():
                    files.append(entry.name)
                elif entry.is_dir():
                    (links if entry.is_symlink() else inside).append(entry.name)
                elif os.path.exists(entry.path):
                    others.append((entry.name, "not a regular file"))
                elif entry.name.lower().endswith(IMAGE_ENDINGS):
                    files.append(entry.name)  # A broken link to an image is a missing image.
                else:
                    others.append((entry.name, "a broken link"))
            except OSError as error:
                if error.errno not in (errno.ELOOP, errno.ENOTDIR):
                    raise
                others.append((entry.name, "a broken link"))
    return sorted(files), sorted(inside), sorted(links), sorted(others)


def _is_utf8(name: str) -> bool:
    return name.isascii() or _printable(name) == name


def _printable(name: str) -> str:
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def walk(root: Path, skip: Skip = lambda folder: False, left_out: LeftOut | None = None) -> list[str]:
    """Return the path of every file that `folders` finds, relative to the root, in the order of their folders."""
    return [folder + name for folder, names in sorted(folders(root, skip, left_out)) for name in names]


def existing_paths(root: Path, paths: Iterable[str]) -> set[str]:
    """Return the paths that exist, listing each folder once, which a network disk does faster than many look-ups."""
    listings: dict[str, set[str]] = {}
    found = set()
    for path in paths:
        folder, slash, name = path.rpartition("/")
        if folder not in listings:
            listings[folder] = _names_in(os.path.join(root, folder or slash))
        if name in listings[folder]:
            found.add(path)
    return found


def _names_in(folder: str) -> set[str]:
    if not os.path.isdir(folder):
        return set()
    with os.scandir(folder) as entries:
        return {entry.name for entry in entries if not entry.is_symlink() or os.path.exists(entry.path)}
