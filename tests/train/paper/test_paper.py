import csv
import json
import re
import shutil
import subprocess
import sys

import pytest

from cxrprep.manifests.errors import InputError
from cxrprep.train import report
from cxrprep.train.evaluation.latex import latex
from cxrprep.train.evaluation.tables import Table
from cxrprep.train.paper.comparisons import comparison_sections
from cxrprep.train.paper.contents import Section
from cxrprep.train.paper.document import paper_files
from cxrprep.train.paper.folder import write_folder
from cxrprep.train.paper.results import Results
from tests.train.paper.conftest import AWKWARD
from tests.train.runs.small import trained

needs_tex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="no TeX is installed")

WITHOUT_TORCH = """
import sys
from cxrprep.cli.train import main
from cxrprep.train.evaluation import drawing
drawing.DOTS_PER_INCH = 30
main(standalone_mode=False)
assert "torch" not in sys.modules
"""


@pytest.fixture(scope="module")
def paper(runs, tmp_path_factory):
    """The folder, and what the command printed. It is made without torch."""
    folder = tmp_path_factory.mktemp("written")
    options = ["--paper", folder, "--name", "_é & 1", "--name", "=SVM", "--json"]
    command = [sys.executable, "-c", WITHOUT_TORCH, "report", *(run.path for run in runs), *options]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return folder, json.loads(done.stdout)


def compile_in(folder):
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", check=False)
    assert done.returncode == 0, done.stdout[-2000:]
    assert not re.search("Missing character|Float too large", (folder / "paper.log").read_text("latin-1"))


def test_everything_comes_in_both_forms_and_is_in_the_document(paper):
    folder, printed = paper
    document = (folder / "paper.tex").read_text("utf-8")
    figures, tables = sorted(folder.glob("figures/*.pdf")), sorted(folder.glob("tables/*.tex"))

    assert {"runs-folds-error-bars", "e-1-flow-far", "svm-folds-roc"} <= {path.stem for path in figures}
    assert len(printed["files"]) == 2 * len(figures + tables) + 3
    assert all(path.with_suffix(".png").exists() and f"figures/{path.name}" in document for path in figures)
    assert all(path.with_suffix(".csv").exists() and f"tables/{path.stem}}}" in document for path in tables)
    assert any("肺炎" in note and "code points" in note for note in printed["notes"])


def test_fonts_are_embedded_and_not_type_3(paper):
    for path in paper[0].glob("figures/*.pdf"):
        assert b"/FontFile" in path.read_bytes()
        assert b"/Type3" not in path.read_bytes()


def test_a_csv_holds_the_runs_scores_and_no_formula(paper, runs):
    with (paper[0] / "tables/runs-folds-scores.csv").open(encoding="utf-8") as file:
        _, row = csv.DictReader(file)

    assert row["Run"] == "'=SVM"
    assert row["Mean AUC"].startswith(
        f"{Results.read(runs[1]).metrics['held_out']['overall']['auc']['value']:.3f} ("
    )


@needs_tex
def test_the_paper_compiles_with_awkward_names(paper):
    compile_in(paper[0])


@needs_tex
def test_any_character_and_any_length_of_table_compiles(tmp_path):
    characters = "".join(map(chr, [*range(0x500), *range(0x2000, 0x2270), 0x1F600, 0xDC80]))
    names = [
        *(characters[start : start + 4] for start in range(0, len(characters), 4)),
        "*",
        "[1]",
        "!`",
        *AWKWARD,
    ]
    table = Table(" ".join(AWKWARD), ["Class", "n"], [[name, "1"] for name in names])

    write_folder(tmp_path, paper_files([], [Section(prefix="", heading=AWKWARD[2], tables=[table])]))

    compile_in(tmp_path)


def test_a_name_that_is_not_utf8_is_escaped_in_a_table():
    table = Table("Scores", ["Run", "n"], [["caf\udce9", "1"]])

    files = paper_files([], [Section(prefix="", heading="Runs", tables=[table])])

    assert files["tables/scores.csv"] == b"Run,n\ncaf\\udce9,1\n"


def test_an_option_keeps_both_its_hyphens():
    assert latex("--where") == "-{}-where"


def test_runs_on_other_splits_are_drawn_but_not_tested(runs, tmp_path):
    other = trained(runs[0].path.parent / "cache", tmp_path, datasets=["own"], seed=1)

    (section,), tested = comparison_sections({"a": Results.read(runs[0]), "b": Results.read(other)})

    assert not tested
    assert section.text[0].startswith("No difference is tested: a and b differ in their splits")
    assert section.plots


def test_a_page_has_the_cohort_and_the_methods(runs):
    (page,) = report([str(runs[1].path), runs[1]]).files

    assert all(
        words in page.read_text("utf-8") for words in ("Cohort of own", "Flow of images", "cross-validation")
    )


@pytest.mark.parametrize("names", [["a"], ["a", "a"], ["a", ""]])
def test_names_must_fit_the_runs(runs, tmp_path, names):
    with pytest.raises(InputError, match="a different --name for each run"):
        report(runs, paper=tmp_path / "paper", names=names)

    assert not (tmp_path / "paper").exists()
