"""Machine code on disk: shared between processes, and never a reason for a wrong answer or a failure."""

import os
import pkgutil
import subprocess
import sys
import tempfile

import numba
import numpy as np
import pytest

from tests.folders import flip_bit

SOURCE = """
from cxrprep.pipeline.kernels import kernel

@kernel
def double(values):
    return 2 * values[0]
"""
DTYPES = ("uint8", "int16", "float32", "float64")


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """Return a function that imports the kernel anew, as another process would."""
    (tmp_path / "doubling.py").write_text(SOURCE)
    (tmp_path / "tmp").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)

    def load():
        sys.modules.pop("doubling", None)
        return pkgutil.resolve_name("doubling:double")

    return load


def compiles(double, dtype="uint8"):
    """Check the kernel's answer, and return whether it had to be compiled."""
    before = double.stats.cache_misses.total()
    assert double(np.array([21], dtype)) == 42
    return double.stats.cache_misses.total() > before


def test_processes_that_compile_at_once_each_keep_their_own_code(fresh, tmp_path):
    script = (
        "import sys, numpy, doubling; print(flush=True); input(); doubling.double(numpy.ones(1, sys.argv[1]))"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    jobs = [subprocess.Popen([sys.executable, "-c", script, each], cwd=tmp_path, **pipes) for each in DTYPES]
    for job in jobs:
        job.stdout.readline()
    for job in jobs:
        os.write(job.stdin.fileno(), b"\n")
    for job in jobs:
        job.communicate()

    double = fresh()
    assert [compiles(double, each) for each in DTYPES] == [False] * 4


@pytest.mark.parametrize("damage", ["emptied", "cut", "flipped", "swapped"])
def test_damaged_code_is_compiled_again_and_replaced(fresh, tmp_path, damage):
    assert all(compiles(fresh(), each) for each in DTYPES[::2])
    paths = list(tmp_path.glob("__pycache__/*.zip"))
    for path, other in zip(paths, [path.read_bytes() for path in reversed(paths)], strict=True):
        if damage == "flipped":
            flip_bit(path, path.stat().st_size // 2)
        else:
            path.write_bytes({"emptied": b"", "cut": path.read_bytes()[:2000], "swapped": other}[damage])

    assert [compiles(fresh(), each) for each in DTYPES[::2] * 2] == [True, True, False, False]


def test_edited_source_is_compiled_again(fresh, tmp_path):
    compiles(fresh())
    (tmp_path / "doubling.py").write_text(SOURCE.replace("2 *", "10 *"))

    assert fresh()(np.array([21], "uint8")) == 210


@pytest.mark.parametrize("fallback", ["absent", "open to all", "a link"])
def test_with_no_home_code_is_kept_only_where_nobody_else_can_write(fresh, tmp_path, monkeypatch, fallback):
    for name in ("__pycache__", "home"):  # Root ignores permissions, but not a file in the way.
        (tmp_path / name).touch()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    folder = tmp_path / "tmp" / f"cxrprep-kernels-{os.geteuid()}"
    if fallback == "open to all":
        folder.mkdir()
        folder.chmod(0o777)
    elif fallback == "a link":
        folder.symlink_to(tmp_path)

    assert [compiles(fresh()), compiles(fresh())] == [True, fallback != "absent"]
    assert len(list(folder.glob("*.zip"))) == (fallback == "absent")


def test_a_full_disk_costs_only_the_keeping(fresh, tmp_path):
    script = """
import resource, numpy, doubling
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
print(doubling.double(numpy.array([21])))
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "42\n"
    assert not list(tmp_path.glob("__pycache__/*.zip*"))


def test_wrong_arguments_are_told_from_a_machine_that_cannot_compile(fresh, tmp_path):
    with pytest.raises(numba.TypingError):
        fresh()(1.0)
    (tmp_path / "tmp").rmdir()
    with pytest.raises(ImportError, match="numba cannot compile double"):
        fresh()(np.ones(1))
