import json
import shutil

import numpy as np
import onnxruntime
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn

import cxrprep
from cxrprep.manifests.errors import InputError
from cxrprep.train import Config, load_run, train
from cxrprep.train.networks.gradcam import grad_cam
from cxrprep.train.runs.learners import make_learner
from tests.caches import write_dataset
from tests.train.networks.tiny import examples, fold, quiet
from tests.train.runs.small import CPU, cxrtrain

DATA = examples()
MINE = """
import pathlib
import torch
from torch import nn

pathlib.Path(__file__).with_suffix(".imported").touch()

class Twins(nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.first = self.second = nn.Sequential(nn.Conv2d(3, 4, 8, 6), nn.BatchNorm2d(4), nn.ReLU())
        self.register_buffer("gain", torch.tensor(2.0), persistent=False)
        self.linear = nn.LazyLinear(classes)

    def forward(self, cxr, mf):
        return self.linear((self.first(cxr) + self.gain * self.second(mf)).view(-1, 100))

def make(num_classes):
    return Twins(num_classes)
"""
MEANS = """
import numpy as np
from cxrprep.train.learner import Learner, Predictor

class Brightest(Predictor):
    def __call__(self, inputs, rows):
        return np.eye(3, dtype="float32")[inputs["mf"][rows].mean(axis=(2, 3)).argmax(axis=1)]

class Means(Learner):
    features = ("mf",)

    def fit(self, examples, fold, progress):
        return []

    def load(self, folder):
        return Brightest()
"""


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    write_dataset(folder, "own", {"label": np.array(list("abc"))[DATA.labels]}, DATA.inputs)
    return folder


@pytest.fixture(scope="module")
def trained(tmp_path_factory, cache):
    folder = tmp_path_factory.mktemp("own")
    (folder / "mine.py").write_text(MINE)
    options = "--inputs cxr,mf --folds 2 --epochs 6 --batch-size 6 --learning-rate 0.02 --set keep=last"
    result = cxrtrain(
        "run",
        "--model",
        f"{folder}/mine.py:make",
        "--cache",
        cache,
        "--out",
        folder / "run",
        *options.split(),
    )
    assert result.stdout.startswith("make (cxr + mf) on own"), result.stderr
    return folder


def test_a_users_network_learns_and_is_explained_and_exported(trained):
    run = load_run(trained / "run", model=f"{trained}/mine.py:make")

    scores = run.predict(DATA.inputs)
    graph, *_ = cxrprep.export(run, formats="onnx")

    assert (scores.argmax(axis=1) == DATA.labels).mean() > 0.9
    assert_allclose(onnxruntime.InferenceSession(graph).run(None, DATA.inputs)[0], scores, atol=1e-5)
    assert "Right, and most sure" in (trained / "run/report.html").read_text()


def test_nothing_that_a_run_stores_imports_the_code(trained, cache, tmp_path):
    run = shutil.copytree(trained / "run", tmp_path / "run")
    (tmp_path / "mine.py").write_text(MINE)
    (tmp_path / "edited.toml").write_text(f"model = {json.dumps(f'{tmp_path}/mine.py:make')}")

    assert [cxrtrain(command, run).exit_code for command in ("evaluate", "report")] == [0, 0]
    for arguments in (
        ["export", run],
        ["explain", run],
        ["test", run, "--dataset", "own"],
        ["run", "--config", run / "config.toml", "--cache", cache],
        ["run", "--config", tmp_path / "edited.toml", "--cache", cache],
    ):
        assert "Name it again: --model FILE.py:make" in cxrtrain(*arguments).stderr
    assert not (tmp_path / "mine.imported").exists()


