"""Prediction, explanation, export and the report, from files through a real build and a real network."""

import base64
import io
import json
import shutil
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from safetensors.torch import load_file
from torch import nn

from cxrprep.cache import open_dataset
from cxrprep.pipeline.build.execution import build
from cxrprep.pipeline.build.job import Job
from cxrprep.pipeline.phantoms import phantom
from cxrprep.train import build_model, train
from cxrprep.train.inference.ensemble import Ensemble
from cxrprep.train.inference.report import write_report
from cxrprep.train.runs.folder import Run
from tests.dicom_files import write_dicom
from tests.train.runs.small import cxrtrain, trained

ODD = "<img src=x onerror=alert(1)>$a^$"
"""A class's name, and so a part of its images' ids."""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("models"), np.random.default_rng(0)
    for i in range(16):
        image = phantom(rng, ("normal", "covid19")[i % 2], (90, 80))
        path = folder / "images" / ("normal", ODD)[i % 2] / f"{i}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        if i < 2:
            write_dicom(path.with_suffix(".dcm"), np.rint(4095 * image).astype(np.uint16))
        else:
            Image.fromarray(np.rint(255 * image).astype(np.uint8)).save(path)
    (folder / "images/normal/bad.png").write_bytes(b"not a picture")
    settings = {"size": 40, "order": 4, "mapping": "inside"}
    build(Job(source="folder", root=folder / "images", cache=folder / "cache", settings=settings, workers=1))
    yield folder
    shutil.rmtree(folder)  # The weights are large.


@pytest.fixture(scope="module")
def network(folder):
    settings = {"backbone": "resnet18", "weights": "none", "epochs": 1, "input_size": 32, "cross_blocks": 1}
    return trained(folder / "cache", folder / "network", model="res50-pa-vit", folds=2, settings=settings)


@pytest.fixture(scope="module")
def dssae(folder):
    return trained(
        folder / "cache", folder / "dssae", model="dssae", folds=2, settings={"epochs": 5, "hidden": "6"}
    )


@pytest.fixture(scope="module")
def svm(folder):
    return trained(folder / "cache", folder / "svm", model="moments-svm", folds=3)


def from_the_cache(run, fold=None):
    data, ensemble = open_dataset(run.plan.cache, "folder"), Ensemble(run, "cpu", fold)
    inputs = {recipe.feature: data[recipe.key][:] for recipe in ensemble.recipes}
    return inputs, np.mean(
        [ensemble[member](inputs, np.arange(len(data))) for member in ensemble.members], axis=0
    )


@pytest.mark.parametrize("model", ["network", "dssae"])
def test_raw_files_get_the_caches_probabilities_and_a_bad_one_fails_alone(folder, model, request):
    run = request.getfixturevalue(model)

    result = cxrtrain("predict", run.path, folder / "images")

    table = pd.read_csv(io.StringIO(result.stdout)).set_index("path")
    paths = [str(folder / "images" / path) for path in run.plan.images["path"]]
    assert_allclose(table.loc[paths].filter(like="p_"), from_the_cache(run)[1], atol=1e-6)
    assert table["error"].dropna().index.tolist() == [str(folder / "images/normal/bad.png")]
    assert (result.exit_code, run.plan.left_out[""]) == (1, {"failed in the build": 1})


def test_one_folds_prediction_is_the_one_in_predictions_csv(folder, dssae):
    cxrtrain("evaluate", dssae.path)
    row = pd.read_csv(dssae.path / "predictions.csv").iloc[-1]

    result = cxrtrain("predict", dssae.path, folder / "images" / row["id"], "--fold", row["fold"], "--json")

    assert json.loads(result.stdout)[0]["p_normal"] == pytest.approx(row["p_normal"], abs=1e-6)
    assert result.exit_code == 0


@pytest.mark.parametrize("model", ["network", "dssae", "svm"])
def test_onnxruntime_gives_the_ensembles_probabilities(model, request):
    run = request.getfixturevalue(model)

    assert cxrtrain("export", run.path, "--format", "onnx").exit_code == 0

    inputs, expected = from_the_cache(run)
    session = onnxruntime.InferenceSession(run.path / "export/model.onnx")
    assert_allclose(session.run(None, inputs)[0], expected, atol=1e-5)
    assert_allclose(
        session.run(None, {name: rows[:1] for name, rows in inputs.items()})[0], expected[:1], atol=1e-5
    )
    assert json.loads((run.path / "export/model.json").read_text())["classes"] == ["normal", ODD]


