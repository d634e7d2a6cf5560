from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics

from cxrprep.train.evaluation.bootstrap import resample
from cxrprep.train.evaluation.crossfit import cross_fit
from cxrprep.train.evaluation.finding_measures import FindingScorer
from cxrprep.train.evaluation.finding_summary import summarise_findings
from cxrprep.train.evaluation.intervals import estimate
from cxrprep.train.evaluation.operating import Thresholds, operating_points, recalibrated
from cxrprep.train.evaluation.predictions import Predictions
from cxrprep.train.evaluation.thresholds import Target

REFERENCES = {
    "auc": metrics.roc_auc_score,
    "average_precision": metrics.average_precision_score,
    "brier": metrics.brier_score_loss,
}


def made_up(patients=150, shares=(0.4, 0.15, 0.08), seed=0, folds=3):
    """Two alike films a patient, a fifth of the labels masked, and scores with ties. The true AUC is 0.760."""
    rng, groups = np.random.default_rng(seed), np.arange(2 * patients) // 2
    present = (rng.random((patients, len(shares))) < shares)[groups]
    noise = 0.8 * rng.normal(size=(patients, len(shares)))[groups] + 0.6 * rng.normal(size=present.shape)
    return Predictions(
        classes=tuple("abcdef"[: len(shares)]),
        labels=np.where(rng.random(present.shape) < 0.2, -1, present),
        scores=(1 / (1 + np.exp(-present.astype(float) - noise))).round(2).astype(np.float32),
        shortcuts={"thumbnail": rng.random(present.shape).round(1)},
        rows=np.arange(len(groups)),
        groups=groups,
        sources=np.where(groups % 2, "north", "south"),
        repeat=np.zeros_like(groups),
        fold=groups % folds,
    )


@pytest.mark.parametrize("seed", range(3))
def test_each_measure_is_scikit_learns_under_any_weights_in_any_subset(seed):
    p = made_up(seed=seed)
    weights = np.random.default_rng(seed).integers(1, 4, (150, 2)).astype(np.float32)

    measures = FindingScorer(p, p.fold)(weights)

    for fold, draw, c in np.ndindex(3, 2, 3):
        rows = (p.fold == fold) & (p.labels[:, c] >= 0)
        truth, counts = p.labels[rows, c], weights[p.groups[rows], draw]
        for name, reference in REFERENCES.items():
            expected = reference(truth, p.scores[rows, c], sample_weight=counts) if truth.any() else np.nan
            assert measures[f"class_{name}"][fold, draw, c] == pytest.approx(expected, abs=1e-5, nan_ok=True)
        if truth.any():
            guessed = metrics.roc_auc_score(truth, p.shortcuts["thumbnail"][rows, c], sample_weight=counts)
            assert measures["thumbnail:class_auc"][fold, draw, c] == pytest.approx(guessed, abs=1e-5)


def test_masked_entries_change_no_figure():
    p = made_up()
    other = replace(p, scores=np.where(p.known, p.scores, 1 - p.scores))

    def figures(each):
        fit = cross_fit(each, each)
        points = operating_points(each, Thresholds.choose(fit, Target("specificity", 0.8)))
        return summarise_findings(each), points, recalibrated(each, fit).scores[p.known].tolist()

    assert figures(other) == figures(p)


def test_a_finding_without_both_sides_is_unknown_and_in_no_mean():
    p = made_up(shares=(0.4, 0, 1, 0.3))
    p.labels[:, 3] = -1

    summary = summarise_findings(p)

    assert [why.split()[0] for why in summary["unscored"].values()] == ["no", "every", "these"]
    for name in REFERENCES:
        assert [each[name]["value"] is None for each in summary["classes"].values()] == [
            False,
            True,
            True,
            True,
        ]
        assert summary["overall"][name]["value"] == summary["classes"]["a"][name]["value"]


def test_a_threshold_is_not_moved_by_the_images_that_it_is_applied_to():
    p, target = made_up(), Target("sensitivity", 0.8)
    changed = replace(p, scores=np.where(p.fold[:, None] == 0, p.scores / 2, p.scores))

    before, after = (Thresholds.choose(cross_fit(each, each), target).values for each in (p, changed))

    assert (before[0] == after[0]).all()
    assert (before[1:] != after[1:]).all()


def test_the_intervals_hold_the_truth_though_a_patients_films_are_alike():
    large = made_up(60_000, shares=(0.3, 0.1), folds=1)
    truth, held = FindingScorer(large, large.fold).once(), []
    for seed in range(1, 61):
        measures = resample(replace(made_up(shares=(0.3, 0.1), seed=seed, folds=1), shortcuts={}), 200)
        for name in ("auc", "average_precision"):
            found = [measures[name], *map(measures[f"class_{name}"].of_class, (0, 1))]
            low, high = np.transpose([estimate(each)["interval"] for each in found])
            true = np.r_[truth[name][0], truth[f"class_{name}"][0]]
            held.append((low <= true) & (true <= high))

    assert (np.mean(held, axis=0) >= 0.93).all()
