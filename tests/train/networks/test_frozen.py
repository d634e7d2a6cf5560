from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from safetensors.torch import load_file

from cxrprep.manifests.errors import InputError
from cxrprep.train.models.classifier import Classifier
from cxrprep.train.networks.network_learner import NetworkLearner
from cxrprep.train.networks.settings import NetworkSettings
from tests.caches import write_dataset
from tests.train.networks.tiny import examples, fold, quiet
from tests.train.runs.small import CPU

DATA, TEST = examples(), np.arange(39, 48)
FROZEN = NetworkSettings(frozen=True, weights="none", epochs=8, batch_size=8, learning_rate=0.01, keep="last")


@pytest.mark.parametrize("backbone", ["resnet18", "test_vit"])
def test_each_image_passes_a_frozen_backbone_once_for_all_folds(tmp_path, monkeypatch, backbone):
    data = write_dataset(tmp_path / "cache", "noise", {"label": DATA.labels}, DATA.inputs)
    cached = replace(DATA, inputs={name: data[name] for name in DATA.inputs})
    settings, passed, last_maps = replace(FROZEN, backbone=backbone), [], Classifier.last_maps
    monkeypatch.setattr(
        Classifier,
        "last_maps",
        lambda self, *images: passed.append(len(images[0])) or last_maps(self, *images),
    )
    learner = NetworkLearner("res50-late", settings, CPU)

    for seed in (0, 1):
        learner.fit(cached, fold(tmp_path / str(seed), seed, range(9 * seed, 39), []), quiet)
        scores = learner.load(tmp_path / str(seed))(cached.inputs, TEST)

    assert sum(passed) == 48
    assert (scores.argmax(axis=1) == DATA.labels[TEST]).all()
    afresh = NetworkLearner("res50-late", settings, CPU).load(tmp_path / "1")
    assert_allclose(afresh(DATA.inputs, TEST), scores, atol=1e-4)
    first, second = (load_file(tmp_path / f"{seed}/model.safetensors") for seed in (0, 1))
    assert all(torch.equal(first[key], second[key]) != key.startswith("model.head.") for key in first)


def test_only_a_linear_head_can_be_trained_alone():
    with pytest.raises(InputError, match="res50-late"):
        NetworkLearner("res50-pa-vit", FROZEN, CPU)
