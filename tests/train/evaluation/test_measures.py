import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import metrics

from cxrprep.train.evaluation.measures import Scorer, two_class
from tests.train.evaluation.made_up import made_up


def by_scikit_learn(labels, scores, weights):
    classes, predicted, weighted = range(scores.shape[1]), scores.argmax(axis=1), {"sample_weight": weights}
    options = {"zero_division": 0, **weighted}
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(labels, predicted, **options)
    sides = [
        metrics.precision_recall_fscore_support(labels == c, scores[:, c] >= 0.5, average="macro", **options)[
            :3
        ]
        for c in classes
    ]
    auc = [metrics.roc_auc_score(labels == c, scores[:, c], **weighted) for c in classes]
    ovr = [metrics.accuracy_score(labels == c, scores[:, c] >= 0.5, **weighted) for c in classes]
    return {
        "top1_accuracy": metrics.accuracy_score(labels, predicted, **weighted),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, predicted, **weighted),
        "ovr_accuracy": np.mean(ovr),
        "auc": np.mean(auc),
        "f1": np.mean(f1),
        "brier": sum(metrics.brier_score_loss(labels == c, scores[:, c], **weighted) for c in classes),
        "confusion": metrics.confusion_matrix(labels, predicted, **weighted),
        "class_precision": precision,
        "class_sensitivity": recall,
        "class_f1": f1,
        "class_auc": auc,
        "class_ovr_accuracy": ovr,
        "class_specificity": [metrics.recall_score(labels != c, predicted != c, **weighted) for c in classes],
        "class_mcc": [metrics.matthews_corrcoef(labels == c, predicted == c, **weighted) for c in classes],
        "class_fmi": np.sqrt(precision * recall),
    } | dict(
        zip(
            [f"class_two_sided_{n}" for n in ("precision", "sensitivity", "f1")],
            np.transpose(sides),
            strict=True,
        )
    )


@settings(derandomize=True, deadline=None, max_examples=8)
@given(classes=st.integers(2, 4), digits=st.sampled_from([0, 1, 2, 7]), seed=st.integers(0, 99))
def test_every_measure_of_every_part_agrees_with_scikit_learn_under_any_weights(classes, digits, seed):
    predictions = made_up(240, classes, folds=2, digits=digits, seed=seed)
    weights = np.random.default_rng(seed).integers(0, 4, (80, 2)).astype(np.float32)

    found = Scorer(predictions, predictions.fold)(weights)

    for part in range(2):
        rows = predictions.fold == part
        expected = by_scikit_learn(
            predictions.labels[rows], predictions.scores[rows], weights[predictions.groups[rows], 1]
        )
        for name, value in expected.items():
            assert_allclose(found[name][part, 1], value, atol=1e-6, err_msg=name)


def test_calibration_error_is_the_weighted_gap_between_score_and_accuracy():
    scores = np.array([[0.95, 0.1]] * 4 + [[0.2, 0.65]] * 2, np.float32)
    predictions = made_up(6, 2, films=1, labels=np.array([0, 0, 0, 1, 1, 1]), scores=scores)

    found = Scorer(predictions, predictions.repeat).once()

    assert found["ece"] == pytest.approx((4 * (0.95 - 0.75) + 2 * (1 - 0.65)) / 6)


def test_top1_error_is_one_and_a_half_times_the_one_vs_rest_error_when_one_output_fires():
    predictions = made_up(scores=np.eye(3)[np.random.default_rng(0).integers(3, size=300)])

    found = Scorer(predictions, predictions.repeat).once()

    assert 1 - found["top1_accuracy"] == pytest.approx(1.5 * (1 - found["ovr_accuracy"]))


def test_a_class_that_is_never_predicted_has_precision_zero_and_an_absent_one_no_sensitivity():
    never = two_class(*np.array([[0.0], [5], [0], [7]]))
    absent = two_class(*np.array([[0.0], [0], [2], [7]]))

    assert (never["precision"], never["mcc"], never["fmi"]) == (0, 0, 0)
    assert np.isnan(absent["sensitivity"])
