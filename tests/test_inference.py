"""The functions of the top module, from files through a real build."""

import json
import subprocess
import sys
from importlib.metadata import version

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import cxrprep
from cxrprep.pipeline.build import Job, build
from cxrprep.pipeline.phantoms import phantom
from tests.train.runs.small import CLASSES, cxrtrain, trained

PROBABILITIES, CALLS = ([f"{prefix}_{label}" for label in CLASSES] for prefix in ("p", "positive"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("inference"), np.random.default_rng(0)
    for i, label in enumerate(CLASSES * 6):
        (folder / "images" / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8(255 * phantom(rng, label, (48, 48)))).save(
            folder / f"images/{label}/{i}.png"
        )
    settings = {"size": 32, "order": 4}
    job = {"root": folder / "images", "cache": folder / "cache", "features": ["pzm"], "settings": settings}
    build(Job(source="folder", sketch=False, workers=1, **job))
    trained(folder / "cache", folder / "run")
    (folder / "bad.png").write_bytes(b"not a picture")
    return folder


def test_onnx_gives_the_thresholds_and_recalibration_of_predict(folder):
    notes = []
    options = {"sensitivity": 0.9, "recalibrate": True, "note": notes.append}
    plain = cxrprep.predict(str(folder / "run"), str(folder / "images"))
    table = cxrprep.predict(folder / "run", [folder / "images"], **options)

    *_, graph, card = cxrprep.export(folder / "run", formats="onnx", **options)

    inputs, pictures = cxrprep.model_inputs(card, folder / "images")
    probabilities, positive = onnxruntime.InferenceSession(graph).run(["probabilities", "positive"], inputs)
    assert pictures.equals(table[["path", "frame"]])
    assert_allclose(probabilities, table[PROBABILITIES], atol=1e-4)
    assert np.abs(probabilities - plain[PROBABILITIES].to_numpy()).max() > 0.01
    assert_array_equal(positive, table[CALLS].to_numpy(bool))
    recorded = json.loads(card.read_text())
    assert_array_equal(positive, plain[PROBABILITIES] >= recorded["thresholds"]["values"])
    assert notes == 2 * recorded["notes"]
    assert "single members' scores on 18 held-out images" in notes[0]
    assert "at least 10 of normal, and a threshold was chosen on 6" in notes[1]

    cxrprep.export(folder / "run", formats="safetensors")

    assert json.loads(card.read_text())["thresholds"] is None
    assert_allclose(onnxruntime.InferenceSession(graph).run(None, inputs), [plain[PROBABILITIES]], atol=1e-5)


def test_a_file_that_cannot_be_read_is_called_neither_positive_nor_negative(folder):
    files = (folder / "bad.png", folder / "images/normal/0.png")

    result = cxrtrain("predict", folder / "run", *files, "--specificity", 0.8, "--recalibrate", "--json")

    bad, good = json.loads(result.stdout)
    assert [bad[name] for name in PROBABILITIES + CALLS] == [None] * 6
    assert all(isinstance(good[name], bool) for name in CALLS)
    assert result.exit_code == 1


def test_a_picture_that_is_no_frontal_chest_is_marked_and_noted(folder):
    Image.fromarray(np.random.default_rng(0).integers(256, size=(64, 64), dtype=np.uint8)).save(
        folder / "noise.png"
    )
    files = (folder / "images/normal/0.png", folder / "noise.png", folder / "bad.png")

    result = cxrtrain("predict", folder / "run", *files, "--json")

    assert [row["frontal_chest"] for row in json.loads(result.stdout)] == [True, False, None]
    assert "Not a frontal chest radiograph" in result.stderr
    assert "1 picture, such as" in result.stderr


def test_an_exported_models_inputs_are_made_without_torch(folder, tmp_path):
    card = cxrprep.export(folder / "run", formats="safetensors", out=tmp_path)[-1]
    program = "import sys, cxrprep; print(cxrprep.model_inputs(*sys.argv[1:])[0]['pzm'].shape, 'torch' in sys.modules)"

    printed = subprocess.check_output([sys.executable, "-c", program, card, folder / "images"], text=True)

    assert printed == "(18, 25) False\n"
    with pytest.raises(cxrprep.UnreadableImageError, match=r"bad\.png"):
        cxrprep.model_inputs(card, folder / "bad.png")
    with pytest.raises(cxrprep.InputError, match=r"model\.json of an export"):
        cxrprep.model_inputs(folder / "bad.png", folder / "images")


def test_the_version_is_the_installed_one():
    assert cxrprep.__version__ == version("cxrprep")
