import importlib

import numpy as np
import onnxruntime
import pytest
import torch
import torchvision
from numpy.testing import assert_allclose, assert_array_equal

from cxrprep.manifests.errors import InputError
from cxrprep.train.baselines.convolutional import GOOGLENET_WEIGHTS
from cxrprep.train.catalogue import MODELS
from cxrprep.train.learner import Examples, Fold

PLAIN = ["moments-logistic", "moments-svm", "pixels-logistic"]
QUICK = {
    **{name: {} for name in [*PLAIN, "glcm-svm"]},
    **{name: {"epochs": 40} for name in ["we-bbo", "3sbbo", "elm-ba"]},
    "fsvc": {"epochs": 3, "weights": "none"},
}
NETWORKS = {name: {"epochs": 1, "weights": "none"} for name in ["resnet18", "googlenet-cod"]}
TRAIN, TEST = np.arange(48), np.arange(48, 72)


def make_learner(name, **settings):
    module, attribute = MODELS[name].split(":")
    cls = getattr(importlib.import_module(module), attribute)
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


@pytest.mark.parametrize("name", ["glcm-svm", "we-bbo", "elm-ba"])
def test_the_exported_module_gives_the_same_probabilities(name, tmp_path):
    examples = make_examples()
    predictor, images = fit(name, examples, tmp_path), examples.inputs["cxr"]

    batch = ({0: torch.export.Dim.DYNAMIC},)
    program = torch.onnx.export(predictor.module, (torch.from_numpy(images[:2]),), dynamic_shapes=batch)
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())

    (exported,) = session.run(None, {session.get_inputs()[0].name: images[TEST]})
    assert_allclose(exported, predictor(examples.inputs, TEST), atol=1e-3)


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_baseline_trains_and_reloads(name, tmp_path):
    examples = make_examples()

    scores = fit(name, examples, tmp_path)(examples.inputs, TEST)

    assert scores.shape == (24, 3)
    assert_allclose(scores.sum(axis=1), 1, atol=1e-5)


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
