import numpy as np
import pytest
import torch
import torch.nn.functional as F
from numpy.testing import assert_allclose
from torch.testing import assert_close

from cxrprep.train.fitting.sampling import balancing_weights, epoch_sample
from cxrprep.train.networks.losses import smoothed
from tests.train.networks.tiny import TinyLearner, examples, fold, quiet


@pytest.mark.parametrize("seed", range(5))
def test_balanced_classes_tell_nothing_of_a_source_that_has_them_all(seed):
    rng = np.random.default_rng(seed)
    sources = rng.integers(3, size=600)
    labels = np.where(rng.random(600) < 0.6, sources, rng.integers(3, size=600))

    shares = np.zeros((3, 3))
    np.add.at(shares, (sources, labels), balancing_weights(labels, sources))

    assert_allclose(shares, np.outer(shares.sum(axis=1), [1 / 3] * 3))


def test_a_source_of_one_class_counts_little_unless_the_class_has_no_other():
    labels, sources = np.repeat([0, 1, 1], 100), np.repeat([0, 0, 1], 100)

    assert_allclose(np.bincount(sources, balancing_weights(labels, sources)), [1 - 1 / 22, 1 / 22])
    assert_allclose(balancing_weights(sources, sources), balancing_weights(sources))


@pytest.mark.parametrize(("size", "epochs"), [(7, 3), (50, 1), (120, 4)])
def test_each_image_is_drawn_as_often_as_its_share_says(size, epochs):
    shares = np.random.default_rng(size).dirichlet(np.ones(50))

    drawn = np.concatenate([epoch_sample(shares, size, epoch, epochs, 3) for epoch in range(epochs)])

    assert np.abs(np.bincount(drawn, minlength=50) - shares * size * epochs).max() < 1


def test_an_epoch_has_the_size_and_the_balance_that_were_asked_for(tmp_path):
    data, rows = examples(), [*range(0, 48, 3), 1, 4]
    spec = TinyLearner(balance="classes", epoch_size=24).training_spec(
        data, fold(tmp_path, train=rows), "train"
    )

    assert set(spec.sample(0)) <= set(rows)
    assert np.bincount(data.labels[spec.sample(0)]).tolist() == [12, 12]


def test_label_smoothing_is_pytorchs():
    logits, labels = torch.randn(6, 3, generator=torch.Generator().manual_seed(0)), torch.arange(6) % 3

    ours = smoothed(F.cross_entropy, 0.2)(logits, F.one_hot(labels).float())

    assert_close(ours, F.cross_entropy(logits, labels, label_smoothing=0.2))


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "adamw"])
def test_weight_decay_shrinks_the_weights_and_a_frozen_stage_keeps_its_own(tmp_path, optimizer):
    norms, stems = [], []
    for decay in (0, 1):
        learner = TinyLearner(optimizer=optimizer, weight_decay=decay, frozen_stages=1, keep="last", epochs=2)
        learner.fit(examples(), fold(tmp_path / str(decay), validation=[]), quiet)
        first, second = learner.started.backbones[0].stages
        norms.append(second[0].weight.norm())
        stems.append(first[0].weight)

    assert norms[1] < 0.95 * norms[0]
    assert torch.equal(*stems)
