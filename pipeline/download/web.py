"""One file at a public address."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from cxrprep.manifests.errors import DownloadError
from cxrprep.pipeline.download.remote import Listing, RemoteFile, Request


@dataclass(frozen=True)
class WebFile:
    """A table that goes into the root under its own name."""

    origin: str
    offline: ClassVar[bool] = False
    size: ClassVar[int] = 0

    @contextlib.contextmanager
    def open(self, request: Request) -> Iterator[Listing]:
        """Ask for its size."""
        import requests

        from cxrprep.pipeline.download import http

        with requests.Session() as session:
            session.headers["Accept-Encoding"] = "identity"
            try:
                answer = session.head(self.origin, allow_redirects=True, timeout=http.TIMEOUT_SECONDS)
                answer.raise_for_status()
            except requests.RequestException as error:
                raise DownloadError(f"Could not reach {self.origin}: {http.failure(error)}.") from None
            size = int(answer.headers.get("Content-Length", 0))
            file = RemoteFile(path=self.origin.rpartition("/")[2], key=self.origin, size=size, is_image=False)
            yield Listing([file], functools.partial(http.fetch, session))
