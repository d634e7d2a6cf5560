"""The manual says what the program does. ``make docs`` checks its links."""

import importlib
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.testing import assert_array_equal
from PIL import Image

from cxrprep.cache import open_dataset
from cxrprep.cli import prep, train
from cxrprep.pipeline.build import Job, build
from cxrprep.pipeline.phantoms import phantom
from tests.test_docstrings import PUBLIC
from tools.pictures import DOCS, follow_tutorial

ROOT = Path(__file__).parents[1]
MANUAL = "\n".join(page.read_text("utf-8") for page in [ROOT / "README.md", *DOCS.rglob("*.md")])
PROGRAMS = {"cxrprep": prep.main, "cxrtrain": train.main}


def options(command):
    return {
        flag for option in command.params for flag in option.opts + option.secondary_opts if flag[0] == "-"
    }


def test_the_tutorial_leads_from_files_to_a_report(tmp_path, capfd):
    follow_tutorial(tmp_path)

    assert capfd.readouterr().err.count("72 of 180 images have no patient id") == 1
    assert open_dataset(tmp_path / "cxr-cache", "mine").manifest["patient_id"].nunique() == 60
    assert len(pd.read_csv(tmp_path / "runs/first/predictions.csv")) == 180
    assert pd.read_csv(tmp_path / "predicted.csv")["predicted"].tolist() == ["normal"]
    for path in re.findall(r"`([\w/-]+(?:/|\.csv|\.html))`", (DOCS / "tutorial.md").read_text("utf-8")):
        assert (tmp_path / path).exists()


def test_the_documented_h5py_recipe_gives_the_dataset(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number, label in enumerate(["normal", "pneumonia"]):
        Path("scans", label).mkdir(parents=True)
        Image.fromarray(np.uint8(255 * phantom(np.random.default_rng(number), label))).save(
            f"scans/{label}/a.png"
        )
    build(Job(source="folder", root=Path("scans"), name="bimcv", features=["mf"], sketch=False, workers=1))
    prep.main(["pack", "bimcv", "--out", "data.h5"], standalone_mode=False)
    scope = {}

    exec(re.search(r"```python\n(import h5py.*?)```", MANUAL, re.DOTALL)[1], scope)

    assert_array_equal(scope["images"], open_dataset("cxr-cache", "bimcv")["mf"][:], strict=True)
    assert list(scope["labels"]) == ["normal", "pneumonia"]


def test_the_manuals_commands_have_the_options_that_it_gives_them():
    lines = re.findall(r"\b(cxrprep|cxrtrain) (\w+) ([^`#\n]*--[^`#\n]*)", MANUAL.replace("\\\n", " "))

    assert lines
    for program, name, arguments in lines:
        if name != "COMMAND":
            known = options(PROGRAMS[program].commands[name])
            assert set(re.findall(r"(?<!\S)--[\w-]+", arguments)) <= known, (program, name)


def test_the_source_files_that_the_manual_names_exist():
    paths = re.findall(
        r"`((?:manifests|cache|pipeline|train|cli|tests|tools|benchmarks)/[\w/-]+\.(?:py|toml))`", MANUAL
    )

    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_site_has_every_public_name_and_option(tmp_path):
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path], cwd=ROOT, check=True)
    api, commands = ((tmp_path / f"reference/{name}.html").read_text("utf-8") for name in ("api", "commands"))

    names = [f"{module}.{name}" for module in PUBLIC for name in importlib.import_module(module).__all__]
    assert [name for name in names if f'id="{name}"' not in api] == []
    flags = [
        flag
        for group in PROGRAMS.values()
        for command in group.commands.values()
        for flag in options(command)
    ]
    assert [flag for flag in flags if flag not in commands] == []
