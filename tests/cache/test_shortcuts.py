import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats.contingency import association

from cxrprep.cache import shortcuts
from cxrprep.manifests.errors import InputError
from tests.sketches import sketched


def test_cramers_v_agrees_with_scipy():
    rng = np.random.default_rng(0)
    sources = rng.integers(0, 4, 300)
    table = shortcuts.source_table(sources, np.where(rng.random(300) < 0.5, sources % 3, 0))

    assert shortcuts.cramers_v(table) == pytest.approx(association(table.to_numpy(), method="cramer"))
    assert shortcuts.cramers_v(table[:1]) == 0
    assert shortcuts.one_class_sources(table) == {0: 0, 3: 0}


def test_the_source_rule_is_learnt_from_the_training_side_only():
    sources, labels = list("aaabbbbbabc"), list("xxyyyyyyyxx")
    folds = [(np.arange(8), np.arange(8, 11))]

    assert shortcuts.guess_from_source(sources, labels, folds).tolist() == ["x", "y", "y"]
    assert shortcuts.guess_commonest(labels, folds).tolist() == ["y", "y", "y"]


def test_a_rare_class_wins_its_source_when_classes_are_balanced():
    sources, labels = list("aaaaaabbbb"), list("xxxxxxxxyy")
    folds = [(np.arange(9), np.array([9]))]

    assert shortcuts.guess_from_source(sources, labels, folds).tolist() == ["x"]
    assert shortcuts.guess_from_source(sources, labels, folds, balanced=True).tolist() == ["y"]


def test_a_source_gives_away_only_the_class_that_it_alone_holds():
    sources, labels = list("aab") * 4, list("xyz") * 4
    folds = [(np.arange(6), np.arange(6, 12))]

    assert shortcuts.given_away_by_source(sources, labels, folds) == {"z": 1.0}
    assert shortcuts.given_away_by_source(["a"] * 12, labels, folds) == {}


def test_numbers_predict_a_signal_but_not_noise():
    rng = np.random.default_rng(0)
    labels, noise = rng.integers(0, 2, 400), rng.normal(size=(400, 30))
    folds = [(np.arange(200), np.arange(200, 400)), (np.arange(200, 400), np.arange(200))]
    truth = labels[shortcuts.held_out(folds)]

    def accuracy(numbers):
        return shortcuts.score(truth, shortcuts.guess_from_numbers(numbers, labels, folds)).accuracy

    assert accuracy(np.column_stack([noise, labels * 1e-3])) == 1
    assert accuracy(noise) == pytest.approx(0.5, abs=0.07)


def test_a_constant_guess_has_the_balanced_accuracy_of_chance():
    score = shortcuts.score(list("aaab"), list("aaaa"))

    assert score == shortcuts.Score(accuracy=0.75, balanced_accuracy=0.5, recall={"a": 1, "b": 0})


def test_summaries_are_block_means_and_grey_shares(tmp_path):
    blocks = 4 * np.arange(64).reshape(8, 8)

    summaries = shortcuts.pixel_summaries(sketched(tmp_path, "one", [np.kron(blocks, np.ones((28, 28)))]))

    assert_allclose(summaries["thumbnail"], [blocks.ravel() / 255], atol=1e-6)
    assert_allclose(summaries["histogram"], np.full((1, 32), 1 / 32))


def test_each_of_the_users_own_datasets_is_a_source():
    manifest = pd.DataFrame({"source": ["folder", "folder", "rsna"], "dataset": ["ill", "well", "covidx"]})

    assert shortcuts.sources_of(manifest).tolist() == ["ill", "well", "rsna"]
    assert shortcuts.sources_of(manifest, "DATASET").tolist() == ["ill", "well", "covidx"]
    with pytest.raises(InputError, match="--keep-column site"):
        shortcuts.sources_of(manifest, "site")
