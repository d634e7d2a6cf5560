import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from cxrprep.cli.prep import main
from cxrprep.manifests.wording import counted
from cxrprep.pipeline import pseudo_zernike
from cxrprep.pipeline import show as drawing
from cxrprep.pipeline.build.execution import build
from cxrprep.pipeline.build.job import Job
from cxrprep.pipeline.phantoms import phantom
from cxrprep.pipeline.sheets import draw_sheet
from tests.caches import write_dataset
from tests.dicom_files import write_dicom

COUNT = 30
IDS = [f"é/{'long' * 30}-{row}" for row in range(COUNT)]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """Row n's X-ray is 100 + n throughout, and its LwPA, LPE and ELEA are 10, 20 and 200 + n."""
    monkeypatch.chdir(tmp_path)
    rows = np.arange(COUNT)
    cxr = np.broadcast_to((100 + rows)[:, None, None], (COUNT, 16, 16)).astype(np.uint8)
    mf = np.stack([0 * cxr + 10, 0 * cxr + 20, cxr + 100], axis=1)
    write_dataset(
        "cxr-cache", "a", {"id": IDS, "label": ["normal"] * 27 + ["covid19"] * 3}, {"cxr": cxr, "mf": mf}
    )


@pytest.fixture
def cells(monkeypatch):
    """What is put on the sheets."""
    drawn = []

    def record(title, legend, given, columns):
        drawn.extend(given)
        return draw_sheet(title, legend, given, columns)

    monkeypatch.setattr(drawing, "draw_sheet", record)
    return drawn


def show(*arguments):
    return CliRunner().invoke(main, ["show", *arguments])


def rows_on(path):
    """Return the rows whose X-ray has its own MF beside it, with ELEA as red."""
    sheet = np.asarray(Image.open(path)).astype(int)
    left, right = sheet[:, :-224], sheet[:, 224:]
    pairs = (right[..., 0] == left[..., 0] + 100) & (right[..., 1] == 10) & (right[..., 2] == 20)
    return sorted(set(left[pairs][:, 0] - 100))


@pytest.mark.usefixtures("cache")
class TestContactSheets:
    def test_one_sheet_shows_every_class_with_ids_and_labels(self, cells):
        result = show()

        assert result.stdout.split() == ["cxr-sheets/a-sheet-001.png"]
        assert "24 of 30" in result.stderr
        assert len(rows_on("cxr-sheets/a-sheet-001.png")) == 24
        assert [cell.detail for cell in cells] == ["covid19"] * 3 + ["normal"] * 21
        assert all(cell.caption == IDS[cell.pictures[0][0, 0] - 100] for cell in cells)

    @pytest.mark.parametrize(
        ("arguments", "rows"),
        [
            (["--all"], range(COUNT)),
            (["--label", "COVID-19"], [27, 28, 29]),
            (["--id", IDS[5], "--id", f"{IDS[9]}.png"], [5, 9]),
            (["--limit", "2"], [0, 27]),
            (["--flagged"], []),
        ],
    )
    def test_images_can_be_chosen(self, arguments, rows):
        paths = json.loads(show("a", "--json", "-o", "new/folder", *arguments).stdout)

        assert sorted(row for path in paths for row in rows_on(path)) == list(rows)

    @pytest.mark.parametrize(
        ("arguments", "message"),
        [
            (["--id", "x"], "No cached image has the id"),
            (["--label", "flu"], "The labels are: covid19, normal"),
            (["--out", "sheet.png"], "--out is a folder"),
            (["nothing"], "nothing"),
        ],
    )
    def test_a_wrong_choice_is_explained_and_writes_nothing(self, arguments, message):
        result = show(*arguments)

        assert result.exit_code
        assert message in result.stderr
        assert not Path("cxr-sheets").exists()

    def test_a_dataset_without_pictures_is_passed_over_with_the_command_that_builds_them(self):
        write_dataset("cxr-cache", "b", {}, {"pzm": np.zeros((2, 4), np.float32)})

        both, alone = show(), show("b")

        assert (both.exit_code, alone.exit_code) == (1, 1)
        assert both.stdout.split() == ["cxr-sheets/a-sheet-001.png"]
        assert all("Build it with" in result.stderr for result in (both, alone))