def test_exported_weights_load_into_build_model_and_overwrite_no_other_model(network, dssae, tmp_path):
    cxrtrain("export", network.path, "--format", "safetensors", "--fold", 1, "--out", tmp_path)

    saved = load_file(tmp_path / "run-0-fold-1.safetensors")
    model = build_model("res50-pa-vit", 2, weights=None, backbone="resnet18", input_size=32, cross_blocks=1)
    model.load_state_dict({name[6:]: tensor for name, tensor in saved.items() if name.startswith("model.")})
    assert "holds another model" in cxrtrain("export", dssae.path, "--out", tmp_path).stderr


def test_an_image_is_explained_alike_by_id_and_from_its_file(folder, network, dssae, tmp_path):
    image = network.plan.images["id"][0]

    result = cxrtrain(
        "explain", network.path, image, folder / "images" / image, "--fold", 0, "--out", tmp_path
    )

    by_id, by_file = (np.load(path) for path in sorted(tmp_path.glob("*.npz")))
    assert (result.exit_code, list(by_id)) == (0, ["cxr", "mf", "sum"])
    assert all(np.array_equal(by_id[branch], by_file[branch]) for branch in by_id)
    assert [Image.open(path).width for path in tmp_path.glob("*.png")] == [4 * 224] * 2
    assert "Grad-CAM needs" in cxrtrain("explain", dssae.path).stderr
    assert "neither a file" in cxrtrain("explain", network.path, "no-such-image").stderr


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.pictures, self.text = set(), [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags |= {tag, *dict(attributes)}
        self.pictures += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_report_stands_alone_and_keeps_names_as_text(network):
    page = Page(write_report(network))

    assert all(address.startswith("data:image/") for address in page.pictures)
    assert not page.tags & {"script", "onerror", "link"}
    assert all(words in page.text for words in (ODD, "not a diagnostic device", "thumbnails alone"))
    assert "1 x 1 cells, too coarse" in page.text
    assert "most sure" not in page.text
    drawings = [base64.b64decode(address.split(",")[1]) for address in page.pictures if "svg" in address[:20]]
    assert len(drawings) == 8
    assert ODD[:19] in "".join(ElementTree.fromstring(drawings[0]).itertext())


def test_a_fine_enough_map_is_drawn_with_its_share_inside_the_lungs(folder, tmp_path):
    def make(num_classes):
        return nn.Sequential(
            nn.Conv2d(3, 8, 4, 4), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, num_classes)
        )

    run = train(cache=folder / "cache", model=make, folds=2, epochs=1, out=tmp_path / "run")

    text = Page(run.path / "report.html").text
    assert "most sure" in text
    assert "of Grad-CAM's heat is inside the lungs, which are" in text


def test_a_report_without_the_cache_says_why_it_has_no_grad_cam(network, tmp_path):
    assert "There is no Grad-CAM here" in Page(write_report(Run.open(network.path), tmp_path / "gone")).text


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        (
            "res50-cxr",
            ["backbone=resnet18", "weights=none", "epochs=1", "input_size=32", "precision=float32"],
        ),
        ("dssae", ["epochs=5", "hidden=6,4"]),
        ("dssae", ["epochs=5", "hidden=6,4", "optimizer=adam"]),
    ],
)
def test_a_run_on_a_gpu_predicts_alike_on_either_device(gpu, folder, tmp_path, model, settings):
    options = [f"--cache={folder / 'cache'}", f"--out={tmp_path}", *(f"--set={each}" for each in settings)]
    assert "on cuda" in cxrtrain("run", "--model", model, "--folds=2", *options).stderr

    on_gpu, on_cpu = (
        pd.read_csv(io.StringIO(cxrtrain("predict", tmp_path, folder / "images", "--device", device).stdout))
        for device in ("cuda", "cpu")
    )

    assert on_gpu["p_normal"].count() == 16
    assert_allclose(on_gpu["p_normal"], on_cpu["p_normal"], atol=5e-3)
