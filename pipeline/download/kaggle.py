"""Kaggle, through kagglehub's client and the user's own credentials.

Kaggle answers a download with the address of one zip file. Reading its members there by range, and not with
``kagglehub.dataset_download``, gives sizes and checksums beforehand, allows a trial, and needs half the disk.
"""

import contextlib
import functools
import io
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from cxrprep.manifests.errors import DownloadError
from cxrprep.pipeline.download.remote import BLOCK_BYTES, Advance, Arrivals, Listing, RemoteFile, Request
from cxrprep.pipeline.scan.files import is_document

_LITTER = re.compile(r"(^|/)(\.[^./]|__MACOSX/)")
_SIGN_IN = (
    "\nMake a token at https://www.kaggle.com/settings, and put it in $KAGGLE_API_TOKEN "
    "or ~/.kaggle/access_token."
)


@dataclass(frozen=True, kw_only=True)
class Kaggle:
    """A competition's files, or one version of a dataset."""

    name: str
    """A competition, or ``owner/dataset``."""
    version: int | None = None
    skip: str = "(?!)"
    """A pattern for the members that only ``--all-images`` fetches."""
    size: int = 0
    offline: ClassVar[bool] = False

    @property
    def origin(self) -> str:
        """Its page."""
        if self.version is None:
            return f"https://www.kaggle.com/competitions/{self.name}"
        return f"https://www.kaggle.com/datasets/{self.name}/versions/{self.version}"

    @contextlib.contextmanager
    def open(self, request: Request) -> Iterator[Listing]:
        """List the zip file's members, in the order in which they lie."""
        import requests

        from cxrprep.pipeline.download.http import HttpFile

        url, size = self._locate()
        with (
            requests.Session() as session,
            io.BufferedReader(HttpFile(session, url, size), BLOCK_BYTES) as stream,
        ):
            try:
                archive = zipfile.ZipFile(stream)
            except (zipfile.BadZipFile, DownloadError) as error:
                raise DownloadError(f"Could not list {self.origin}: {error}.") from None
            files = [
                RemoteFile(
                    path=member.filename,
                    key=member.filename,
                    size=member.file_size,
                    checksum=("crc32", f"{member.CRC:08x}"),
                    is_image=not is_document(member.filename),
                )
                for member in sorted(archive.infolist(), key=lambda member: member.header_offset)
                if not (member.is_dir() or _LITTER.search(member.filename))
                and (request.all_images or not re.search(self.skip, member.filename))
            ]
            yield Listing(files, functools.partial(_fetch, archive))

    def _locate(self) -> tuple[str, int]:
        """Return the zip file's signed address and its size."""
        from kagglehub.clients import build_kaggle_client
        from kagglesdk.competitions.types.competition_api_service import ApiDownloadDataFilesRequest
        from kagglesdk.datasets.types.dataset_api_service import ApiDownloadDatasetRequest

        from cxrprep.pipeline.download.http import failure

        advice = _SIGN_IN + f"\nAccept the rules at {self.origin}/rules." * (self.version is None)
        try:
            client = build_kaggle_client()
        except ValueError as error:
            raise DownloadError(f"{error}.") from None
        try:
            with client, contextlib.redirect_stdout(sys.stderr):  # kagglehub prints news of its own releases.
                if self.version is None:
                    query = ApiDownloadDataFilesRequest()
                    query.competition_name = self.name
                    answer = client.competitions.competition_api_client.download_data_files(query)
                else:
                    query = ApiDownloadDatasetRequest()
                    query.owner_slug, query.dataset_slug = self.name.split("/")
                    query.dataset_version_number = self.version
                    answer = client.datasets.dataset_api_client.download_dataset(query)
                answer.close()
        except OSError as error:  # Which every error of requests is.
            refused = getattr(getattr(error, "response", None), "status_code", 0) in (401, 403)
            raise DownloadError(
                f"Could not list {self.origin}: {failure(error)}.{advice * refused}"
            ) from None
        except ValueError:  # Its message quotes the token.
            raise DownloadError(f"The Kaggle token holds a character that no token has.{advice}") from None
        if answer.headers.get("Accept-Ranges") != "bytes" or "Content-Length" not in answer.headers:
            raise DownloadError(
                f"Kaggle did not offer a file that can be read in parts. Fetch {self.origin} by hand."
            )
        return answer.url, int(answer.headers["Content-Length"])


def _fetch(archive: zipfile.ZipFile, files: list[RemoteFile], staging: Path, advance: Advance) -> Arrivals:
    from cxrprep.pipeline.download.http import append

    for file in files:
        (staging / file.path).unlink(missing_ok=True)
        try:
            with archive.open(file.key) as member:
                append(member, staging / file.path, functools.partial(advance, file))
        except DownloadError as error:
            yield file, str(error)
        except (zipfile.BadZipFile, zlib.error, EOFError):
            yield file, "it fails its checksum"
        else:
            yield file, ""
