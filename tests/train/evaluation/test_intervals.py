from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from cxrprep.train.evaluation.bootstrap import resample, resample_share
from cxrprep.train.evaluation.intervals import difference, estimate
from cxrprep.train.evaluation.paired import holm
from cxrprep.train.evaluation.summary import summarise
from tests.train.evaluation.made_up import made_up


def estimates(summary):
    by_class = [each for measures in summary["classes"].values() for each in measures.values()]
    return [each for each in [*summary["overall"].values(), *by_class] if isinstance(each, dict)]


def width(found):
    return np.ptp(found["interval"])


@pytest.mark.parametrize(("right", "images"), [(0, 12), (12, 12), (11, 12), (20, 40), (196, 200)])
def test_one_model_on_one_image_a_patient_has_the_exact_binomial_interval(right, images):
    p = made_up(images, films=1, folds=1)

    found = estimate(resample_share(p, p.rows < right, p.rows >= 0, 4000))

    assert_allclose(found["interval"], stats.binomtest(right, images).proportion_ci(), atol=0.006)


def test_a_perfect_score_rests_on_the_patients_and_not_on_their_images():
    summary = summarise(made_up(120, 2, films=10, skill=30), 50)

    assert_allclose(summary["overall"]["top1_accuracy"]["interval"], [0.025 ** (1 / 12), 1])
    assert_allclose(summary["overall"]["auc"]["interval"], [0.025 ** (1 / 12), 1])
    assert_allclose(summary["classes"]["normal"]["sensitivity"]["interval"], [0.025 ** (1 / 6), 1])


@pytest.mark.parametrize("seed", range(12))
def test_every_interval_holds_its_estimate_and_has_width(seed):
    rng = np.random.default_rng(seed)
    p = made_up(
        rng.choice([9, 18, 300]),
        rng.integers(2, 4),
        repeats=rng.integers(1, 3),
        skill=rng.choice([-30, 0, 2, 30]),
        digits=rng.choice([0, 7]),
        seed=seed,
    )

    for each in estimates(summarise(p, 50)):
        low, high = each["interval"]
        assert low <= each["value"] <= high
        assert low < high


def test_a_calibrated_model_may_have_no_calibration_error():
    rng = np.random.default_rng(0)
    scores = rng.random(600)
    p = made_up(
        600, 2, films=1, scores=np.c_[1 - scores, scores], labels=(rng.random(600) < scores).astype(int)
    )
    overconfident = replace(p, scores=p.scores.round())

    calibrated, wrong = (estimate(resample(each, 200)["ece"])["interval"] for each in (p, overconfident))

    assert calibrated[0] == 0
    assert 0.1 < wrong[0] < 0.25 < wrong[1]


def test_shared_training_doubles_the_variance():
    folds, one = (estimate(resample(made_up(3000, folds=n), 200)["top1_accuracy"]) for n in (5, 1))

    assert width(folds) / width(one) == pytest.approx(2**0.5, rel=0.03)


def test_a_share_gets_the_interval_of_the_same_measure():
    p = made_up(repeats=2)

    share = estimate(resample_share(p, p.predicted == 1, p.labels == 1, 100))

    expected = estimate(resample(p, 100)["class_sensitivity"].of_class(1))
    assert_allclose(
        [share["value"], *share["interval"]], [expected["value"], *expected["interval"]], rtol=1e-5
    )


def test_with_many_patients_a_difference_is_students_test_over_them():
    a, b = (made_up(1500, folds=1, skill=skill, seed=seed) for seed, skill in enumerate((1.5, 1.3)))
    right = [(p.predicted == p.labels).reshape(-1, 3).mean(axis=1) for p in (a, b)]
    measures = [resample(p, 2000)["top1_accuracy"] for p in (a, b)]

    for paired, expected in ((True, stats.ttest_rel(*right)), (False, stats.ttest_ind(*right))):
        found = difference(*measures, paired=paired)
        assert_allclose(found["interval"], expected.confidence_interval(), atol=0.002)
        assert np.log(found["p"]) == pytest.approx(np.log(expected.pvalue), rel=0.1)


def test_a_clear_difference_survives_holms_correction_for_ten_runs():
    good, blind = (resample(made_up(skill=skill), 100)["top1_accuracy"] for skill in (3, 0))

    assert holm([difference(good, blind)["p"], *[1.0] * 44])[0] < 1e-6


def test_agreement_on_a_few_patients_is_not_certainty():
    same = resample(made_up(12, films=1), 50)["top1_accuracy"]

    found = difference(same, same)

    assert (found["value"], found["p"]) == (0, 1)
    assert found["interval"][1] > 0.15


def test_one_lucky_seed_is_no_difference():
    steady = made_up(3000, repeats=3, folds=1)
    lucky = steady.scores.copy()
    lucky[:3000] = made_up(3000, skill=3).scores

    found = difference(*(resample(p, 50)["top1_accuracy"] for p in (replace(steady, scores=lucky), steady)))

    assert found["value"] > 0.05
    assert found["p"] > 0.3


def test_resamples_are_the_same_in_any_blocks_on_any_threads_and_without_the_auc(monkeypatch):
    p = made_up(300)
    whole = resample(p, 200)
    monkeypatch.setattr("cxrprep.train.evaluation.bootstrap._BLOCK", 1)
    monkeypatch.setattr("cxrprep.train.evaluation.bootstrap.usable_cores", lambda: 3)

    quick = resample(p, 200, auc=False)

    for name, each in whole.items():
        expected = np.full_like(each.resamples, np.nan) if name.endswith("auc") else each.resamples
        assert_allclose(quick[name].resamples, expected, rtol=1e-6)


def test_many_shares_at_once_are_those_of_each_alone():
    p = made_up(200, repeats=2)
    hits, among = np.random.default_rng(0).random((2, len(p.rows), 40)) < 0.6

    together = resample_share(p, hits, among, 20)

    for share in (0, 17, 39):
        alone = resample_share(p, hits[:, share], among[:, share], 20)
        assert_allclose(together.of_class(share).resamples, alone.resamples)
        counted = [hits[(p.repeat == repeat) & among[:, share], share].mean() for repeat in (0, 1)]
        assert_allclose(alone.replicates, counted)
