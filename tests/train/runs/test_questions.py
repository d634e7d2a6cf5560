"""``evaluate`` with thresholds and subgroups, on a run's folder."""

import json
import shutil

import pandas as pd
import pytest

from cxrprep.manifests.errors import InputError
from cxrprep.train import add_test, evaluate
from tests.train.runs.small import cxrtrain, moments, trained


def smokers(patients):
    return [("yes", "no", "no", "")[i // 2 % 4] for i in range(2 * patients)]


@pytest.fixture
def run(tmp_path):
    moments(tmp_path / "cache", signal=1.5, smoker=smokers(30), sex=["F"] * 40 + ["M"] * 20)
    moments(tmp_path / "cache", "ward", 12, signal=1.0, smoker=smokers(12))
    return trained(tmp_path / "cache", tmp_path / "run", datasets=["own"], test_datasets=["ward"])


def test_a_column_that_the_run_did_not_keep_comes_from_the_cache_for_every_test_set(run, tmp_path):
    moved = shutil.move(tmp_path / "cache", tmp_path / "moved")
    with pytest.raises(InputError, match="--cache"):
        evaluate(run, by="smoker")

    printed = cxrtrain(
        "evaluate", run.path, "--by", "Smoker", "--by", "sex", "--cache", moved, "--specificity", 0.9
    )

    metrics = json.loads((run.path / "metrics.json").read_text())
    table = pd.read_csv(run.path / "predictions.csv").merge(
        run.plan.images[:60].assign(smoker=smokers(30))[["id", "smoker"]]
    )
    accuracy = (table["label"] == table["predicted"]).groupby(table["smoker"].replace("", "(missing)")).mean()
    groups = metrics["held_out"]["subgroups"]["smoker"]["groups"]
    assert {
        name: each["overall"]["top1_accuracy"]["value"] for name, each in groups.items()
    } == pytest.approx(dict(accuracy))
    external = metrics["external"]["ward"]["subgroups"]
    assert [each["images"] for each in external["smoker"]["groups"].values()] == [12, 6, 6]
    assert list(external["sex"]["groups"]) == ["(missing)"]
    for words in (
        "90% specificity, chosen on the other folds",
        "the gap from female",
        "Recalibration, learnt",
    ):
        assert words in printed.stdout


def test_what_was_asked_stays_until_it_is_reset(run, tmp_path):
    evaluate(str(run.path), sensitivity=0.8, by="smoker")
    asked = evaluate(run, by=["sex", "SMOKER"])
    shutil.rmtree(tmp_path / "cache")

    again = evaluate(run)

    assert asked["asked"]["by"] == ["smoker", "sex"]
    assert all(again[key] == asked[key] for key in ("asked", "held_out", "external"))
    other = evaluate(run, specificity=0.8)
    assert list(other["held_out"]["subgroups"]) == ["sex"]
    assert any("smoker could not be read again" in note for note in other["notes"])
    assert not {"thresholds", "subgroups", "recalibration"} & set(evaluate(run, reset=True)["held_out"])


def test_a_test_set_that_is_added_later_gets_what_was_asked_from_its_own_cache(run, tmp_path):
    moments(tmp_path / "other", "later", 12, signal=2.0, smoker=smokers(12))
    evaluate(run, specificity=0.9, by="smoker")

    add_test(run.path, "later", cache=tmp_path / "other", device="cpu")

    later = json.loads((run.path / "metrics.json").read_text())["external"]["later"]
    assert list(later["subgroups"]["smoker"]["groups"]) == ["no", "yes", "(missing)"]
    table, point = (
        pd.read_csv(run.path / "ensemble/later.csv"),
        later["ensemble"]["thresholds"]["classes"]["normal"],
    )
    called = table["p_normal"][table["label"] == "normal"] >= point["thresholds"][0]
    assert point["sensitivity"]["value"] == pytest.approx(called.mean())
    assert "By smoker" in (run.path / "report.html").read_text("utf-8")


def test_an_unknown_column_is_refused_before_anything_is_written(run):
    result = cxrtrain("evaluate", run.path, "--by", "smokr")

    assert (result.exit_code, "Did you mean smoker?" in result.stderr) == (1, True)
    assert not (run.path / "predictions.csv").exists()
