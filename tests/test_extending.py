"""The examples of the page on extending work as they stand, outside the package and from an installed wheel."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from cxrprep.cache import open_dataset

ROOT = Path(__file__).parents[1]
EXAMPLES = re.findall(
    r"```(\w*)\n(.*?)```", (ROOT / "docs/how-to/extending.md").read_text("utf-8"), re.DOTALL
)


@pytest.fixture
def installed(tmp_path):
    """The folder that a wheel of this tree is installed in. It is built in a copy, to leave no litter."""
    tree, target = tmp_path / "tree", tmp_path / "installed"
    for name in ("cxrprep", "manifests", "cache", "pipeline", "train", "cli"):
        shutil.copytree(ROOT / name, tree / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tree)
    pip, offline = [sys.executable, "-m", "pip", "--quiet"], ["--no-deps", "--no-index"]
    subprocess.run(
        [*pip, "wheel", *offline, "--no-build-isolation", "--wheel-dir", tmp_path, tree], check=True
    )
    (wheel,) = tmp_path.glob("*.whl")
    subprocess.run([*pip, "install", *offline, "--no-compile", "--target", target, wheel], check=True)
    return target


def test_each_example_is_short_and_of_a_kind_that_is_run():
    assert {language for language, _ in EXAMPLES} == {"python", "sh"}
    assert max(len(text.splitlines()) for _, text in EXAMPLES) <= 15


def test_the_examples_work_from_a_wheel(installed, tmp_path):
    """A Python example that starts with a file's name is saved under it. Any other is run, in the page's order."""
    (folder := tmp_path / "elsewhere").mkdir()
    path = os.pathsep.join([str(installed / "bin"), sysconfig.get_path("scripts"), os.environ["PATH"]])
    environment = {name: value for name, value in os.environ.items() if not name.startswith("CXRPREP_")}
    environment |= {"PATH": path, "PYTHONPATH": str(installed), "HF_HUB_OFFLINE": "1"}

    def run(*words):
        return subprocess.check_output(words, cwd=folder, env=environment, text=True)

    where = run(sys.executable, "-c", "import cxrprep.cache; print(cxrprep.cache.__file__)")
    assert Path(where.strip()).is_relative_to(installed)
    printed = ""
    for language, text in EXAMPLES:
        if language == "sh":
            printed += run("bash", "-exc", text)
        elif named := re.match(r"# (\w+\.py)\b", text):
            (folder / named[1]).write_text(text)
        else:
            (folder / "example.py").write_text(text)
            printed += run(sys.executable, "example.py")

    demo, ward = (open_dataset(folder / "cxr-cache", name) for name in ("demo", "ward"))
    assert demo.array("edges", sigma=2)[:].any(axis=(1, 2)).all()
    assert demo["histogram"][:].sum(axis=1) == pytest.approx(1)
    assert "(180, 8)" in printed
    assert len(ward) == len(set(ward.column("patient_id"))) == 60
