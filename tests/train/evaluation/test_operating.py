"""Thresholds, recalibration, curves and subgroups, against scikit-learn."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn import metrics
from sklearn.calibration import CalibratedClassifierCV, calibration_curve
from sklearn.linear_model import LogisticRegression

from cxrprep.manifests.errors import InputError
from cxrprep.train.evaluation.banding import subgroups_of
from cxrprep.train.evaluation.crossfit import cross_fit
from cxrprep.train.evaluation.curves import class_calibration, precision_recall
from cxrprep.train.evaluation.operating import (
    Thresholds,
    operating_points,
    recalibrated,
    recalibration_effect,
)
from cxrprep.train.evaluation.recalibration import Recalibration
from cxrprep.train.evaluation.subgroups import by_subgroup
from cxrprep.train.evaluation.thresholds import Target
from tests.train.evaluation.made_up import made_up

SPECIFIC = Target("specificity", 0.95)


def from_the_roc_curve(scores, truth, target):
    fpr, tpr, thresholds = metrics.roc_curve(truth, scores, drop_intermediate=False)
    if target.measure == "sensitivity":
        return thresholds[tpr >= target.value - 1e-12][0]
    return thresholds[1 - fpr >= target.value - 1e-12][-1]


def points(predictions, target, held_out=None):
    return operating_points(
        predictions, Thresholds.choose(cross_fit(predictions, held_out or predictions), target)
    )


@pytest.mark.parametrize("target", [SPECIFIC, Target("sensitivity", 0.9)])
@pytest.mark.parametrize("digits", [2, 7])
def test_each_fold_gets_the_threshold_of_the_other_folds_roc_curve(target, digits):
    p = made_up(repeats=2, digits=digits)

    found = points(p, target)

    for c, point in enumerate(found["classes"].values()):
        scores, truth, called, chosen = p.scores[:, c], p.labels == c, np.zeros(len(p.labels), bool), []
        for repeat, fold in np.ndindex(2, 5):
            others, own = ((p.repeat == repeat) & side for side in (p.fold != fold, p.fold == fold))
            chosen.append(from_the_roc_curve(scores[others], truth[others], target))
            called[own] = scores[own] >= chosen[-1]
        assert point["thresholds"] == chosen
        repeats = [
            metrics.precision_recall_fscore_support(truth[p.repeat == r], called[p.repeat == r])
            for r in (0, 1)
        ]
        (npv, ppv), (specificity, sensitivity) = np.mean(repeats, axis=0)[:2]
        for name, value in {
            "npv": npv,
            "ppv": ppv,
            "specificity": specificity,
            "sensitivity": sensitivity,
        }.items():
            assert point[name]["value"] == pytest.approx(value)
            assert point[name]["interval"][0] < value < point[name]["interval"][1]
    assert found["notes"] == []


@pytest.mark.parametrize("fold", [np.arange(600) % 5, np.zeros(600, int), np.arange(600) // 3 % 5])
def test_nothing_is_learnt_from_a_patient_that_it_is_applied_to(fold):
    p = made_up(repeats=2, fold=fold)

    lessons = cross_fit(p, p).lessons

    assert sorted(np.concatenate([apply for _, apply in lessons])) == list(range(600))
    for learn, apply in lessons:
        assert len(learn)
        assert not set(p.groups[learn]) & set(p.groups[apply])
        assert len({*p.repeat[learn], *p.repeat[apply]}) == 1


def test_one_given_split_says_what_it_uses():
    assert "other test patients" in points(made_up(folds=1), SPECIFIC)["learnt_on"]


def test_an_external_set_gets_the_held_out_threshold_and_is_told_when_it_falls_short():
    held_out, external = made_up(), made_up(folds=1, seed=1, external=True)

    found = points(replace(external, scores=np.sqrt(external.scores)), SPECIFIC, held_out)

    expected = from_the_roc_curve(held_out.scores[:, 0], held_out.labels == 0, SPECIFIC)
    assert found["classes"]["normal"]["thresholds"] == [expected]
    assert "normal clearly falls short of 95% specificity" in found["notes"][0]


def test_too_few_images_are_said_and_none_give_no_threshold():
    p = made_up(12, 2, folds=2, films=1, labels=np.array([1] + [0] * 11))

    found = points(p, Target("sensitivity", 0.95))

    assert "at least 20 of normal, and a threshold was chosen on 5" in found["notes"][0]
    assert found["classes"]["pneumonia"]["thresholds"][0] is None
    assert found["classes"]["pneumonia"]["sensitivity"]["value"] is None
    assert "leave out the images" in found["notes"][-1]


def test_scores_that_all_tie_call_nothing_positive():
    point = points(made_up(scores=np.ones((300, 3), np.float32)), SPECIFIC)["classes"]["normal"]

    assert [point[name]["value"] for name in ("specificity", "sensitivity", "ppv")] == [1, 0, None]


@pytest.mark.parametrize("options", [(0.9, 0.9), (95, None), (None, 1), (float("nan"), None), ("high", None)])
def test_a_target_is_one_share(options):
    with pytest.raises(InputError, match="--s"):
        Target.from_options(*options)


def test_recalibration_is_scikit_learns_sigmoid_calibration():
    p = made_up()
    logits = special.logit(p.scores.astype(np.float64))
    identity = LogisticRegression().fit(logits, p.labels)
    identity.coef_, identity.intercept_ = np.eye(3), np.zeros(3)
    identity.fit = lambda *_: identity
    identity.__sklearn_clone__ = lambda: identity
    everything = [(np.arange(300), np.arange(300))]

    expected = CalibratedClassifierCV(identity, cv=everything).fit(logits, p.labels).predict_proba(logits)

    assert_allclose(Recalibration.fit(p.scores, p.labels)(p.scores), expected, atol=1e-4)


def test_recalibration_mends_timid_scores_without_its_own_folds_labels():
    p = made_up(900, skill=2.5)
    p = replace(p, scores=special.softmax(special.logit(p.scores) / 4, axis=1))
    relabelled = replace(p, labels=np.where(p.fold == 0, (p.labels + 1) % 3, p.labels))

    effect = recalibration_effect(p, cross_fit(p, p))

    assert effect["change"]["brier"]["interval"][1] < 0
    assert effect["class_calibration"]["normal"]["ece"] < class_calibration(p)["normal"]["ece"] / 3
    assert_array_equal(*(recalibrated(q, cross_fit(q, q)).scores[p.fold == 0] for q in (p, relabelled)))


@pytest.mark.parametrize("digits", [1, 7])
def test_the_curves_are_scikit_learns(digits):
    p = made_up(digits=digits)

    curves, calibration = precision_recall(p), class_calibration(p)

    for c, label in enumerate(p.classes):
        truth, scores, curve = p.labels == c, p.scores[:, c].astype(np.float64), curves[label]
        assert curve["average_precision"]["value"] == pytest.approx(
            metrics.average_precision_score(truth, scores)
        )
        precision, recall, _ = metrics.precision_recall_curve(truth, scores)
        assert_allclose(curve["precision"][1:], [precision[recall >= r][-1] for r in curve["recall"][1:]])
        found = [
            [each for each in calibration[label][name] if each is not None] for name in ("observed", "score")
        ]
        assert_allclose(found, calibration_curve(truth, scores, n_bins=10))
        assert calibration[label]["brier"] == pytest.approx(metrics.brier_score_loss(truth, scores))


def test_subgroups_are_scored_as_scikit_learn_scores_them():
    p = made_up()
    names = np.where(p.rows == 0, "alone", np.where(p.groups % 5 < 3, "many", "few"))
    applied = Thresholds.choose(cross_fit(p, p), SPECIFIC).applied

    found = by_subgroup(p, pd.Categorical(names), applied)

    def expected(name):
        labels, predicted, scores = (each[names == name] for each in (p.labels, p.predicted, p.scores))
        auc = metrics.roc_auc_score(np.eye(3)[labels], scores)
        return np.array(
            [
                metrics.accuracy_score(labels, predicted),
                metrics.balanced_accuracy_score(labels, predicted),
                auc,
            ]
        )

    few, alone = found["groups"]["few"], found["groups"]["alone"]
    assert (found["reference"], few["images"], few["patients"]) == ("many", 120, 40)
    assert_allclose([each["value"] for each in few["overall"].values()], expected("few"))
    assert_allclose(
        [each["gap"]["value"] for each in few["overall"].values()], expected("few") - expected("many")
    )
    called = (p.scores >= applied)[names == "few", 2]
    sensitivity = few["classes"]["covid19"]["at_threshold"]["sensitivity"]["value"]
    assert sensitivity == pytest.approx(metrics.recall_score(p.labels[names == "few"] == 2, called))
    assert alone["overall"]["balanced_accuracy"]["gap"]["value"] is None


def test_a_gap_between_independent_images_has_nearly_the_textbook_interval():
    p = made_up(900, folds=1, films=1)
    right, first = p.predicted == p.labels, p.rows < 300

    gap = by_subgroup(p, pd.Categorical(first), None)["groups"]["True"]["overall"]["top1_accuracy"]["gap"]

    welch = stats.ttest_ind(right[first] * 1.0, right[~first] * 1.0, equal_var=False)
    assert_allclose(gap["interval"], welch.confidence_interval(), atol=0.005)


@pytest.mark.parametrize("column", ["age", "Age at scan", "PatientAge"])
def test_ages_are_banded_and_the_greatest_pooled(column):
    ages = pd.Series(["17", "018Y", "89", "90", "104", "unknown"])

    assert subgroups_of(column, ages, np.arange(6)).tolist() == [
        "0-17",
        "18-39",
        "80-89",
        "90+",
        "90+",
        "(missing)",
    ]


@pytest.mark.parametrize("column", ["weight", "stage", "age_days"])
def test_other_numbers_are_cut_at_round_quartiles(column):
    numbers = np.linspace(40.123, 120.123, 80)

    found = subgroups_of(column, pd.Series([*map(str, numbers), "n/a"]), np.arange(81))

    assert list(found.categories) == [
        "under 60",
        "60 to under 80",
        "80 to under 100",
        "100 or more",
        "(missing)",
    ]
    assert found.value_counts().tolist() == [20, 20, 20, 20, 1]


def test_a_value_of_few_patients_is_not_named():
    cells = pd.Series(["ward"] * 12 + ["Dr Okafor's patient"] * 8)

    assert set(subgroups_of("note", cells, np.arange(20) // 2)) == {"ward", "(rare values)"}


@pytest.mark.parametrize(
    ("column", "values", "cause"),
    [("patient_id", 2, "identifies"), ("name", 400, "every patient"), ("ward", 31, "31 values")],
)
def test_a_column_of_ids_or_of_too_many_values_is_refused(column, values, cause):
    with pytest.raises(InputError, match=cause):
        subgroups_of(column, pd.Series([f"v{i % values}" for i in range(400)]), np.arange(400))
