"""Which folders and files are ours. We write only in our own folders, and replace or delete only our own files.

A folder is taken when it is empty, by putting a marker in it before anything else. Folders of the first release have
no marker, or have one among the user's files, so they are recognised file by file.
"""

import contextlib
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from cxrprep.cache.files import atomic_write, final_name, partial_beside, printable
from cxrprep.cache.outputs import CACHE, DEMO, KINDS, MARKER, Kind
from cxrprep.manifests.errors import InputError

_SYSTEM_FILES = re.compile(
    r"\.DS_Store|\._.*|\.nfs\w+|\.git(keep|ignore)|\.snapshots?|lost\+found|@eaDir|Thumbs\.db|desktop\.ini"
)
"""What systems leave in a folder that their user thinks of as empty."""

_MARKED = {kind.marker: kind for kind in KINDS if kind.marker} | {f"{MARKER}FORMAT-1": CACHE}
_OUR_NAMES = [
    re.compile(f"/{glob}/".replace(".", r"\.").replace("*", "[^/]*").removeprefix("/[^/]*"))
    for glob in {f"{MARKER}*"} | {path.partition("/")[0] for k in KINDS for path in (*k.proofs, *k.traces)}
]
"""A folder with no such name in it is none of ours, which spares a scan any look at the disk.

They are searched for in all of a folder's names, joined by slashes. Each starts with fixed text, so that is several
times quicker than matching each name.
"""


def is_named(folder: Path, kind: Kind, path: Path) -> bool:
    """Say, with no look at the disk, whether ``path`` is one that we give a file in a ``folder`` of this kind."""
    return any(re.fullmatch(pattern, path.relative_to(folder).as_posix()) for pattern in kind.files)


def wrote(folder: Path, kind: Kind, path: Path) -> bool:
    """Say whether ``path``, somewhere in a ``folder`` of this kind, is a file that we wrote or were writing."""
    parts = path.relative_to(folder).parts
    final = "/".join(map(final_name, parts))
    if path.is_symlink() or not path.is_file():
        return False
    for pattern, signature in kind.files.items():
        if re.fullmatch(pattern, final):
            with contextlib.suppress(OSError):
                return signature is None or final != "/".join(parts) or signature(path)
    return final == kind.marker


def _is_marked(folder: Path, kind: Kind) -> bool:
    return any((folder / marker).exists() for marker, owner in _MARKED.items() if owner is kind)


def _is_proven(folder: Path, kind: Kind) -> bool:
    return any(wrote(folder, kind, path) for glob in kind.proofs for path in folder.glob(glob))


def _has_trace(folder: Path, kind: Kind) -> bool:
    return any(any(folder.glob(glob)) for glob in kind.traces)


def _is_all_ours(folder: Path, kinds: Sequence[Kind], path: Path) -> bool:
    """Whether there is nothing of the user's at ``path`` or below it. The search ends at the first such file."""
    if path.is_symlink() or not path.is_dir():
        return bool(_SYSTEM_FILES.fullmatch(path.name)) or any(wrote(folder, kind, path) for kind in kinds)
    if _SYSTEM_FILES.fullmatch(path.name):
        return True
    try:
        names = os.listdir(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError)  # A job has just renamed it.
    return is_output(path, names) or all(_is_all_ours(folder, kinds, path / name) for name in names)


def own_entries(folder: Path, names: Sequence[str]) -> set[str]:
    """Return those of a folder's entries that are our output, where it lies among the user's files.

    Parameters
    ----------
    folder : Path
        Any folder.
    names : sequence of str
        The names of its files and sub-folders.

    Returns
    -------
    set of str
        Files that we wrote, and sub-folders that hold nothing else. The demo's images are data, and not among them.
    """
    joined = f"/{'/'.join(names)}/"
    if not any(pattern.search(joined) for pattern in _OUR_NAMES):
        return set()
    kinds = [k for k in KINDS if k.marker in names or _is_proven(folder, k) or _has_trace(folder, k)]
    return {name for name in names if kinds and _is_all_ours(folder, kinds, folder / name)}


def is_output(folder: Path, names: Sequence[str]) -> bool:
    """Say whether a whole folder is our output, and so holds no data.

    Parameters
    ----------
    folder : Path
        Any folder.
    names : sequence of str
        The names of its files and sub-folders.

    Returns
    -------
    bool
        False for the demo's root, and for a folder that we share with the user: see `own_entries`.
    """
    # The first release put a cache's marker in any folder, so that one does not speak for its neighbours.
    if any(_MARKED[name] not in (CACHE, DEMO) for name in _MARKED.keys() & names):
        return True
    own = own_entries(folder, names)
    return bool(own) and own.issuperset(names)


