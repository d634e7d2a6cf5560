import pkgutil

import numpy as np
import onnxruntime
import pytest
import torch
import torchvision
from numpy.testing import assert_allclose, assert_array_equal

from cxrprep.cache import Recipe
from cxrprep.manifests.errors import InputError
from cxrprep.train import fetch
from cxrprep.train.baselines.decovnet import air_in_body
from cxrprep.train.catalogue import MODELS
from cxrprep.train.inference.onnx_graph import mean_graph
from cxrprep.train.learner import Examples, Fold

PLAIN = ["moments-logistic", "moments-svm", "pixels-logistic"]
QUICK = {
    **{name: {} for name in [*PLAIN, "glcm-svm"]},
    **{name: {"epochs": 40} for name in ["we-bbo", "3sbbo", "elm-ba"]},
    "fsvc": {"epochs": 3, "weights": "none"},
}
NETWORKS = {name: {"epochs": 1, "weights": "none"} for name in ["resnet18", "googlenet-cod", "decovnet"]}
GOOGLENET_WEIGHTS = torchvision.models.GoogLeNet_Weights.IMAGENET1K_V1.url
TRAIN, TEST = np.arange(48), np.arange(48, 72)


def make_learner(name, **settings):
    cls = pkgutil.resolve_name(MODELS[name])
    return cls(name, cls.Settings(**(QUICK | NETWORKS)[name] | settings), torch.device("cpu"))


def make_examples(classes=3):
    """Each class has its own moments, brightness and share of speckled rows."""
    rng, labels = np.random.default_rng(0), np.arange(72) % classes
    moments = rng.normal(size=(72, 9)) + 5 * np.eye(9)[labels]
    speckled = np.arange(32)[:, None] < 4 * 2 ** labels[:, None, None]
    images = 40 + 30 * labels[:, None, None] + speckled * rng.integers(0, 120, (72, 32, 32))
    inputs = {"pzm": moments.astype(np.float32), "cxr": images.astype(np.uint8)}
    return Examples(inputs=inputs, labels=labels, groups=np.arange(72) // 2, classes=tuple("abc"[:classes]))


def fit(name, examples, folder, train=TRAIN, **settings):
    fold = Fold(train=train, validation=np.empty(0, np.intp), seed=1, folder=folder)
    make_learner(name, **settings).fit(examples, fold, lambda step: None)
    return make_learner(name, **settings).load(folder)


def test_every_baseline_is_tested_here():
    assert {name for name, learner in MODELS.items() if ".baselines." in learner} == {*QUICK, *NETWORKS}


@pytest.mark.parametrize("name", [*QUICK, *NETWORKS])
def test_only_the_papers_comparisons_are_called_stand_ins(name):
    assert ("stand-in" in make_learner(name).describe()) == (name not in PLAIN)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", QUICK)
def test_a_reloaded_baseline_tells_plain_classes_apart(name, classes, tmp_path):
    examples = make_examples(classes)

    scores = fit(name, examples, tmp_path)(examples.inputs, TEST)

    assert [path.name for path in tmp_path.iterdir()] == ["model.safetensors"]
    assert scores.dtype == np.float32
    assert_allclose(scores.sum(axis=1), 1, atol=1e-5)
    assert np.mean(scores.argmax(axis=1) == examples.labels[TEST]) >= 0.9


@pytest.mark.parametrize("name", ["moments-svm", "pixels-logistic", "3sbbo", "elm-ba"])
def test_held_out_images_and_labels_change_nothing(name, tmp_path):
    examples, changed = make_examples(), make_examples()
    changed.labels[TEST] = 0
    for array in changed.inputs.values():
        array[TEST] = 255

    first, second = (fit(name, each, tmp_path)(examples.inputs, TEST) for each in (examples, changed))

    assert_array_equal(first, second)


@pytest.mark.parametrize("name", ["moments-logistic", "moments-svm", "we-bbo", "fsvc"])
def test_a_tiny_fold_without_one_class_never_predicts_it(name, tmp_path):
    examples = make_examples()

    scores = fit(name, examples, tmp_path, train=np.array([0, 2, 3]))(examples.inputs, TEST)

    assert scores.shape == (24, 3)
    assert not scores[:, 1].any()


@pytest.mark.parametrize("name", ["glcm-svm", "we-bbo", "elm-ba", "decovnet"])
def test_the_exported_module_gives_the_same_probabilities(name, tmp_path):
    examples = make_examples()
    predictor, images = fit(name, examples, tmp_path), examples.inputs["cxr"]

    recipe = Recipe(feature="cxr", settings={}, revisions={}, shape=(32, 32), dtype="uint8")
    session = onnxruntime.InferenceSession(mean_graph([predictor.module], [recipe], 3).SerializeToString())

    (exported,) = session.run(None, {session.get_inputs()[0].name: images[TEST]})
    assert_allclose(exported, predictor(examples.inputs, TEST), atol=1e-3)


def test_googlenet_starts_from_torchvisions_file_in_torch_home(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    theirs = torchvision.models.GoogLeNet(init_weights=False).state_dict()
    (tmp_path / "hub/checkpoints").mkdir(parents=True)
    torch.save(theirs, tmp_path / "hub/checkpoints" / GOOGLENET_WEIGHTS.rpartition("/")[2])
    learner = make_learner("googlenet-cod", weights="imagenet")
    model = learner.build(2, 32)

    learner.start(model)

    assert torch.equal(model.inception5b.branch1.conv.weight, theirs["inception5b.branch1.conv.weight"])


def test_googlenet_without_a_network_says_what_to_do(tmp_path, monkeypatch):
    def offline(*arguments, **options):
        raise OSError("no route")

    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(torch.hub, "download_url_to_file", offline)

    with pytest.raises(InputError, match="--weights FILE"):
        make_learner("googlenet-cod", weights="imagenet").start(torch.nn.Identity())


def test_fetch_downloads_googlenet_once_to_where_training_looks(tmp_path, monkeypatch):
    theirs, asked = torchvision.models.GoogLeNet(init_weights=False).state_dict(), []

    def download(url, destination, hash_prefix):
        asked.append((url, hash_prefix))
        torch.save(theirs, destination)

    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(torch.hub, "download_url_to_file", download)

    path = fetch("googlenet")["googlenet"]
    make_learner("googlenet-cod", weights="imagenet").check_weights(3, make_examples().inputs)

    assert path.is_relative_to(tmp_path)
    assert asked == [(GOOGLENET_WEIGHTS, "1378be20")]


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (4, -2)])
def test_decovnets_mask_is_the_air_inside_the_body_on_any_scale(scale, shift):
    y, x = np.mgrid[-1:1:128j, -1:1:128j]
    body, lungs = np.hypot(x / 0.9, y / 0.7) < 1, np.hypot((abs(x) - 0.4) / 0.25, y / 0.45) < 1
    image = scale * (0.8 * body - 0.6 * lungs) + shift

    mask = air_in_body(torch.tensor(image)[None, None])[0, 0].numpy() > 0

    assert (mask & lungs).sum() / (mask | lungs).sum() > 0.9


def test_decovnet_tells_plain_classes_apart(tmp_path):
    examples = make_examples(2)

    scores = fit("decovnet", examples, tmp_path, epochs=12, batch_size=12)(examples.inputs, TEST)

    assert np.mean(scores.argmax(axis=1) == examples.labels[TEST]) >= 0.9
