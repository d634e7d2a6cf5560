import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import calibration, metrics

from cxrprep.train.evaluation.bootstrap import patient_weights
from cxrprep.train.evaluation.summary import summarise
from cxrprep.train.evaluation.summary_tables import headline, main_tables
from cxrprep.train.runs.controls import control_verdict
from tests.train.evaluation.made_up import made_up


def test_repeats_are_pooled_over_folds_and_then_averaged():
    p = made_up(classes=2, repeats=4)
    repeats = [p.repeat == repeat for repeat in range(4)]
    mcc = [metrics.matthews_corrcoef(p.labels[repeat], p.predicted[repeat]) for repeat in repeats]
    auc = [metrics.roc_auc_score(p.labels[repeat], p.scores[repeat, 1]) for repeat in repeats]

    summary = summarise(p, 20)

    positive = summary["classes"][summary["positive_class"]]
    for name, values in (("mcc", mcc), ("auc", auc)):
        assert_allclose(
            [positive[name]["value"], positive[name]["sd"]], [np.mean(values), np.std(values, ddof=1)]
        )
    assert (summary["images"], summary["patients"], np.sum(summary["confusion"])) == (300, 100, 1200)


def test_folds_and_sources_are_scored_on_their_own_rows():
    p = made_up(repeats=2)
    right = p.predicted == p.labels

    summary = summarise(p, 20)

    for fold in summary["folds"]:
        rows = (p.repeat == fold["run"]) & (p.fold == fold["fold"])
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


def test_with_many_patients_one_models_interval_is_scipys_bootstrap_of_them():
    p = made_up(900, folds=1)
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

    def verdict(**shortcuts):
        return summarise(made_up(skill=3, shortcuts=shortcuts), 200)["verdict"]

    assert verdict(source=(p.labels + 1) % 3) is None
    assert verdict(source=p.labels) == "The model does not beat the source alone."
    assert verdict(thumbnail=p.predicted) == "The model does not beat thumbnails alone."
    assert verdict(source=p.labels, thumbnail=p.labels, metadata=p.labels) == (
        "The model does not beat the source alone, thumbnails alone or file metadata alone."
    )
    assert verdict(thumbnail=nearly).startswith("The model does not clearly beat thumbnails alone")


def test_one_class_gives_no_verdict_against_chance():
    summary = summarise(made_up(labels=np.full(300, 2), external=True), 20)

    assert summary["verdict"].startswith("These images are all of one class")


def test_one_class_external_data_gives_strict_json_without_warnings(recwarn):
    summary = summarise(made_up(labels=np.full(300, 2), external=True), 20)

    json.dumps(summary, allow_nan=False)
    assert summary["overall"]["auc"] == {"value": None, "sd": None, "interval": [None, None]}
    assert summary["baselines"]["chance"]["value"] == 1
    assert len(summary["repeats"]) == 5
    assert not recwarn


def test_the_headline_names_the_strongest_shortcut():
    p = made_up()
    guesses = {"source": p.labels % 2, "metadata": p.labels, "thumbnail": (p.labels + 1) % 3}

    said = headline(summarise(made_up(shortcuts=guesses), 20))

    assert said.startswith("Top-1 accuracy")
    assert said.endswith("beside chance 34.0% and the strongest shortcut, file metadata alone, 100.0%.")


def test_an_absent_source_guess_is_unknown():
    summary = summarise(made_up(), 20)

    assert "source" not in summary["baselines"]
    assert headline(summary).endswith("What the source alone would score is unknown.")
    assert main_tables(summary)[1].rows[-1] == ["The source alone", "unknown", "-", "-"]


def test_unequal_classes_are_judged_by_balanced_accuracy():
    labels = (np.arange(300) < 30).astype(int)
    eager = np.where(np.arange(300) < 60, 1, 0)
    shy = np.where(np.arange(300) < 15, 1, 0)
    p = made_up(classes=2, labels=labels, scores=np.eye(2)[shy], shortcuts={"thumbnail": eager})

    summary = summarise(p, 50)

    thumbnail = summary["baselines"]["thumbnail"]
    assert (thumbnail["value"], thumbnail["lead"]["value"]) == pytest.approx((0.9, 0.05))
    assert thumbnail["balanced_accuracy"]["value"] == pytest.approx(
        metrics.balanced_accuracy_score(labels, eager)
    )
    assert summary["verdict"].startswith("In balanced accuracy, the model does not beat thumbnails alone")
    assert headline(summary).startswith("Balanced accuracy 75.0%")
    assert "chance 50.0% and the strongest shortcut, thumbnails alone, 94.4%. Mean AUC 0.750" in headline(
        summary
    )


@pytest.mark.parametrize(
    ("images", "skill", "expected"),
    [(1500, 1, "above chance"), (1500, 0, "near chance"), (18, 0.5, "inconclusive"), (18, 0, "inconclusive")],
)
def test_a_control_has_three_verdicts(images, skill, expected):
    summary = summarise(made_up(images, 2, films=1, skill=skill), 100)

    assert control_verdict(summary["overall"]["balanced_accuracy"], 0.5) == expected
