"""The user's own source."""

from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal

import cxrprep
from cxrprep.cache import open_dataset
from cxrprep.cli.prep import main
from tests.folders import SIZE, expected, write_folder

WARD = """
def scan(root):
    print("Looking.")
    for path in sorted(root.glob("*/*.bmp")):
        number = int(path.stem)
        yield {"path": path, "label": path.parent.name.upper(), "patient_id": number // 2 if number else None}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_folder(tmp_path / "data/ward", 4)
    Path("ward.py").write_text(WARD)


def test_a_files_function_lists_a_dataset_that_opens_without_it():
    summary = cxrprep.build("ward.py:scan", features="cxr", size=SIZE, sketch=False, workers=1)
    Path("ward.py").unlink()

    data = open_dataset("cxr-cache", summary.dataset)
    assert (data.name, data.column("label")) == ("ward", ["covid19", "covid19", "normal", "normal"])
    assert (data.column("path")[0], data.column("patient_id")) == ("covid19/00001.bmp", ["0", "1", "", "1"])
    assert_array_equal(data["cxr"], expected(data))
    assert f"--source {Path.cwd()}/ward.py:scan" in data.build_command("mf")


def test_what_the_function_prints_is_not_in_the_manifest():
    result = CliRunner().invoke(main, ["scan", "--source", "ward.py:scan"], catch_exceptions=False)

    assert (result.stdout[:8], len(result.stdout.splitlines())) == ("id,path,", 5)


def test_a_function_may_give_a_data_frame_and_names_are_kept_out():
    def listed(root):
        paths = ["normal/00000.bmp", "covid19/00001.bmp"]
        return pd.DataFrame({"path": paths, "label": [0, 1], "patient_id": [7, None], "birth": "1950-01-02"})

    found = cxrprep.scan(listed, "data/ward", label_map={0: "normal", 1: "covid19"})

    assert found.manifest[["label", "patient_id"]].to_numpy().tolist() == [["normal", "7"], ["covid19", ""]]
    assert "birth" not in found.manifest


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda root: None, "must give a dict for each image"),
        (lambda root: ["a.png"], "it gave 'a.png'"),
        (lambda root: [], "images were found"),
        (lambda root: [{"label": "normal"}], "need a path"),
        (lambda root: 1 / 0, "raised ZeroDivisionError"),
        (lambda root: [{"path": "absent.png"}], "no such file"),
    ],
)
def test_a_mistake_is_one_message(function, message):
    with pytest.raises(cxrprep.InputError, match=message):
        cxrprep.scan(function, "data/ward")
