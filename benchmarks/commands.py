"""Time the installed commands as a user would meet them, start-up included."""

import contextlib
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil


class Took(NamedTuple):
    seconds: float
    output: str
    peak_bytes: int
    """The most memory that any one of its child processes held."""


def run_command(program: str, *arguments: object, watch_memory: bool = False) -> Took:
    """Run ``cxrprep`` or ``cxrtrain``, which must succeed."""
    command = [shutil.which(program, path=Path(sys.executable).parent) or program, *map(str, arguments)]
    peak = 0
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        process = psutil.Popen(command, stdout=output, stderr=subprocess.STDOUT)
        while watch_memory and process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max([peak, *(child.memory_info().rss for child in process.children(recursive=True))])
            time.sleep(0.1)
        process.communicate()
        seconds = time.perf_counter() - started
        output.seek(0)
        if process.returncode:
            raise RuntimeError(f"{' '.join(command)} failed:\n{output.read()}")
        return Took(seconds, output.read(), peak)


def median_of_three(program: str, *arguments: object) -> float:
    """Return the middle time of a command that can be repeated."""
    return sorted(run_command(program, *arguments).seconds for _ in range(3))[1]
