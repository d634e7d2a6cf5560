"""One process that imports what local workers need while the build is planned, and of which each is then a fork."""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator, Mapping
from multiprocessing import forkserver, resource_tracker
from typing import Any

WORKER_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
    # Dask's default hands memory back after every image, and each page must then be faulted in again.
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    # A worker has one busy thread. In an arena of its own, its files landed at an address that AMD copies to slowly.
    "MALLOC_ARENA_MAX": "1",
}

# A program has one fork server, and multiprocessing has no public way to ask after it or to stop it.
_server: Any = forkserver._forkserver  # type: ignore[attr-defined]


@contextlib.contextmanager
def environment(changes: Mapping[str, str]) -> Iterator[None]:
    """Set variables for the processes started in this block, and undo every change made in it."""
    before = dict(os.environ)
    os.environ.update(changes)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


@contextlib.contextmanager
def warm_parent() -> Iterator[str]:
    """Yield the way to start workers: ``forkserver``, or ``spawn`` where the build cannot have a server of its own."""
    if sys.platform != "linux" or _server._forkserver_pid or not _start():
        yield "spawn"
        return
    try:
        yield "forkserver"
    finally:
        os.kill(_server._forkserver_pid, signal.SIGKILL)  # With nothing to build, it is still importing.
        _server._stop()


def _start() -> bool:
    resource_tracker.ensure_running()  # Starting it would unblock the signals.
    theirs = _server._preload_modules
    forkserver.set_forkserver_preload(["cxrprep.pipeline.build.warm"])
    # The server inherits the blocking, and so outlives a signal to the whole job, as its workers must.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM))
    try:
        # Without a safe path it would import from the working folder, which may be a download.
        with environment(WORKER_ENVIRONMENT | {"PYTHONSAFEPATH": "1"}):
            forkserver.ensure_running()
    except OSError:  # $TMPDIR is too long a path for a socket.
        return False
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        forkserver.set_forkserver_preload(theirs)
    return True
