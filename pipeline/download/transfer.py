"""Bringing files into a root, so that whatever a scan can see there is whole, and nothing there is replaced."""

import contextlib
import errno
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from cxrprep.cache.files import partial_beside, sync
from cxrprep.manifests.errors import DownloadError
from cxrprep.manifests.wording import counted
from cxrprep.pipeline.download.remote import Arrivals, Listing, RemoteFile

Progress = Callable[[str, int, int], None]

_FAILURES_IN_A_ROW = 5
"""After this many the host is taken to be down."""
_NAMED = 20
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def check_present(files: list[RemoteFile], root: Path, progress: Progress) -> None:
    """Refuse a root in which any of these files differs from the host's."""
    differing = []
    for done, file in enumerate(files):
        progress("Checking", done, len(files))
        if difference := file.difference(root / file.path):
            differing.append((file, difference))
    if differing:
        raise DownloadError(
            f"{root} has {counted(len(differing), 'file')} unlike the host's:\n{_name(differing)}\n"
            "Nothing is replaced. Move them away and run this again, or give another --root."
        )


@contextlib.contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Keep other downloads out of a folder. The lock ends with its process, however that ends."""
    import filelock

    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / "lock").acquire(blocking=False)
    except filelock.Timeout:
        raise DownloadError(f"Another download is at work in {folder}. Run this when it has ended.") from None
    with lock:
        yield


def transfer(listings: list[Listing], root: Path, staging: Path, progress: Progress) -> int:
    """Fetch, verify and place every listed file, and return their bytes. One that fails does not stop the rest."""
    wanted = [file for listing in listings for file in listing.files]
    total = sum(file.size for file in wanted)
    failed: list[tuple[RemoteFile, str]] = []
    placed = done = fetched = in_a_row = 0

    def advance(file: RemoteFile, held: int) -> None:
        if total:
            progress("Downloading, MB", (done + held) // 10**6, total // 10**6)
        else:
            progress("Downloading", placed, len(wanted))

    def arrivals() -> Arrivals:
        for listing in listings:
            if listing.files:
                yield from listing.fetch(listing.files, staging, advance)

    staging.mkdir(exist_ok=True)
    try:
        with contextlib.closing(arrivals()) as arriving:
            for file, problem in arriving:
                if problem := problem or _place(file, staging, root):
                    failed.append((file, problem))
                else:
                    placed += 1
                    fetched += file.size if file.exact else (root / file.path).stat().st_size
                done += file.size
                advance(file, 0)
                if (in_a_row := in_a_row + 1 if problem else 0) == _FAILURES_IN_A_ROW:
                    break
    except OSError as error:
        if error.errno not in _FULL:
            raise
        raise DownloadError(
            f"{root} took {placed:,} of {counted(len(wanted), 'file')}, and no more: {error.strerror}. "
            "Free some space, and run the same command again to go on."
        ) from None
    if failed:
        untried = len(wanted) - placed - len(failed)
        raise DownloadError(
            f"{len(failed):,} of {counted(len(wanted), 'file')} failed"
            f"{f', so {untried:,} more were not tried' if untried else ''}:\n{_name(failed)}\n"
            "Run the same command again to go on."
        )
    return fetched


def _place(file: RemoteFile, staging: Path, root: Path) -> str:
    """Move a file that has arrived into the root, or return what is wrong with it."""
    arrived, target = staging / file.path, root / file.path
    if difference := file.difference(arrived):
        if arrived.is_dir():
            shutil.rmtree(arrived)
        arrived.unlink(missing_ok=True)
        return difference
    for path in arrived.iterdir() if file.instances else [arrived]:
        sync(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    if os.path.lexists(target):
        return "another file has taken its place"
    # A folder of the root may be a link to another disk, where the file must also appear in one step.
    if arrived.stat().st_dev != target.parent.stat().st_dev:
        arrived = Path(shutil.move(arrived, partial_beside(target)))
    arrived.rename(target)
    return ""


def _name(files: list[tuple[RemoteFile, str]]) -> str:
    lines = [f"  {file.path}: {why}" for file, why in files[:_NAMED]]
    return "\n".join(lines + [f"  and {len(files) - _NAMED:,} more"] * (len(files) > _NAMED))
