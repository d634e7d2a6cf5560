"""The function behind ``cxrprep download``."""

import contextlib
import os
import shutil
import textwrap
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from rich.filesize import decimal

from cxrprep.manifests.arguments import PathLike
from cxrprep.manifests.errors import DownloadError, InputError
from cxrprep.manifests.sampling import in_turn
from cxrprep.manifests.settings import suggest
from cxrprep.pipeline.download.catalogue import HOSTED
from cxrprep.pipeline.download.remote import Listing, RemoteFile, Request
from cxrprep.pipeline.download.transfer import Progress, check_present, exclusive, transfer
from cxrprep.pipeline.inputs import downloads
from cxrprep.pipeline.inputs.datasets import default_name, find_root
from cxrprep.pipeline.sources import SOURCES

_EXTRA = ("filelock", "httpx", "idc_index_data", "kagglehub", "kagglesdk", "requests", "s5cmd", "webdav4")


@dataclass(frozen=True, kw_only=True)
class Download:
    """What a download takes, and what it fetched."""

    source: str
    root: Path
    licence: str
    origins: tuple[str, ...]
    files: dict[str, int] | None
    """Each path below the root, with its bytes. A DICOM series is one. None if only the host can say."""
    bytes: int
    """Of all the files; 0 if that is not known."""
    estimated: bool
    present: int = 0
    """How many of the files were there already."""
    needed_bytes: int
    free_bytes: int
    fetched_bytes: int = 0


def download(
    source: str,
    root: PathLike | None = None,
    *,
    limit: int | None = None,
    dry_run: bool = False,
    all_images: bool = False,
    link: str | None = None,
    announce: Callable[[Download], None] | None = None,
    progress: Progress | None = None,
) -> Download:
    """Fetch a public dataset to where `build` expects it, as ``cxrprep download`` does.

    A second call verifies what is there, and fetches only the rest. No file is ever replaced.

    Parameters
    ----------
    source : str
        A public dataset, such as ``"ar"``.
    root : str or path, optional
        By default ``$CXRPREP_DATA/<source>``, else ``data/<source>``.
    limit : int, optional
        Fetch a trial of this many images, videos or archives, with every table.
    dry_run : bool
        Say what would be fetched, without using the network or writing anything.
    all_images : bool
        Also fetch what the adapter's selection would leave out. CT series are still left out.
    link : str, optional
        For ``bimcv``, the share's link. By default ``$CXRPREP_LINK``.
    announce : callable, optional
        Given the licence and size, as a `Download`, before anything is fetched.
    progress : callable, optional
        Told the stage, how much of it is done, and of how much.

    Returns
    -------
    Download
        Its ``root``, ``licence``, ``files`` and ``bytes``.

    Raises
    ------
    InputError
        If the dataset must be fetched by hand. The message says how.
    DownloadError
        If the ``download`` extra or disk space is lacking, or any file failed.

    Examples
    --------
    >>> len(download("ar", dry_run=True).files)
    250
    """
    name = _hosted_name(source, root)
    if limit is not None and limit < 1:
        raise InputError(f"--limit must be 1 or more, got {limit}.")
    folder = find_root(name, root)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is not a folder.")
    request = Request(all_images=all_images, link=link or os.environ.get("CXRPREP_LINK", ""))
    hosts = HOSTED[name].hosts
    try:
        with contextlib.ExitStack() as stack:
            size = sum(host.size for host in hosts) * (limit is None)
            plan = Download(
                source=name,
                root=folder,
                licence=HOSTED[name].licence,
                origins=tuple(host.origin for host in hosts),
                files=None,
                bytes=size,
                estimated=True,
                needed_bytes=size,
                free_bytes=shutil.disk_usage(next(p for p in (folder, *folder.parents) if p.exists())).free,
            )
            if dry_run and not all(host.offline for host in hosts):
                return plan
            listings = [stack.enter_context(host.open(request)) for host in hosts]
            for host, listing in zip(hosts, listings, strict=True):
                if not listing.files:
                    raise DownloadError(f"None of the dataset's files is in {host.origin}.")
            plan = _with_files(plan, listings, limit)
            if dry_run:
                return plan
            if announce:
                announce(plan)
            return replace(plan, fetched_bytes=_carry_out(plan, listings, progress or (lambda *step: None)))
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _EXTRA:
            raise
        raise DownloadError(
            f"Downloading {name} needs {error.name}, which comes with the download extra.\n"
            "Get it, in the clone, with: pip install '.[download]'"
        ) from None


