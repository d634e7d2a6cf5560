import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score
from torch import nn

import cxrprep
from cxrprep.manifests.errors import InputError
from cxrprep.train import add_test, compare, evaluate, load_run, report, score, train, write_folds
from cxrprep.train.evaluation.thresholds import Target
from cxrprep.train.inference.adjustments import Adjustments
from cxrprep.train.paper.comparisons import comparison_sections
from cxrprep.train.paper.methods import methods
from cxrprep.train.paper.results import Results
from cxrprep.train.runs.plan import TEST
from cxrprep.train.runs.text import as_text
from tests.train.runs.findings import SHARES, MeanDifference, findings
from tests.train.runs.small import cxrtrain, moments, planned, trained


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    cache = tmp_path_factory.mktemp("findings") / "cache"
    findings(cache, sex=["female", "male"] * 100, view=["ap"] * 80 + ["pa"] * 120)
    findings(cache, "other", 40, shares={"edema": 0.4, "pleural_effusion": 0, "mass": 0.3})
    return cache


@pytest.fixture(scope="module")
def run(cache):
    trained(cache, cache.parent / "run", model=MeanDifference, datasets=["own"], final=True)
    return add_test(cache.parent / "run", "other", model=MeanDifference)


def test_predictions_csv_gives_scikit_learn_the_runs_own_figures(run):
    table, summary = pd.read_csv(run.path / "predictions.csv"), evaluate(run)["held_out"]

    assert list(table)[5:] == [
        "label",
        "predicted",
        *(f"{kind}_{name}" for kind in ("p", "true") for name in SHARES),
    ]
    for name, own in summary["classes"].items():
        truth, scores = table[[f"true_{name}", f"p_{name}"]].dropna().to_numpy().T
        assert 0.7 * len(table) < own["stated"] == len(truth) < 0.9 * len(table)
        assert 0.75 < own["auc"]["value"] == pytest.approx(roc_auc_score(truth, scores))
        assert own["average_precision"]["value"] == pytest.approx(average_precision_score(truth, scores))
        assert set(own["baselines"]) == {"chance", "source", "metadata"}


def test_what_another_source_does_not_label_is_not_scored_and_is_named(run):
    metrics = evaluate(run)
    external = metrics["external"]["other"]

    assert external["overall"]["auc"]["value"] == external["classes"]["edema"]["auc"]["value"] > 0.75
    assert "not labelled for it: hernia." in as_text(metrics)
    assert "no image that is labelled for it has it: pleural_effusion." in as_text(metrics)


def test_each_finding_has_thresholds_and_subgroups_in_the_report(run):
    metrics = evaluate(run, specificity=0.8, by="sex")
    held_out, table = metrics["held_out"], pd.read_csv(run.path / "predictions.csv")
    women = table[table["id"].str[-1].astype(int) % 2 == 0].dropna(subset="true_edema")

    auc = held_out["subgroups"]["sex"]["groups"]["female"]["classes"]["edema"]["auc"]
    assert auc["value"] == pytest.approx(roc_auc_score(women["true_edema"], women["p_edema"]))
    for point in held_out["thresholds"]["classes"].values():
        assert point["specificity"]["value"] == pytest.approx(0.8, abs=0.06)
    assert "By finding and sex" in as_text(metrics, details=True)
    assert "By finding and sex" in report(run).files[0].read_text()
    evaluate(run, reset=True)


def test_scoring_a_runs_own_table_gives_its_figures_and_compares_level(run, cache, tmp_path):
    again = score(run.path / "predictions.csv", "own", cache, tmp_path / "again")

    for options in ({}, {"label": "Effusion", "measure": "average_precision"}):
        assert compare([run, again], **options)["pairs"][0]["difference"] == pytest.approx(0, abs=1e-9)
    runs = {"ours": Results.read(run), "theirs": Results.read(again)}
    (section,), tested = comparison_sections(runs)
    assert tested
    assert [row[0] for row in section.tables[0].rows] == list(SHARES)
    assert "uncertain labels are masked" in methods(runs["theirs"])[0]


def test_the_export_recalibrates_and_calls_each_finding_by_itself(run, cache, tmp_path):
    values = {"pzm": cxrprep.cache.open_dataset(cache, "own")["pzm"][:20]}
    cxrprep.export(run, out=tmp_path / "x", sensitivity=0.8, recalibrate=True, note=print)
    scores, learnt = run.predict(values), Adjustments.learn(run, None, Target("sensitivity", 0.8), True)

    probabilities, positive = onnxruntime.InferenceSession(tmp_path / "x/model.onnx").run(None, values)

    np.testing.assert_allclose(probabilities, learnt.recalibration(scores), atol=1e-4)
    assert np.ptp(probabilities.sum(axis=1)) > 0.5
    assert (positive == (scores >= learnt.thresholds)).all()
    assert json.loads((tmp_path / "x/model.json").read_text())["multi_label"]


def test_folds_keep_patients_whole_and_spread_the_rare_finding(run, cache, tmp_path):
    plan = run.plan
    tested = plan.roles[0] == TEST
    table = pd.read_csv(write_folds(cache=cache, dataset="own", folds=3, out=tmp_path / "folds"))

    assert (table.groupby("patient_id")["fold"].nunique() == 1).all()
    assert table["fold"].tolist() == tested.argmax(axis=0).tolist()
    assert np.ptp(table.groupby("fold")["hernia"].sum()) <= 2


