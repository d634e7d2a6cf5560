import os

import pytest

from cxrprep.cache import ownership
from cxrprep.cache.outputs import PAPER
from cxrprep.manifests.errors import InputError
from cxrprep.train.paper import folder
from cxrprep.train.paper.folder import write_folder

FIRST = {"paper.tex": b"one", "tables/a.csv": b"a", "figures/b.png": b"b"}
SECOND = {"paper.tex": b"two", "tables/a.csv": b"A"}


def held(path):
    files = {file.relative_to(path).as_posix(): file.read_bytes() for file in ownership.files_below(path)}
    return {name: data for name, data in files.items() if name not in (PAPER.marker, "checksums.sha256")}


def test_a_second_report_replaces_ours_and_keeps_the_users(tmp_path):
    write_folder(tmp_path, FIRST)
    assert ownership.is_output(tmp_path, os.listdir(tmp_path))
    (tmp_path / "tables/mine.csv").write_bytes(b"a")

    write_folder(tmp_path, SECOND)

    assert held(tmp_path) == SECOND | {"tables/mine.csv": b"a"}


def test_an_edited_file_stops_the_report_before_anything_is_replaced(tmp_path):
    write_folder(tmp_path, FIRST)
    (tmp_path / "tables/a.csv").write_bytes(b"edited")

    with pytest.raises(InputError, match=r"a\.csv was not written by cxrprep"):
        write_folder(tmp_path, SECOND)

    assert held(tmp_path) == FIRST | {"tables/a.csv": b"edited"}


def test_a_folder_of_the_users_is_refused(tmp_path):
    (tmp_path / "paper.tex").write_bytes(b"mine")

    with pytest.raises(InputError, match="Give --paper a new or empty folder"):
        write_folder(tmp_path, FIRST)

    assert held(tmp_path) == {"paper.tex": b"mine"}


def test_an_interrupted_report_can_be_run_again(tmp_path, monkeypatch):
    write_folder(tmp_path, FIRST)
    with monkeypatch.context() as patch:
        patch.setattr(folder.ownership, "delete", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            write_folder(tmp_path, SECOND)

    write_folder(tmp_path, {"paper.tex": b"three"})

    assert held(tmp_path) == {"paper.tex": b"three"}
