"""A Nextcloud share, as BIMCV gives one to those who accept its agreement. The link's token is the WebDAV user."""

import contextlib
import functools
import io
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar
from urllib.parse import quote

from cxrprep.manifests.errors import DownloadError, InputError
from cxrprep.pipeline.download.remote import Listing, RemoteFile, Request

if TYPE_CHECKING:
    from cxrprep.pipeline.download.http import HttpFile

_LINK = re.compile(r"(?P<server>https?://[^?#@\s]+?)(/index\.php)?/s/(?P<token>[\w.-]+)([/?#]\S*)?", re.ASCII)
_HEADERS = {
    "X-Requested-With": "XMLHttpRequest"
}  # Nextcloud can be set to refuse a share's requests without it.
_ARCHIVES = (".tar.gz", ".tgz", ".tar")
_CHECKSUMS = "sha1sums.txt"


@dataclass(frozen=True, kw_only=True)
class Share:
    """The archives at the top of a share. We hold no link of our own."""

    agreement: str
    """The page that gives the link."""
    offline: ClassVar[bool] = False
    size: ClassVar[int] = 0

    @property
    def origin(self) -> str:
        """Where the link comes from."""
        return f"the share whose link {self.agreement} gives you"

    @contextlib.contextmanager
    def open(self, request: Request) -> Iterator[Listing]:
        """List the archives, with their SHA-1 if the share has a list of them."""
        if not (link := _LINK.fullmatch(request.link.strip())):
            raise InputError(
                f"{'That is not a link to a share. ' if request.link else ''}Accept the agreement at {self.agreement}, "
                "and put the link that it gives, https://SERVER/index.php/s/TOKEN, in $CXRPREP_LINK or --link."
            )
        import requests

        from cxrprep.pipeline.download import http

        address, login = f"{link['server']}/public.php/webdav/", (link["token"], "")
        sizes = self._sizes(address, login)
        with requests.Session() as session:
            session.auth = login
            session.headers.update(_HEADERS)
            sums = _checksums(http.HttpFile(session, address + _CHECKSUMS, sizes.get(_CHECKSUMS, 0)))
            files = [
                RemoteFile(
                    path=name,
                    key=address + quote(name),
                    size=sizes.get(name, 0),
                    checksum=("sha1", sums[name]) if name in sums else None,
                    is_image="_part" in name,
                )
                for name in sorted(sizes.keys() | sums.keys())  # One that only the checksums name is missing.
                if name.endswith(_ARCHIVES)
            ]
            part = f"{zlib.crc32(' '.join(file.path for file in files).encode()):08x}"
            yield Listing(files, functools.partial(http.fetch, session), part)

    def _sizes(self, address: str, login: tuple[str, str]) -> dict[str, int]:
        from xml.etree.ElementTree import ParseError

        import httpx
        from webdav4.client import Client, ClientError

        from cxrprep.pipeline.download.http import TIMEOUT_SECONDS, failure

        try:
            client = Client(address, auth=login, headers=_HEADERS, timeout=TIMEOUT_SECONDS)
            with client.http:
                entries: list[Any] = client.ls("")
        except (ClientError, httpx.HTTPError, httpx.InvalidURL, ParseError, ValueError) as error:
            raise DownloadError(
                f"Could not list the share: {failure(error)}. Check that the link opens in a browser; "
                f"{self.agreement} gives a new one."
            ) from None
        return {entry["name"]: entry["content_length"] or 0 for entry in entries if entry["type"] == "file"}


def _checksums(stream: "HttpFile") -> dict[str, str]:
    """Read what ``sha1sum`` wrote. Its folders are those of the owners' own disk."""
    try:
        with io.TextIOWrapper(io.BufferedReader(stream), encoding="utf-8-sig", errors="replace") as lines:
            found = [re.fullmatch(r"([0-9a-fA-F]{40})\s+\*?(?:.*/)?(.+)", line.strip()) for line in lines]
    except DownloadError as error:
        raise DownloadError(f"Could not fetch {_CHECKSUMS}: {error}.") from None
    return {match[2]: match[1].lower() for match in found if match}