def test_a_model_of_classes_is_refused_and_learns_one_finding(cache, tmp_path):
    options = [
        "run",
        "--cache",
        cache,
        "--dataset=own",
        "--model=moments-logistic",
        "--out",
        tmp_path / "run",
    ]

    refused = cxrtrain(*options)
    assert refused.exit_code == 1
    assert "--finding hernia" in refused.output
    assert not (tmp_path / "run").exists()

    assert cxrtrain(*options, "--folds=2", "--finding=Effusion", "--test-dataset=other").exit_code == 0
    table, cells = (
        pd.read_csv(tmp_path / "run/predictions.csv"),
        cxrprep.cache.open_dataset(cache, "own").manifest,
    )
    assert table["label"].value_counts().to_dict() == {
        "not_pleural_effusion": (cells["pleural_effusion"] == "0").sum(),
        "pleural_effusion": (cells["pleural_effusion"] == "1").sum(),
    }
    again = score(tmp_path / "run/predictions.csv", "own", cache, tmp_path / "again")
    assert compare([tmp_path / "run", again], "auc")["pairs"][0]["difference"] == pytest.approx(0, abs=1e-9)


def test_the_policy_decides_the_targets_and_is_part_of_the_run(cache):
    default = planned(cache, model=MeanDifference, datasets=["own"]).plan
    plan = planned(
        cache,
        model=MeanDifference,
        datasets=["own"],
        uncertain=["absent", "Edema=present"],
        unstated="absent",
    ).plan
    cells = cxrprep.cache.open_dataset(cache, "own").manifest

    assert plan.labels[:, 0].tolist() == cells["edema"].isin(["1", "-1"]).tolist()
    assert plan.labels[:, 2].tolist() == (cells["hernia"] == "1").tolist()
    assert plan.key != default.key


def test_permuted_findings_score_as_chance(cache, tmp_path):
    run = trained(cache, tmp_path / "run", model=MeanDifference, datasets=["own"], permute_labels=True)

    low, high = evaluate(run)["held_out"]["overall"]["auc"]["interval"]
    assert low < 0.5 < high


def test_classes_stay_the_default_where_an_image_has_both(tmp_path):
    moments(tmp_path, edema=["1", "0"] * 30, mass=["1", "0", "0"] * 20)

    assert planned(tmp_path).plan.classes == ("normal", "pneumonia", "covid19")
    assert planned(tmp_path, model=MeanDifference, findings=["all"]).plan.classes == ("edema", "mass")


def test_a_run_of_classes_is_not_tested_on_findings(tmp_path):
    moments(tmp_path)
    findings(tmp_path, "other")

    with pytest.raises(InputError, match="other has no classes, so only a run with --finding"):
        planned(tmp_path, datasets=["own"], test_datasets=["other"])


def test_a_patient_whom_rsna_has_from_nih_is_on_one_side(tmp_path):
    for name, first in (("nih", 0), ("rsna", 20)):
        people = [f"{first + row // 2:08}" for row in range(60)]
        findings(tmp_path, name, 30, source=[name] * 60, patient_id=people)

    pooled = planned(tmp_path, model=MeanDifference, datasets=["nih", "rsna"]).plan
    tested = planned(tmp_path, model=MeanDifference, datasets=["nih"], test_datasets=["rsna"]).plan.images

    folds = pooled.images.assign(fold=(pooled.roles[0] == TEST).argmax(axis=0)).groupby("patient_id")["fold"]
    assert folds.nunique().tolist() == [1] * 50
    assert set(tested["patient_id"][tested["dataset"] == "rsna"].astype(int)) == set(range(30, 50))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"findings": ["edemma"]}, "Did you mean edema"),
        ({"uncertain": ["maybe"]}, "one of mask, absent, present"),
        ({"datasets": ["other"], "findings": ["effusion"]}, "not both present and absent"),
        ({"findings": ["hernia"], "test_datasets": ["other"]}, "other is not labelled for hernia"),
        ({"model": "resnet18", "settings": {"loss": "softmax"}}, "set loss=sigmoid"),
    ],
)
def test_what_cannot_be_learnt_or_scored_is_refused(cache, options, message):
    with pytest.raises(InputError, match=message):
        planned(cache, **{"datasets": ["own"]} | options)


def make(num_classes):
    return nn.Sequential(nn.Conv2d(3, 8, 4, 4), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 64, num_classes))


def test_a_quick_network_learns_each_finding_and_shows_where_it_lies(tmp_path):
    findings(tmp_path / "cache", patients=50, shares={"edema": 0.5, "mass": 0.4}, pictures=True)
    still = {"flip": False, "rotation": 0, "shift": 0, "zoom": 0, "crop": 0, "aspect": 0}

    run = train(cache=tmp_path / "cache", out=tmp_path / "run", model=make, quick=True, epochs=12, set=still)

    assert evaluate(run)["held_out"]["overall"]["auc"]["value"] > 0.95
    assert "mass, at its highest scores" in (run.path / "report.html").read_text()
    table = cxrprep.explain(load_run(run.path, make), label="Mass", count=1)
    assert [caption.split(": ")[1].split(",")[0] for caption in table["caption"]] == [
        "mass present",
        "mass absent",
    ]
