"""Every model keeps the contract of `Learner` and `Predictor`."""

import pkgutil
from dataclasses import asdict

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from cxrprep.manifests.settings import field_names
from cxrprep.train.catalogue import MODELS, NETWORKS
from cxrprep.train.learner import WEIGHTS, Examples, Fold, Learner, Predictor
from cxrprep.train.models.designs import DESIGNS
from tests.caches import write_dataset

LABELS = np.arange(14) % 3
TRAIN, VALIDATION, TEST = np.split(np.arange(14), [6, 9])
TINY = {"epochs": 1, "weights": "none", "cross_blocks": 1, "hidden": (4,), "precision": "float32"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    rng = np.random.default_rng(0)
    arrays = {
        "cxr": rng.integers(0, 256, (14, 32, 32), np.uint8),
        "mf": rng.integers(0, 256, (14, 3, 32, 32), np.uint8),
        "pzm": rng.normal(size=(14, 16)).astype(np.float32),
    }
    return write_dataset(tmp_path_factory.mktemp("cache"), "noise", {"label": LABELS}, arrays)


def make_learner(name):
    cls = pkgutil.resolve_name(MODELS[name])
    tiny = TINY | ({"backbone": "resnet18"} if name in DESIGNS else {})
    settings = cls.Settings(**{key: tiny[key] for key in field_names(cls.Settings) if key in tiny})
    return cls(name, settings, torch.device("cpu"))


def fit_and_load(name, data, folder):
    """Load with a new learner, as prediction does."""
    learner = make_learner(name)
    learner, recipes = learner.for_data(data, {each: data[each].recipe for each in learner.features})
    inputs = {feature: data.array(feature, recipe.key) for feature, recipe in recipes.items()}
    examples = Examples(inputs=inputs, labels=LABELS, groups=np.arange(14), classes=("a", "b", "c"))
    validation = VALIDATION if learner.needs_validation else VALIDATION[:0]

    fold = Fold(train=TRAIN, validation=validation, seed=0, folder=folder)
    history = learner.fit(examples, fold, lambda step: None)

    assert all({"stage", "step", "loss"} <= point.keys() for point in history)
    assert [path.name for path in folder.iterdir()] == [WEIGHTS]
    predictor = make_learner(name).load(folder)
    (folder / WEIGHTS).unlink()  # Together they would take more than a gigabyte.
    return predictor


@pytest.mark.parametrize("name", MODELS)
def test_a_learner_declares_what_a_run_records(name):
    learner = make_learner(name)

    assert isinstance(learner, Learner)
    assert set(learner.resume_exempt) <= asdict(learner.Settings()).keys()
    assert learner.starting_files() == []
    assert all(isinstance(text, str) for text in learner.describe().values())


@pytest.mark.parametrize("name", MODELS)
def test_a_model_is_fitted_and_loaded_and_predicts_the_same_twice(name, data, tmp_path):
    learner = make_learner(name)
    inputs = {feature: data[feature] for feature in learner.features}

    predictor = fit_and_load(name, data, tmp_path)
    scores = predictor(inputs, TEST)

    assert isinstance(predictor, Predictor)
    assert (scores.shape, scores.dtype) == ((5, 3), np.float32)
    assert ((scores >= 0) & (scores <= 1)).all()
    if asdict(learner.settings).get("loss") != "sigmoid":
        assert_allclose(scores.sum(axis=1), 1, atol=1e-5)
    with torch.no_grad():
        direct = predictor.module(*(torch.from_numpy(rows[TEST]) for rows in inputs.values()))
    assert_allclose(direct, scores, atol=1e-5)
    assert predictor.can_explain == (name in NETWORKS)
    if predictor.can_explain:
        assert predictor.explain(inputs, TEST[:1])["sum"].shape == (1, 32, 32)
    else:
        with pytest.raises(NotImplementedError):
            predictor.explain(inputs, TEST)
    assert_array_equal(fit_and_load(name, data, tmp_path)(inputs, TEST), scores)
