"""Time the installed commands as a user would meet them, start-up included."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.timing import Result


class Took(NamedTuple):
    seconds: float
    output: str
    peak_bytes: int
    """The most memory that any one of its child processes held."""
    processor_seconds: float
    own_peak_bytes: int


def run_command(program: str, *arguments: object, watch_memory: bool = False) -> Took:
    """Run ``cxrprep`` or ``cxrtrain``, which must succeed."""
    command = [shutil.which(program, path=Path(sys.executable).parent) or program, *map(str, arguments)]
    peak = own_peak = 0
    with tempfile.TemporaryFile("w+") as output:
        started, used = time.perf_counter(), _used_by_children()
        process = psutil.Popen(command, stdout=output, stderr=subprocess.STDOUT)
        while watch_memory and process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max([peak, *(child.memory_info().rss for child in process.children(recursive=True))])
                own_peak = max(own_peak, process.memory_info().rss)
            time.sleep(0.1)
        process.communicate()
        seconds = time.perf_counter() - started
        output.seek(0)
        if process.returncode:
            raise RuntimeError(f"{' '.join(command)} failed:\n{output.read()}")
        return Took(seconds, output.read(), peak, _used_by_children() - used, own_peak)


def command_row(work: str, program: str, *arguments: object) -> Result:
    """Time one command by the clock, and note its processor time, which a busy machine changes less."""
    took = run_command(program, *arguments)
    return Result(work=work, seconds=took.seconds, note=f"{took.processor_seconds:.1f} s of processor time")


def _used_by_children() -> float:
    times = os.times()
    return times.children_user + times.children_system


def median_of_three(program: str, *arguments: object) -> float:
    """Return the middle time of a command that can be repeated."""
    return sorted(run_command(program, *arguments).seconds for _ in range(3))[1]
