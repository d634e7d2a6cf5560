"""Some files of a git repository at one commit, without its history or its other files."""

import contextlib
import functools
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from cxrprep.manifests.errors import DownloadError
from cxrprep.pipeline.download.remote import Advance, Arrivals, Listing, RemoteFile, Request
from cxrprep.pipeline.scan.files import is_document

_FILES_A_REQUEST = 16
_FETCH = ("fetch", "--quiet", "--no-tags", "--filter=blob:none", "origin")
_SETTINGS = (
    "fetch.negotiationAlgorithm=noop",  # Having the commit does not mean having its files.
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=60",
    "core.fsync=none",  # The repository is thrown away.
    "gc.auto=0",
    "maintenance.auto=false",
)


@dataclass(frozen=True, kw_only=True)
class Repository:
    """Git states no file's size before it is fetched, but its name for each file is a checksum."""

    url: str
    commit: str
    take: str
    """A pattern for the paths that are fetched."""
    save_as: str = r"\g<0>"
    """Where a match goes, below the root."""
    skip: str = "(?!)"
    """A pattern for those of them that only ``--all-images`` fetches."""
    size: int = 0
    offline: ClassVar[bool] = False

    @property
    def origin(self) -> str:
        """The repository and the commit."""
        return f"{self.url} at {self.commit[:7]}"

    @contextlib.contextmanager
    def open(self, request: Request) -> Iterator[Listing]:
        """Fetch the commit's tree of names into a temporary repository, and list it."""
        if not shutil.which("git"):
            raise DownloadError(f"Fetching {self.url} needs the program git. Install it, and run this again.")
        with tempfile.TemporaryDirectory(prefix="cxrprep-") as clone:
            try:
                _git(clone, "init", "--quiet", "--bare")
                _git(clone, "remote", "add", "origin", self.url)
                _git(clone, *_FETCH, "--depth=1", self.commit)
                tree = os.fsdecode(_git(clone, "ls-tree", "-r", "-z", self.commit))
            except DownloadError as error:
                raise DownloadError(f"Could not list {self.origin}: {error}") from None
            blobs = [  # Modes 100644 and 100755 leave out links and submodules.
                (match.expand(self.save_as), blob)
                for blob, path in re.findall(r"(?:^|\0)100\d+ blob (\w+)\t([^\0]+)", tree)
                if (match := re.fullmatch(self.take, path))
                and (request.all_images or not re.search(self.skip, path))
            ]
            files = [
                RemoteFile(
                    path=path,
                    key=blob,
                    size=self.size // len(blobs),
                    exact=False,
                    checksum=("git", blob),
                    is_image=not is_document(path),
                )
                for path, blob in blobs
            ]
            yield Listing(files, functools.partial(_fetch, clone))


def _fetch(clone: str, files: list[RemoteFile], staging: Path, advance: Advance) -> Arrivals:
    for start in range(0, len(files), _FILES_A_REQUEST):
        batch = files[start : start + _FILES_A_REQUEST]
        with contextlib.suppress(
            DownloadError
        ):  # Git then asks for each file alone, and says which it lacks.
            _git(clone, *_FETCH, *(file.key for file in batch))
        for file in batch:
            try:
                content = _git(clone, "cat-file", "blob", file.key)
            except DownloadError as error:
                yield file, str(error)
                continue
            (staging / file.path).parent.mkdir(parents=True, exist_ok=True)
            (staging / file.path).write_bytes(content)
            yield file, ""


def _git(clone: str, *arguments: str) -> bytes:
    done = subprocess.run(
        ["git", f"--git-dir={clone}", *(word for each in _SETTINGS for word in ("-c", each)), *arguments],
        env=os.environ | {"GIT_TERMINAL_PROMPT": "0"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    if done.returncode:
        said = " ".join(done.stderr.decode(errors="replace").split())
        raise DownloadError(f"git said {re.sub(r'//[^/ ]*@', '//', said)[:300]}")
    return done.stdout