def test_moved_code_resumes_and_changed_code_is_another_run(trained, cache, tmp_path):
    run = trained / "run"
    (tmp_path / "moved.py").write_text(MINE + "# A remark.")
    (tmp_path / "changed.py").write_text(MINE.replace("nn.ReLU", "nn.Tanh"))
    again = ["run", "--config", run / "config.toml", "--cache", cache, "--out", run, "--model"]

    assert "2 of 2 folds are finished" in cxrtrain(*again, f"{tmp_path}/moved.py:make").stderr
    assert "They differ in model" in cxrtrain(*again, f"{tmp_path}/changed.py:make").stderr
    assert "it has changed" in cxrtrain("export", run, "--model", f"{tmp_path}/changed.py:make").stderr


def test_a_whole_learner_is_given_the_same_way(cache, tmp_path):
    (tmp_path / "means.py").write_text(MEANS)

    run = train(Config(model=f"{tmp_path}/means.py:Means", folds=2), cache, tmp_path / "run")

    assert (run.predict({"mf": DATA.inputs["mf"]}).argmax(axis=1) == DATA.labels).all()
    with pytest.raises(InputError, match="no `module`"):
        cxrprep.export(run)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("return []", "return 1 / 0", r"Means failed with ZeroDivisionError.*means.py, line 13"),
        ("def load", "def read", "Means failed with TypeError.*abstract.*load"),
        ("np.eye(3,", "np.eye(4,", r"here \(24, 3\), but gave \(24, 4\)"),
        ("np.eye(3,", "-np.eye(3,", "must give probabilities"),
        ("import numpy", "import nothing_such", "could not be imported: ModuleNotFoundError"),
    ],
)
def test_a_mistake_in_a_learner_is_named(cache, tmp_path, old, new, message):
    (tmp_path / "means.py").write_text(MEANS.replace(old, new))
    with pytest.raises(InputError, match=message):
        train(Config(model=f"{tmp_path}/means.py:Means", folds=2), cache, tmp_path / "run")


def linear(outputs):
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, outputs))


def learner_of(make, **settings):
    return make_learner(Config(model=make, settings={"epochs": 1} | settings), CPU, make)


@pytest.mark.parametrize(
    ("make", "settings", "message"),
    [
        (lambda n: None, {}, "must return a torch.nn.Module, but returned None"),
        (lambda n: linear(n + 1), {}, r"here \(2, 3\), but returned a tensor of shape \(2, 4\)"),
        (lambda n: linear(n).requires_grad_(False), {}, "no parameter that can be trained"),
        (lambda: linear(3), {}, "failed with TypeError"),
        (linear, {"inputs": "cxr,mf"}, "--inputs cxr,mf.*failed with TypeError"),
        (linear, {"backbone": "resnet18"}, "backbone is for the papers' networks"),
        (linear(3), {}, "not the network itself"),
    ],
)
def test_a_mistake_in_a_network_is_named(tmp_path, make, settings, message):
    with pytest.raises(InputError, match=message):
        learner_of(make, **settings).fit(DATA, fold(tmp_path), quiet)


def test_a_network_that_was_made_once_is_never_itself_trained(tmp_path):
    network = linear(3)
    before = network[2].weight.clone()

    learner_of(lambda n: network, warmup=0).fit(DATA, fold(tmp_path), quiet)

    assert torch.equal(network[2].weight, before)


def test_grad_cam_finds_each_inputs_own_last_map():
    class Sum(nn.Module):
        def __init__(self):
            super().__init__()
            self.branches = nn.ModuleList(nn.Conv2d(3, 1, side, side, bias=False) for side in (1, 2))
            for branch in self.branches:
                nn.init.ones_(branch.weight)

        def forward(self, *images):
            return sum(branch(x).mean(dim=(2, 3)) for branch, x in zip(self.branches, images, strict=True))

    first, second = torch.zeros(2, 1, 3, 8, 8)
    first[..., 1, 6], second[..., 7, 0] = 1, 1

    heat = grad_cam(Sum(), [first, second], (8, 8))

    assert [divmod(int(each.argmax()), 8) for each in heat[:2]] == [(1, 6), (7, 0)]
