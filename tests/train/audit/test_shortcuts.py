import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.metrics import balanced_accuracy_score

from cxrprep.train.audit import shortcuts
from cxrprep.train.evaluation.summary import summarise
from tests.train.evaluation.made_up import made_up


def columns(**cells):
    return pd.DataFrame({name: list(values) for name, values in cells.items()})


def halves(count):
    first, second = np.arange(count // 2), np.arange(count // 2, count)
    return [(second, first), (first, second)]


def test_the_source_rule_is_learnt_from_the_training_side_only():
    sources, labels = columns(site="aaabbbbbabc"), list("xxyyyyyyyxx")
    folds = [(np.arange(8), np.arange(8, 11))]

    assert shortcuts.guess_from_source(sources, labels, folds).tolist() == ["x", "y", "y"]


def test_a_rare_class_wins_its_source():
    sources, labels = columns(site="aaaaaabbbb", view="pppppppppp"), list("xxxxxxxxyy")
    folds = [(np.arange(9), np.array([9]))]

    assert shortcuts.guess_from_source(sources[["site"]], labels, folds).tolist() == ["y"]
    assert shortcuts.guess_from_source(sources, labels, folds).tolist() == ["y"]


def test_a_source_gives_away_only_the_class_that_it_alone_holds():
    sources, labels = columns(view="pq" * 6, site="aab" * 4), list("xyz") * 4
    folds = [(np.arange(6), np.arange(6, 12))]

    assert shortcuts.given_away_by_source(sources, labels, folds) == {"z": (["site"], 1.0)}
    assert shortcuts.given_away_by_source(columns(site="a" * 12), labels, folds) == {}


def test_columns_together_tell_what_none_does_alone_and_noise_does_not_hide_it():
    rng = np.random.default_rng(0)
    site, view = rng.integers(2, size=(2, 800))
    sources = columns(site=site, view=view, station=rng.integers(30, size=800))
    labels, folds = np.where(site & view, "ill", "well"), halves(800)

    assert (shortcuts.guess_from_source(sources, labels, folds) == labels).all()
    assert shortcuts.score_columns(sources, labels, folds) == pytest.approx(
        {"site": 5 / 6, "view": 5 / 6, "station": 0.5}, abs=0.06
    )
    assert shortcuts.given_away_by_source(sources, labels, folds)["ill"] == (["site", "view", "station"], 1.0)


@pytest.mark.parametrize("count", [4000, 60_000])
def test_with_unequal_classes_numbers_reach_the_best_balanced_accuracy(count):
    rng = np.random.default_rng(0)
    labels = rng.random(count) < 0.05
    numbers = rng.normal(size=(count, 1)) + labels[:, np.newaxis]

    guesses = shortcuts.guess_from_numbers(numbers, labels, halves(count))

    assert balanced_accuracy_score(labels, guesses) == pytest.approx(norm.cdf(0.5), abs=0.03)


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


def test_the_audit_and_a_run_give_the_same_images_the_same_chance():
    predictions = made_up(303)
    labels = np.array(predictions.classes)[predictions.labels]

    folds = shortcuts.own_folds(labels, predictions.groups, predictions.sources)

    audited = shortcuts.measure_shortcuts(pd.DataFrame(), labels, folds, {})["scores"]

    assert audited["chance"]["accuracy"] == pytest.approx(102 / 303)
    assert summarise(predictions, 20)["baselines"]["chance"]["value"] == pytest.approx(102 / 303)
    assert audited["chance"]["balanced_accuracy"] == pytest.approx(1 / 3)