def _hosted_name(source: str, root: PathLike | None) -> str:
    """Return the dataset's name if we can fetch it. If not, say what the user can do."""
    if (name := default_name(source)) in HOSTED:
        return name
    public = [
        *HOSTED,
        *(other for other, adapter in SOURCES.items() if adapter.download and other not in HOSTED),
    ]
    if name not in public:
        raise InputError(f"There is no dataset {source!r} to download. {suggest(name, public)}")
    raise InputError(
        f"{name} is fetched by hand, from {SOURCES[name].download}\n"
        f"Unpack it so that {find_root(name, root)} holds:\n{textwrap.indent(SOURCES[name].tree, '    ')}\n"
        f"Then run: {downloads.command('build --source', name, root and find_root(name, root))}"
    )


def _trial(files: list[RemoteFile], limit: int | None) -> list[RemoteFile]:
    """Return the tables and a sample of the images, from each folder in turn. A larger sample holds a smaller."""
    images = sorted(
        (file for file in files if file.is_image), key=lambda file: zlib.crc32(file.path.encode())
    )
    chosen = {images[at] for at in in_turn(file.path.rpartition("/")[0] for file in images)[:limit]}
    return [file for file in files if file in chosen or not file.is_image]


def _work_folder(plan: Download, listings: list[Listing]) -> Path:
    return (
        plan.root / downloads.FOLDER / "-".join([plan.source, *(each.part for each in listings if each.part)])
    )


def _with_files(plan: Download, listings: list[Listing], limit: int | None) -> Download:
    files = _trial([file for listing in listings for file in listing.files], limit)
    absent = [file for file in files if not os.path.lexists(plan.root / file.path)]
    staging = _work_folder(plan, listings) / "files"
    begun = sum(path.stat().st_size for file in absent if (path := staging / file.path).is_file())
    return replace(
        plan,
        files={file.path: file.size for file in files},
        bytes=sum(file.size for file in files),
        estimated=not all(file.exact for file in files if file.is_image),
        present=len(files) - len(absent),
        needed_bytes=max(0, sum(file.size for file in absent) - begun),
    )


def _carry_out(plan: Download, listings: list[Listing], progress: Progress) -> int:
    """Fetch what the root lacks, and return its bytes. Until that has ended, a build refuses the root."""
    if plan.needed_bytes > plan.free_bytes:
        raise DownloadError(
            f"{plan.source} needs {decimal(plan.needed_bytes)} more, but {plan.root} has {decimal(plan.free_bytes)} "
            "free. Free some space, give another --root, or fetch a trial with --limit."
        )
    every = [file for listing in listings for file in listing.files]
    present = {file: None for file in every if os.path.lexists(plan.root / file.path)}
    check_present(list(present), plan.root, progress)
    wanted = [
        replace(
            listing, files=[f for f in listing.files if f.path in (plan.files or ()) and f not in present]
        )
        for listing in listings
    ]
    work = _work_folder(plan, listings)
    if len(present) == len(every) and not work.exists():
        return 0
    with exclusive(work):
        downloads.record(work, downloads.State(source=plan.source))
        fetched = transfer(wanted, plan.root, work / "files", progress)
        if (held := len(present) + sum(len(listing.files) for listing in wanted)) < len(every):
            downloads.record(work, downloads.State(source=plan.source, trial=(held, len(every))))
            return fetched
        shutil.rmtree(work / "files")
        (work / downloads.STATE).unlink()
    shutil.rmtree(work, ignore_errors=True)
    with contextlib.suppress(OSError):  # Another share's download may be there.
        work.parent.rmdir()
    return fetched
