"""Leases, which say that a build or gc is at work, so that the two keep out of each other's way.

Each takes its own lease before it looks for the other's, so at least one of them sees the other.
Builds never wait for each other, and no row's correctness rests on a lease.
"""

import contextlib
import os
import secrets
import shutil
import socket
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from cxrprep.cache.outputs import LEASE
from cxrprep.manifests.errors import CacheError

_FOLDER = "running"
_HEARTBEAT_SECONDS = 15
_EXPIRY_SECONDS = 600
"""A lease from another machine that has not been renewed for this long was left by a killed job."""


def list_leases(cache: Path) -> list[Path]:
    """Return every lease, live or not, and nothing else that lies in their folder."""
    return [path for path in (cache / _FOLDER).glob("*") if LEASE.fullmatch(path.name)]


def is_live(lease: Path) -> bool:
    """Say whether the process that took a lease may still be running."""
    try:
        _, host, pid, _ = lease.name.split("@")
        if host == socket.gethostname() and not psutil.pid_exists(int(pid)):
            return False
        return time.time() - lease.stat().st_mtime < _EXPIRY_SECONDS
    except (ValueError, FileNotFoundError):
        return False


def _renew(lease: Path, ended: threading.Event) -> None:
    while not ended.wait(_HEARTBEAT_SECONDS):
        with contextlib.suppress(OSError):
            os.utime(lease)


@contextlib.contextmanager
def hold(cache: Path, kind: str) -> Iterator[Path]:
    """Take a lease for a ``build`` or a ``gc``, and yield its folder, which the holder may use for its own files."""
    lease = cache / _FOLDER / f"{kind}@{socket.gethostname()}@{os.getpid()}@{secrets.token_hex(4)}"
    lease.mkdir(parents=True)
    ended = threading.Event()
    threading.Thread(target=_renew, args=(lease, ended), daemon=True).start()
    try:
        for other in list_leases(cache):
            if other != lease and (kind == "gc" or other.name.startswith("gc@")) and is_live(other):
                work, host, pid, _ = other.name.split("@")
                raise CacheError(
                    f"A {work} is running in {cache} (process {pid} on {host}). Run the {kind} when it has ended; "
                    f"if it was killed, its lease expires within {_EXPIRY_SECONDS // 60} minutes."
                )
        yield lease
    finally:
        ended.set()
        shutil.rmtree(lease, ignore_errors=True)