def test_the_finished_part_of_a_build_is_shown(tmp_path, cells):
    for seed in range(4):
        write_dicom(
            tmp_path / f"in/{seed}.dcm", np.random.default_rng(seed).integers(0, 255, (8, 8), np.uint8)
        )
    build(
        Job(
            source="folder",
            root=tmp_path / "in",
            cache=tmp_path / "c",
            features=("cxr",),
            workers=1,
            part=(0, 2),
        )
    )

    result = show("--cache", str(tmp_path / "c"), "--out", str(tmp_path))

    assert 0 < len(cells) < 4
    assert f"left out {counted(4 - len(cells), 'image')} not built yet" in result.stderr


def test_flagged_images_are_shown_with_their_flags(tmp_path, cells):
    pixels = (4095 * phantom(np.random.default_rng(0), size=64)).astype(np.uint16)
    write_dicom(tmp_path / "in/good.dcm", pixels)
    write_dicom(tmp_path / "in/odd.dcm", pixels.T, WindowCenter=9, WindowWidth=0)
    build(
        Job(
            source="folder",
            root=tmp_path / "in",
            cache=tmp_path / "c",
            name="d",
            features=("cxr",),
            workers=1,
        )
    )

    show("--flagged", "--cache", str(tmp_path / "c"), "--out", str(tmp_path))

    assert [(cell.caption, cell.detail) for cell in cells] == [
        ("odd.dcm", "unlabelled · unusable window:1 · not a frontal chest")
    ]


@pytest.fixture
def chest(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image = phantom(np.random.default_rng(0), size=64)[np.newaxis]
    arrays = {"cxr": np.rint(255 * image).astype(np.uint8), "pzm": pseudo_zernike(image, 12, "inside")}
    write_dataset(
        "cxr-cache", "a", {}, arrays, {"order": 12, "mapping": "inside", "stretch": False, "augment": 4}
    )


@pytest.mark.usefixtures("chest")
def test_higher_orders_come_closer_to_the_image(cells):
    assert show("--moments").stdout.split() == ["cxr-sheets/a-moments-001.png"]

    original, *rebuilt = (cell.pictures[0].astype(float) for cell in cells)
    errors = [np.abs(picture - original).mean() for picture in rebuilt]
    assert [cell.caption for cell in cells[1:]] == [f"order {order}" for order in (1, 3, 6, 9, 12)]
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < errors[0] / 2


@pytest.mark.usefixtures("chest")
def test_variants_show_both_ends_of_each_operation_and_their_mirrors(cells):
    assert show("--variants").stdout.split() == ["cxr-sheets/a-variants-001.png"]

    pictures = {(cell.caption, cell.detail): cell.pictures[0] for cell in cells}
    assert {"original", "speckle", "rotation -30", "rotation 30", "gamma 0.4", "scaling 1.3"} < {
        c for c, _ in pictures
    }
    assert (
        np.abs(pictures["rotation 30", "mirrored"] - pictures["rotation 30", ""][:, ::-1].astype(int)).max()
        <= 1
    )
    assert (
        pictures["gamma 0.4", ""].mean() > pictures["original", ""].mean() > pictures["gamma 1.6", ""].mean()
    )


def test_the_basis_has_36_functions_whose_signs_follow_their_closed_forms(cache, cells):
    result = show("--basis")

    drawn = {cell.caption: cell.pictures[0].astype(int) for cell in cells if cell.caption}
    positive = {name: picture[..., 0] > picture[..., 2] for name, picture in drawn.items()}
    assert (len(drawn), result.stderr) == (36, "")
    assert positive["p = 1, q = 1"][56, [20, 92]].tolist() == [False, True]  # x
    assert positive["p = 1, q = -1"][[20, 92], 56].tolist() == [True, False]  # y
    assert positive["p = 1, q = 0"][56, [56, 105]].tolist() == [False, True]  # 3r - 2
