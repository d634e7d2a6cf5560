"""Compile numerical loops with numba, and keep the machine code on disk.

numba's own cache is an index beside numbered files, written without a lock. Two processes that compile at once can
take the same number, and one signature then runs another's code. Locks are not to be had on every cluster's file
system, so numba is only ever shown a scratch folder of its own. That folder is kept as one zip archive, which is
replaced whole and has checksums.

numba has no hook for this. A dispatcher calls its own `compile` for each new signature, `enable_caching` reads
`numba.config.CACHE_DIR` at once, and `stats` says whether the code was loaded or compiled. The tests pin all three.
"""

import contextlib
import inspect
import os
import sys
import tempfile
import threading
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import xxhash

from cxrprep.cache.files import atomic_write

Function = TypeVar("Function", bound=Callable[..., Any])

_config: Any = numba.config  # mypy cannot see its settings, which are made as it is imported.
_lock = threading.RLock()  # Compiling a kernel compiles those that it calls.


def kernel(function: Function, **options: Any) -> Function:
    """Compile ``function`` on first use. ``options`` go to `numba.njit`.

    A call raises `ImportError` if this machine cannot compile it. Code that cannot be kept, or that was kept and
    is damaged, costs only the time to compile again.
    """
    dispatcher: Any = numba.njit(nogil=True, **options)(function)
    if _config.DISABLE_JIT:
        return function
    numba_compile = dispatcher.compile

    def compile_once(signature: Any) -> Any:
        with _lock:
            if signature in dispatcher.signatures:
                return numba_compile(signature)
            try:
                with _cached_code(dispatcher, signature):
                    return numba_compile(signature)
            except numba.TypingError:  # The arguments are at fault.
                raise
            except Exception as error:
                if signature in dispatcher.signatures:  # It was compiled, and only saving it failed.
                    return numba_compile(signature)
                raise ImportError(f"numba cannot compile {function.__name__}: {error}") from error

    dispatcher.compile = compile_once
    return cast(Function, dispatcher)


@contextlib.contextmanager
def _cached_code(dispatcher: Any, signature: Any) -> Iterator[None]:
    """Give numba a scratch folder with what was kept for this signature, and keep what it compiles there."""
    function = dispatcher.py_func
    source = Path(inspect.getfile(function))
    key = f"{source!r} {signature} {dispatcher.targetoptions} {sys.version} {numba.__version__}"
    name = f"{source.stem}.{function.__name__}-{xxhash.xxh3_64_hexdigest(key.encode())}.zip"
    folder = next(_writable_folders(source), None)
    with tempfile.TemporaryDirectory(prefix="cxrprep-") as scratch:
        if folder:
            _unpack(folder / name, Path(scratch))
        usual, _config.CACHE_DIR = _config.CACHE_DIR, scratch
        try:
            dispatcher.enable_caching()
        finally:
            _config.CACHE_DIR = usual
        yield
        if folder and dispatcher.stats.cache_misses[signature]:
            _pack(Path(scratch), folder / name)


def _writable_folders(source: Path) -> Iterator[Path]:
    """Yield where code may be kept, best first. It will be run, so outside the install it must be the user's alone."""
    chosen = [Path(_config.CACHE_DIR)] if _config.CACHE_DIR else []
    for folder in (*chosen, source.with_name("__pycache__")):
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                yield folder
    for parent in (os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), tempfile.gettempdir()):
        folder = Path(parent, f"cxrprep-kernels-{os.geteuid()}")
        if not folder.is_absolute():  # There is no home.
            continue
        with contextlib.suppress(OSError):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            status = folder.lstat()
            if status.st_uid == os.geteuid() and not status.st_mode & 0o022 and os.access(folder, os.W_OK):
                yield folder


def _unpack(archive: Path, scratch: Path) -> None:
    with contextlib.suppress(Exception), zipfile.ZipFile(archive) as kept:  # Damage raises all kinds.
        if kept.testzip() is None:
            kept.extractall(scratch)


def _pack(scratch: Path, archive: Path) -> None:
    with (
        contextlib.suppress(OSError),
        atomic_write(archive) as partial,
        zipfile.ZipFile(partial, "w", strict_timestamps=False) as kept,
    ):
        for path in scratch.glob("*/*"):
            kept.write(path, path.relative_to(scratch))
