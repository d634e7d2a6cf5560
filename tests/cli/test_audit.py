import json
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from cxrprep.cli.prep import main
from cxrprep.cli.train import TRAIN_EXTRA
from tests.caches import write_dataset
from tests.sketches import chests, crop, sketched


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def images():
    return chests(30)


def cxrprep(*words, status=0):
    result = CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output if status else result.stdout


def audit(*words):
    return json.loads(cxrprep("audit", "--json", *words))


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags |= {tag, *dict(attrs)}
        self.addresses += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_two_folders_of_one_class_each_give_the_class_away(images):
    sketched("cxr-cache", "ill", images[:15], label=["covid19"] * 15)
    sketched("cxr-cache", "well", [*images[15:], crop(images[0])], label=["normal"] * 16)

    results, summary = audit(), cxrprep("audit")

    assert results["sources"]["table"] == {
        "ill": {"covid19": 15, "normal": 0},
        "well": {"covid19": 0, "normal": 16},
    }
    assert results["sources"]["cramers_v"] == pytest.approx(1)
    assert results["shortcuts"]["scores"]["source"]["accuracy"] == 1
    assert [(link["a"]["id"], link["b"]["id"], link["labels_disagree"]) for link in results["copies"]] == [
        ("ill-0", "well-15", True)
    ]
    assert results["groups"] == 30
    for sentence in "The source gives away COVID-19", "labels disagree: 1", "shared by ill and well: 1":
        assert sentence in summary


def test_labels_unrelated_to_the_images_raise_no_warning(images):
    sketched(
        "cxr-cache", "fair", images, label=["a", "b"] * 15, patient_id=range(30), site=list("xxyyzz") * 5
    )

    assert [each for each in audit("--source-column", "Site")["findings"] if each["warning"]] == []


def test_the_draft_mends_the_images_and_is_never_overwritten(images):
    faulty = {2: 255 - images[2], 5: np.rot90(images[5]), 7: images[7] // 100}
    for i, image in enumerate(images):
        Path("data", "normal").mkdir(parents=True, exist_ok=True)
        Image.fromarray(faulty.get(i, image)).save(f"data/normal/{i:02}.png")
    build = ["build", "--source", "folder", "--root", "data", "--features", "sketch", "--workers", 1]
    Path("mistake.csv").write_text("id,invert,rotate\nnormal/09.png,1,90\n")
    cxrprep(*build, "--overrides", "mistake.csv")

    draft = Path(audit()["drafts"]["folder"])

    assert draft.read_text().splitlines() == [
        "id,exclude,invert,rotate,looks",
        "normal/02.png,,1,,inverted",
        "normal/05.png,,,90,rotated",
        "normal/07.png,1,,,blank",
        "normal/09.png,,0,0,inverted and rotated",
    ]
    edited = draft.read_text().replace("blank", "confirmed")
    draft.write_text(edited)
    audit()
    assert draft.read_text() == edited
    cxrprep(*build, "--overrides", draft)
    mended = audit()
    assert (mended["images"], mended["oddities"], mended["drafts"]) == (29, [], {})


def test_markup_and_formulas_stay_text(images):
    markup = '"><script>alert(1)</script><img src=x onerror=alert(1)>'
    ids = [f"={i}+{markup}" for i in range(32)]
    columns = {"id": ids, "label": [markup, "b"] * 16, "patient_id": ids, "source": [markup, "c"] * 16}
    sketched("cxr-cache", "odd", [*images, images[0] * 0, crop(images[0])], **columns)

    results = audit()

    page = Page(results["page"])
    assert not page.tags & {"script", "onerror", "link"}
    assert ids[30] in page.text
    assert ids[31] in page.text
    assert {address[:15] for address in page.addresses} == {"data:image/png;"}
    assert Path(results["drafts"]["odd"]).read_text().splitlines()[1].startswith("\"'=30+")


@pytest.mark.parametrize("labels", [[""], ["a", "a"], ["a", "b"], ["a", "b", ""]])
def test_tiny_and_unlabelled_datasets_are_audited(images, labels):
    sketched("cxr-cache", "tiny", images[: len(labels)], label=labels)

    assert "could not be checked for inverted or rotated ones" in cxrprep("audit", "tiny")


def test_the_audit_needs_nothing_from_the_train_extra(images):
    sketched("cxr-cache", "fair", [*images, crop(images[0])], label=["a", "b"] * 15 + ["a"])
    script = f"""
import sys

class WithoutTheExtra:
    def find_spec(self, name, path, target=None):
        if name in {TRAIN_EXTRA}:
            raise ModuleNotFoundError(name, name=name)

sys.meta_path.insert(0, WithoutTheExtra())
from cxrprep.cli.prep import main
main(["audit"])
"""

    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)

    assert done.returncode == 0, done.stderr
    assert "Copies within fair: 1" in done.stdout
    assert "8 x 8 thumbnails" in Page("audit/audit.html").text


def test_errors_say_what_to_do(images):
    sketched("cxr-cache", "good", images[:2])
    write_dataset("cxr-cache", "bare", {}, {"cxr": np.zeros((2, 4, 4), np.uint8)})

    assert "--features sketch" in cxrprep("audit", "bare", status=1)
    assert "--keep-column origin" in cxrprep("audit", "good", "--source-column", "origin", status=1)
    sketched("cxr-cache", "many", [images[0] * 0] * 101, label=range(101))
    assert "101 classes" in cxrprep("audit", "many", status=1)
    assert not Path("audit").exists()
