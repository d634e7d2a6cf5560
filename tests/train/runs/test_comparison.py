import json

import pytest
from click.testing import CliRunner

from cxrprep.cli.train.compare import compare as command
from cxrprep.manifests.errors import InputError
from cxrprep.train.runs.comparison import compare
from cxrprep.train.runs.results import evaluate, read_metrics
from tests.train.runs.small import moments, trained


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder, runs = tmp_path_factory.mktemp("compared"), {}
    for name, signal in {"good": 4, "blind": 0}.items():
        for dataset, patients in (("a", 60), ("b", 45)):
            moments(folder / "cache", dataset, patients, signal=signal, settings={"signal": signal})
        runs[name] = trained(folder / "cache", folder / name, datasets=["a"], test_datasets=["b"], folds=3)
    return runs


def test_the_conclusion_says_which_is_better_whichever_way_the_measure_runs(runs):
    for measure in ("auc", "brier"):
        (pair,) = compare(runs, measure)["pairs"]
        assert "good is better than blind" in pair["conclusion"]
    (pair,) = compare({"a": runs["good"], "b": runs["good"]})["pairs"]
    assert "do not show whether a is better or worse than b" in pair["conclusion"]


def test_a_list_may_hold_runs_or_their_folders(runs):
    assert compare([runs["good"], str(runs["blind"].path)]) == compare(runs)


def test_a_given_pair_is_tested_on_one_classs_measure(runs):
    own = {name: evaluate(run)["held_out"]["classes"]["covid19"]["specificity"] for name, run in runs.items()}

    found = compare(runs, "specificity", label="covid19", pairs=[("blind", "good")])

    assert found["pairs"][0]["difference"] == pytest.approx(own["blind"]["value"] - own["good"]["value"])
    assert found["runs"]["good"]["interval"] == pytest.approx(own["good"]["interval"])
    assert found["pairs"][0]["conclusion"].startswith("Specificity for covid19: blind is worse than good")


def test_the_papers_tests_are_given_only_where_members_score_different_images(runs):
    def printed(*options):
        return CliRunner().invoke(command, [*(str(run.path) for run in runs.values()), *options]).stdout

    (pair,) = json.loads(printed("--test-dataset", "b", "--json"))["pairs"]

    assert pair["paired_t"]["p"] is pair["nadeau_bengio"]["p"] is None
    assert pair["test"]["p"] < 0.01
    assert "The paper's t-test" in printed("--t-tests")
    assert "t-test" not in printed() + printed("--t-tests", "--test-dataset", "b")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "covid"}, "no class 'covid'"),
        ({"measure": "sensitivity"}, "Name its class"),
        ({"measure": "brier", "label": "covid19"}, "no measure 'brier' of one class"),
        ({"pairs": [("good", "best")]}, "no run 'best'"),
    ],
)
def test_what_cannot_be_compared_is_named(runs, options, message):
    with pytest.raises(InputError, match=message):
        compare(runs, **options)


def test_the_releases_metrics_are_made_again(runs):
    metrics = evaluate(runs["good"])
    (runs["good"].path / "metrics.json").write_text(json.dumps(metrics | {"held_out": {"verdict": None}}))

    assert read_metrics(runs["good"]) == metrics
