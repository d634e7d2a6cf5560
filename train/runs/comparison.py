"""Paired tests between finished runs that share their splits."""

import itertools
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from cxrprep.cache.recipes import DIGEST_LENGTH
from cxrprep.manifests.errors import InputError
from cxrprep.train.evaluation.bootstrap import interval, resample
from cxrprep.train.evaluation.measures import OVERALL, Scorer, defined_mean
from cxrprep.train.evaluation.paired import bootstrap_p, holm, paired_t
from cxrprep.train.evaluation.predictions import Predictions
from cxrprep.train.evaluation.summary import Json, plain
from cxrprep.train.evaluation.tables import Table, number, span
from cxrprep.train.runs.folder import Run
from cxrprep.train.runs.plan import HELD_OUT, TEST, UNUSED, Plan
from cxrprep.train.runs.results import read_predictions
from cxrprep.train.runs.settings import suggest

TESTS = {"paired_t": "Paired t", "nadeau_bengio": "Nadeau-Bengio", "bootstrap": "Bootstrap"}


def compare(
    runs: Mapping[str, Run],
    measure: str = "top1_accuracy",
    test_dataset: str = HELD_OUT,
    *,
    first_only: bool = False,
) -> Json:
    """Test every pair of the named runs, or the first against each other, with Holm's correction over the pairs."""
    if measure not in OVERALL:
        raise InputError(f"There is no measure {measure!r}. {suggest(measure, OVERALL)}")
    if len(runs) < 2:
        raise InputError("Give two or more different runs to compare.")
    sets = _on_the_same_splits(runs, test_dataset)
    first = next(iter(runs))
    roles = runs[first].plan.roles
    overlap = (roles == TEST).sum() / ((roles != TEST) & (roles != UNUSED)).sum()
    values = {name: defined_mean(Scorer(each, each.repeat).once()[measure], 0) for name, each in sets.items()}
    folds = {name: Scorer(each, each.model).once()[measure] for name, each in sets.items()}
    resampled = {name: resample(each)[measure] for name, each in sets.items()}

    pairs: list[Json] = []
    for a, b in itertools.combinations(runs, 2):
        if a == first or not first_only:
            by_fold, by_resample = folds[a] - folds[b], resampled[a] - resampled[b]
            pairs.append(
                {
                    "first": a,
                    "second": b,
                    "difference": plain(values[a] - values[b]),
                    "interval": plain(interval(by_resample)),
                    "paired_t": dict(zip("tp", paired_t(by_fold), strict=True)),
                    "nadeau_bengio": dict(zip("tp", paired_t(by_fold, overlap), strict=True)),
                    "bootstrap": {"p": bootstrap_p(by_resample)},
                }
            )
    for test in TESTS:
        for pair, adjusted in zip(pairs, holm([pair[test]["p"] for pair in pairs]), strict=True):
            pair[test] = {name: plain(value) for name, value in (pair[test] | {"p_holm": adjusted}).items()}
    scores = {name: {"value": plain(values[name]), "folds": plain(folds[name])} for name in runs}
    return {"measure": measure, "test_dataset": test_dataset, "runs": scores, "pairs": pairs}


def comparison_tables(comparison: Json) -> list[Table]:
    """Return each run's score, then the tests."""
    measure, pairs = comparison["measure"], comparison["pairs"]
    scores = [[name, number(measure, each["value"], 2)] for name, each in comparison["runs"].items()]
    tests = [
        [
            f"{pair['first']} - {pair['second']}",
            number(measure, pair["difference"], 2),
            span(measure, pair["interval"]),
            *("undefined" if (p := pair[test]["p_holm"]) is None else f"{p:.2g}" for test in TESTS),
        ]
        for pair in pairs
    ]
    where = f"on {comparison['test_dataset'] or 'the held-out folds'}"
    corrected = f", with Holm's correction for {len(pairs)} pairs" if len(pairs) > 1 else ""
    return [
        Table(f"Scores {where}", ["Run", OVERALL[measure]], scores),
        Table(
            f"{OVERALL[measure]} {where}: differences and two-sided p-values{corrected}",
            ["Pair", "Difference", "95% interval", *TESTS.values()],
            tests,
        ),
    ]


def _on_the_same_splits(runs: Mapping[str, Run], test_dataset: str) -> dict[str, Predictions]:
    (first, run), *others = runs.items()
    expected = _splits(first, run.plan, test_dataset)
    for name, other in others:
        for what, found in _splits(name, other.plan, test_dataset).items():
            if not np.array_equal(found, expected[what]):
                raise InputError(
                    f"{first} and {name} differ in their {what}, so their scores cannot be paired.\n"
                    "Train both on the same data, with the same --folds, --runs, --seed, --protocol and "
                    "--source-column."
                )
    sets = {name: read_predictions(each)[test_dataset] for name, each in runs.items()}
    return {name: replace(each, groups=sets[first].groups, baselines={}) for name, each in sets.items()}


def _splits(name: str, plan: Plan, test_dataset: str) -> Json:
    """Return what two runs must share. One may hold validation images out of the training side, and one not."""
    if test_dataset not in (HELD_OUT, *plan.config.test_datasets):
        raise InputError(
            f"{name} did not score {test_dataset}. {suggest(test_dataset, plan.config.test_datasets)}"
        )
    images = plan.images[plan.images["test_dataset"].isin([HELD_OUT, test_dataset])]
    return {
        "images": images["digest"].str[:DIGEST_LENGTH].to_numpy(),
        "labels": images["label"].to_numpy(),
        "splits": np.stack([plan.roles == TEST, plan.roles == UNUSED]),
    }
