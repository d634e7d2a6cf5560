import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import calibration, metrics

from cxrprep.train.evaluation.bootstrap import patient_weights
from cxrprep.train.evaluation.summary import summarise
from tests.train.evaluation.made_up import made_up


def test_runs_are_pooled_over_folds_and_then_averaged():
    p = made_up(classes=2, runs=4)
    runs = [p.run == run for run in range(4)]
    mcc = [metrics.matthews_corrcoef(p.labels[run], p.predicted[run]) for run in runs]
    auc = [metrics.roc_auc_score(p.labels[run], p.scores[run, 1]) for run in runs]

    summary = summarise(p, 20)

    positive = summary["classes"][summary["positive_class"]]
    for name, values in (("mcc", mcc), ("auc", auc)):
        assert_allclose(
            [positive[name]["value"], positive[name]["sd"]], [np.mean(values), np.std(values, ddof=1)]
        )
    assert (summary["images"], summary["patients"], np.sum(summary["confusion"])) == (300, 100, 1200)


def test_folds_and_sources_are_scored_on_their_own_rows():
    p = made_up(runs=2)
    right = p.predicted == p.labels

    summary = summarise(p, 20)

    for fold in summary["folds"]:
        rows = (p.run == fold["run"]) & (p.fold == fold["fold"])
        assert (fold["images"], fold["top1_accuracy"]) == (rows.sum(), pytest.approx(right[rows].mean()))
    for name, source in summary["sources"].items():
        rows = p.sources == name
        assert (source["images"], source["top1_accuracy"]) == (
            rows.sum() / 2,
            pytest.approx(right[rows].mean()),
        )


def test_the_reliability_curve_is_scikit_learns():
    p = made_up()
    accuracy, confidence = calibration.calibration_curve(
        p.predicted == p.labels, p.scores.max(axis=1), n_bins=10
    )

    curve = summarise(p, 20)["calibration"]

    assert_allclose([value for value in curve["accuracy"] if value is not None], accuracy)
    assert_allclose([value for value in curve["confidence"] if value is not None], confidence, rtol=1e-6)


def test_the_interval_is_scipys_bootstrap_of_patients():
    p = made_up(900)
    by_patient = (p.predicted == p.labels).reshape(300, 3).mean(axis=1)
    expected = stats.bootstrap([by_patient], np.mean, method="percentile", random_state=0).confidence_interval

    assert_allclose(summarise(p)["overall"]["top1_accuracy"]["interval"], expected, atol=0.004)


def test_repeating_each_patients_film_does_not_narrow_the_interval():
    once = made_up(120, films=1)
    repeated = made_up(1200, films=10, scores=once.scores.repeat(10, axis=0))

    intervals = [summarise(p, 200)["overall"]["auc"]["interval"] for p in (once, repeated)]

    assert_allclose(*intervals)


def test_resamples_do_not_depend_on_the_block_size():
    small, large = (np.hstack(list(patient_weights(50, 40, block, 0))) for block in (7, 64))

    assert_allclose(small, large)
    assert (small.sum(axis=0) == 50).all()


def test_the_verdict_names_what_the_model_does_not_beat():
    p = made_up(skill=3)
    nearly = p.predicted.copy()
    first = np.flatnonzero(p.predicted == p.labels)[0]
    nearly[first] = (nearly[first] + 1) % 3

    def verdict(**baselines):
        return summarise(made_up(skill=3, baselines=baselines), 200)["verdict"]

    assert verdict(source=(p.labels + 1) % 3) is None
    assert verdict(source=p.labels) == "The model does not beat the source alone."
    assert verdict(thumbnail=p.predicted) == "The model does not beat thumbnails alone."
    assert verdict(thumbnail=nearly).startswith("The model does not clearly beat thumbnails alone")


def test_one_class_external_data_gives_strict_json_without_warnings(recwarn):
    summary = summarise(made_up(labels=np.full(300, 2), external=True), 20)

    json.dumps(summary, allow_nan=False)
    assert summary["overall"]["auc"] == {"value": None, "sd": None, "interval": [None, None]}
    assert summary["baselines"]["chance"]["value"] == 1
    assert len(summary["repeats"]) == 5
    assert not recwarn
