"""A short form of ``python -m benchmarks.validity``, whose rates are pooled over the designs."""

import itertools

import numpy as np
import pandas as pd
import pytest

from benchmarks.studies import DESIGNS, draw_features, draw_study, train, truth
from benchmarks.validity import PATIENTS, trial
from cxrprep.train.evaluation.measures import Scorer


@pytest.mark.parametrize("design", DESIGNS)
def test_the_truth_is_what_the_members_score_on_very_many_patients(design):
    rng = np.random.default_rng(0)
    study = draw_study(design, 9000, 1 / 3, rng)
    predictions, models = train(study, draw_features(study, study.labels, 1.5, rng), rng)

    measured = Scorer(predictions, predictions.replicate).once()

    for name, value in truth(study, models, 1.5).items():
        assert np.atleast_1d(measured[name].mean(axis=0))[-1] == pytest.approx(value, abs=0.025), name


@pytest.mark.parametrize("accuracy", [0.5, 0.98])
def test_errors_are_rare_and_real_differences_are_found(accuracy):
    rng = np.random.default_rng(2)
    settings = list(itertools.product(DESIGNS, PATIENTS, [accuracy])) * 6

    said = pd.DataFrame([trial(setting, 1 / 3, rng) for setting in settings])

    assert said["false"].mean().max() <= 0.07
    assert said["covered"].mean().min() >= 0.92
    assert said["leak"].mean() <= 0.05
    many = said[[patients == 200 for _, patients, _ in settings]]
    assert many["width", "top1_accuracy"].mean() < 0.17
    assert accuracy == 0.5 or many["power"].mean() > 0.9