def _obstacle(folder: Path, kind: Kind) -> str:
    """Return what keeps a folder from being wholly this kind's; nothing if it is new, empty or so already."""
    if _is_marked(folder, kind):
        return ""
    names = os.listdir(folder) if folder.exists() else []
    names = sorted(name for name in names if not _SYSTEM_FILES.fullmatch(name))
    # The marker is looked for again after the listing, because another job writes it before anything else.
    if not names or _is_marked(folder, kind):
        return ""
    if others := [_MARKED[name].name for name in names if name in _MARKED]:
        return others[0]
    in_use = kind.exclusive and (_is_proven(folder, kind) or _has_trace(folder, kind))
    if in_use and all(_is_all_ours(folder, [kind], folder / name) for name in names):
        return ""
    if clash := next((name for name in names if is_named(folder, kind, folder / name)), None):
        return f"{clash}, which may be yours"
    return f"other files, such as {names[0]}"


def require_free(folder: Path, kind: Kind) -> None:
    """Raise `InputError` unless output of this kind may go in ``folder``. Nothing is written."""
    if printable(str(folder)) != str(folder):  # Neither Dask nor safetensors can take such a path.
        raise InputError(f"The path {printable(str(folder))} is not UTF-8. Give another {kind.option}.")
    if os.path.lexists(folder) and not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give {kind.option} a new or empty folder.")
    if kind.exclusive and not _is_proven(folder, kind) and (held := _obstacle(folder, kind)):
        raise InputError(
            f"{folder} holds {held}, so it cannot be used for {kind.name} and is left as it is. "
            f"Give {kind.option} a new or empty folder."
        )


def mark(folder: Path, kind: Kind) -> None:
    """Make a folder that `require_free` has passed, with its marker. Any number of jobs may do so at once."""
    folder.mkdir(parents=True, exist_ok=True)
    if not _is_marked(folder, kind):
        (folder / kind.marker).touch()


def claim(folder: Path, kind: Kind) -> None:
    """Take a new or empty folder for output of this kind, or go on in one that has such output.

    Raises
    ------
    InputError
        If it holds anything else, and this kind needs a folder to itself. It is then left as it is.
    """
    require_free(folder, kind)
    # A marker among the user's images would hide them from scans. A read-only folder may need no more writing.
    if not _obstacle(folder, kind) and (not folder.exists() or os.access(folder, os.W_OK)):
        mark(folder, kind)


def require_replaceable(folder: Path, kind: Kind, paths: Iterable[Path]) -> None:
    """Raise `InputError` if the user has put a file of their own at any of these paths in our ``folder``."""
    for path in paths:
        if os.path.lexists(path) and not wrote(folder, kind, path):
            raise InputError(
                f"{path} was not written by cxrprep, so it is not replaced. Move it, and run the command again."
            )


@contextlib.contextmanager
def writing(folder: Path, kind: Kind, name: str) -> Iterator[Path]:
    """Yield a path to write in a claimed folder. It becomes ``folder / name``, unless that is the user's file."""
    require_replaceable(folder, kind, [folder / name])
    with atomic_write(folder / name) as partial:
        yield partial


def files_below(path: Path) -> list[Path]:
    """Return all but the folders below ``path``, from the top down. Links are listed, and not followed."""
    entries = (Path(parent, name) for parent, folders, files in os.walk(path) for name in (*files, *folders))
    return [entry for entry in entries if entry.is_symlink() or not entry.is_dir()]


def own_files(folder: Path, kind: Kind) -> list[Path]:
    """Return the files that we wrote in a folder of this kind."""
    return [path for path in files_below(folder) if wrote(folder, kind, path)]


def delete(files: Iterable[Path], folder: Path) -> None:
    """Delete files of ours, and the folders up to ``folder`` that this leaves empty."""
    emptied: set[Path] = set()
    for path in files:
        path.unlink(missing_ok=True)
        emptied.update(parent for parent in path.parents if parent.is_relative_to(folder))
    for each in sorted(emptied, reverse=True):
        with contextlib.suppress(OSError):  # It holds something of the user's.
            each.rmdir()


def remove(folder: Path, kind: Kind) -> None:
    """Delete a folder of this kind so that no reader sees it half gone; or, if the user has files in it, ours alone."""
    own = own_files(folder, kind)
    if folder.is_symlink() or own != files_below(folder):
        delete(own, folder)
    else:
        shutil.rmtree(folder.rename(partial_beside(folder)))
