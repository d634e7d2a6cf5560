import functools
import os
import subprocess
import sys

import pytest

from cxrprep.manifests.errors import InputError
from cxrprep.manifests.user_code import fingerprint, load

MINE = """
import dataclasses, functools, re
import numpy as np
import helpers

GAIN = 2
KERNEL = np.ones(3)
WORDS = {"a", "b", "c", re.compile("d")}
TABLE = {}

@functools.cache
def offset():
    return 10

@dataclasses.dataclass
class Scale:
    factor: int = 5
    def __call__(self, x):
        return x * self.factor

def edges(x, power=1):
    from late import last
    TABLE[x] = WORDS
    return Scale()(x) ** power * GAIN + offset() + KERNEL.sum() + helpers.blur(x) + last()

def unrelated():
    return 7
"""
FILES = {
    "mine.py": MINE,
    "helpers.py": "def blur(x):\n    return x + 100\n",
    "late.py": "last = lambda: 1000\n",
}


@pytest.fixture(autouse=True)
def own_imports(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)


def written(folder, old="", new=""):
    folder.mkdir()
    for name, text in FILES.items():
        (folder / name).write_text(text.replace(old, new))
    return f"{folder}/mine.py:edges"


def fingerprint_afresh(reference):
    path = list(sys.path)
    try:
        return fingerprint(reference)
    finally:
        sys.path[:] = path
        del sys.modules["helpers"], sys.modules["late"]


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("", "", True),
        ("GAIN = 2", "# A comment.\n\nGAIN   =   2", True),
        ("return 7", "return 8", True),
        ("GAIN = 2", "GAIN = 3", False),
        ("ones(3)", "ones(4)", False),
        ('compile("d")', 'compile("e")', False),
        ("return 10\n", "return 11\n", False),
        ("int = 5", "int = 6", False),
        ("x * self", "x + self", False),
        ("power=1", "power=2", False),
        ("** power", "* power", False),
        ("x + 100", "x + 101", False),
        ("1000", "1001", False),
    ],
)
def test_a_fingerprint_follows_all_that_the_function_uses_and_nothing_else(tmp_path, old, new, same):
    before = fingerprint_afresh(written(tmp_path / "a"))

    assert (fingerprint_afresh(written(tmp_path / "b", old, new)) == before) is same


def test_a_module_in_another_process_has_its_files_fingerprint(tmp_path):
    reference = written(tmp_path / "a")
    code = "from cxrprep.manifests.user_code import fingerprint; print(fingerprint('mine:edges'))"

    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path / "a", text=True)

    assert printed.strip() == fingerprint_afresh(reference)


def test_running_a_function_does_not_change_its_fingerprint(tmp_path):
    (tmp_path / "m.py").write_text("SEEN = []\ndef f():\n    SEEN.append(1)\n")
    before = fingerprint(f"{tmp_path}/m.py:f")

    load(f"{tmp_path}/m.py:f")()

    assert fingerprint(f"{tmp_path}/m.py:f") == fingerprint(load(f"{tmp_path}/m.py:f")) == before


def test_an_edit_within_the_same_second_is_loaded(tmp_path):
    path = tmp_path / "m.py"
    seen = []
    for number in (1, 2):
        path.write_text(f"def f():\n    return {number}\n")
        os.utime(path, (0, 0))
        seen.append((load(f"{path}:f")(), fingerprint(f"{path}:f")))

    assert [value for value, _ in seen] == [1, 2]
    assert seen[0][1] != seen[1][1]


@pytest.mark.parametrize("call", ["getattr(helpers, name)", "globals()['helpers'].blur", "[helpers][0].blur"])
def test_a_module_that_is_used_indirectly_counts_whole(tmp_path, call):
    prints = []
    for number in ("100", "101"):
        reference = written(tmp_path / number, "100\n", f"{number}\n")
        text = f"import helpers, late\ndef edges(name):\n    return {call}"
        (tmp_path / number / "mine.py").write_text(text)
        prints.append(fingerprint_afresh(reference))

    assert prints[0] != prints[1]


def test_closures_and_partial_functions_count_their_values():
    def times(factor):
        return lambda x: x * factor

    assert fingerprint(times(2)) == fingerprint(times(2)) != fingerprint(times(3))
    assert fingerprint(functools.partial(times, 2)) != fingerprint(functools.partial(times, 3))


@pytest.mark.parametrize(
    ("text", "reference", "message"),
    [
        ("", "m.py", "FILE.py:NAME"),
        ("", "other.py:f", "There is no file other.py"),
        ("", "no_such_module:f", "No module named"),
        ("def edges(): pass", "m.py:edge", "Did you mean edges"),
        ("f = 3", "m.py:f", "must be a function or a class"),
        ("\n1 / 0", "m.py:f", r"ZeroDivisionError.*\(m.py, line 2\)"),
        ("def f(:", "m.py:f", "SyntaxError"),
        ("raise SystemExit(0)", "m.py:f", "SystemExit"),
    ],
)
def test_a_bad_reference_is_one_clear_error(tmp_path, monkeypatch, text, reference, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.py").write_text(text)

    with pytest.raises(InputError, match=message):
        load(reference)
