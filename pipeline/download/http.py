"""A file on a web server as a seekable stream, which goes on where a cut connection left off."""

import functools
import io
import os
import time
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path
from typing import IO, Any

import requests
import urllib3

from cxrprep.manifests.errors import DownloadError
from cxrprep.pipeline.download.remote import BLOCK_BYTES, Advance, Arrivals, RemoteFile

TIMEOUT_SECONDS = 60
PAUSES = (0.0, 1.0, 4.0, 15.0)
"""Seconds before each new attempt. Any byte that arrives starts the count again."""
_SKIP_BYTES = 1 << 20
"""A gap that costs less to read than a new request does."""
_PASSING = (408, 429, 500, 502, 503, 504)


class HttpFile(io.RawIOBase):
    """Reads by range requests. Its errors leave out the address, which may grant access."""

    def __init__(self, session: requests.Session, url: str, size: int) -> None:
        self._session, self._url, self._size = session, url, size
        self._response: requests.Response | None = None
        self._position = self._received = 0  # Where the reader is, and where the response is.

    def readable(self) -> bool:
        """Return True."""
        return True

    def seekable(self) -> bool:
        """Return True."""
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Move, without a request."""
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        """Read at least one byte, unless the position is at the end."""
        if (wanted := min(len(buffer), self._size - self._position)) <= 0:
            return 0
        for pause in (*PAUSES, None):
            try:
                block = self._read(wanted)
                break
            except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
                self._hang_up()
                answer = getattr(error, "response", None)
                if pause is None or (answer is not None and answer.status_code not in _PASSING):
                    raise DownloadError(failure(error)) from None
                time.sleep(pause)
        if not block:
            self._hang_up()
            raise DownloadError(f"the host sent {self._received:,} of its {self._size:,} bytes")
        buffer[: len(block)] = block
        self._position += len(block)
        return len(block)

    def close(self) -> None:
        """Close the connection."""
        self._hang_up()
        super().close()

    def _read(self, wanted: int) -> bytes:
        if self._response is None or not 0 <= self._position - self._received <= _SKIP_BYTES:
            self._hang_up()
            headers = {"Range": f"bytes={self._position}-", "Accept-Encoding": "identity"}
            self._response = self._session.get(
                self._url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS
            )
            self._response.raise_for_status()
            ranged = self._response.status_code == HTTPStatus.PARTIAL_CONTENT
            self._received = self._position if ranged else 0
        while True:
            gap = self._position - self._received
            block = self._response.raw.read(min(gap, BLOCK_BYTES) or wanted)
            self._received += len(block)
            if not gap or not block:
                return block

    def _hang_up(self) -> None:
        if self._response is not None:
            self._response.close()
        self._response = None


def failure(error: Exception) -> str:
    """Return why a request failed. The libraries' own messages quote addresses and headers."""
    if (answer := getattr(error, "response", None)) is not None:
        return f"the host answered HTTP {answer.status_code}"
    return f"the connection failed ({type(error).__name__})"


def append(source: IO[bytes] | HttpFile, path: Path, advance: Callable[[int], None]) -> None:
    """Add to a file what it lacks of a stream."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        source.seek(file.tell())
        while block := source.read(BLOCK_BYTES):
            file.write(block)
            advance(file.tell())


def fetch(session: requests.Session, files: list[RemoteFile], staging: Path, advance: Advance) -> Arrivals:
    """Fetch files whose keys are their addresses, each from the byte that an earlier attempt reached."""
    for file in files:
        problem = "" if file.size else "the host lacks it, or gives no size"
        if not problem:
            try:
                with HttpFile(session, file.key, file.size) as source:
                    append(source, staging / file.path, functools.partial(advance, file))
            except DownloadError as error:
                problem = str(error)
        yield file, problem
