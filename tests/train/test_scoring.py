"""Predictions that another program made, and the folds that it is given."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import accuracy_score, roc_auc_score

from cxrprep.manifests.errors import InputError
from cxrprep.train import Config, evaluate, score, write_folds
from cxrprep.train.inference import gathering
from cxrprep.train.runs.imported import read_imported
from cxrprep.train.runs.plan import HELD_OUT
from cxrprep.train.runs.predictions import read_predictions
from tests.train.runs.small import CLASSES, cxrtrain, moments, planned, trained

SCORES = [f"p_{label}" for label in CLASSES]


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr(gathering, "write_report", lambda *_: None)


@pytest.fixture
def data(tmp_path):
    site = ["north", "south", "east"]
    parts = ["train"] * 48 + ["validation"] * 12
    return moments(tmp_path / "cache", signal=1.0, site=site * 20, split=parts)


def with_scores(table):
    return table.assign(
        **dict(zip(SCORES, np.random.default_rng(0).dirichlet([1] * 3, len(table)).T, strict=True))
    )


def scored(table, data, name="scored", **options):
    table.to_csv(data.cache.parent / "theirs.csv", index=False)
    return score(data.cache.parent / "theirs.csv", "own", data.cache, data.cache.parent / name, **options)


def test_our_own_predictions_come_back_as_the_same_run(data, tmp_path):
    ours = trained(data.cache, tmp_path / "ours", runs=2)
    expected = evaluate(ours)["held_out"]
    table = pd.read_csv(ours.path / "predictions.csv").sample(frac=1, random_state=0)

    theirs = scored(table.assign(fold=table["fold"] + 1), data)

    assert_array_equal(theirs.plan.roles, ours.plan.roles)
    assert_allclose(*(read_predictions(run)[HELD_OUT].scores for run in (ours, theirs)), atol=1e-6)
    found = evaluate(theirs)["held_out"]
    assert found["overall"]["top1_accuracy"] == expected["overall"]["top1_accuracy"]
    assert found["baselines"] == expected["baselines"]
    compared = json.loads(cxrtrain("compare", ours.path, theirs.path, "--json").stdout)
    assert compared["pairs"][0]["difference"] == 0
    for command in (
        ["predict", theirs.path, tmp_path],
        ["export", theirs.path],
        ["test", theirs.path, "--dataset", "own"],
    ):
        assert "and no model" in cxrtrain(*command).stderr


@pytest.mark.parametrize(
    "options",
    [{"runs": 2}, {"splits": "manifest"}, {"leave_source_out": True, "source_column": "label_site"}],
    ids=["repeats", "one split", "sources"],
)
def test_a_dry_run_lists_the_folds_that_a_run_has(tmp_path, options):
    sites = ["north", "south"] + [("north", "south", "east")[i // 20] for i in range(2, 60)]
    data = moments(tmp_path / "cache", label_site=sites, split=["train"] * 48 + ["validation"] * 12)
    config = Config(datasets=("own",), folds=3, **options)

    path = write_folds(config, data.cache, tmp_path / "scored")

    assert sorted(each.name for each in path.parent.iterdir()) == ["CXRPREP-RUN", "folds.csv"]
    assert write_folds(config, data.cache, path.parent) == path
    table = with_scores(pd.read_csv(path))
    table.loc[table["fold"].isna(), SCORES] = np.nan
    assert_array_equal(scored(table, data).plan.roles, planned(data.cache, **options).plan.roles)
    table.to_csv(path, index=False)
    with pytest.raises(InputError, match="not written by cxrprep"):
        write_folds(config, data.cache, path.parent)


def test_without_folds_the_measures_are_scikit_learns_and_training_is_called_unknown(data):
    table = with_scores(data.manifest[["id", "label"]])[1:]

    run = scored(table.drop(columns="label"), data)

    metrics = json.loads((run.path / "metrics.json").read_text())
    truth, overall = table["label"].map(CLASSES.index), metrics["held_out"]["overall"]
    assert overall["top1_accuracy"]["value"] == pytest.approx(
        accuracy_score(truth, table[SCORES].to_numpy().argmax(1))
    )
    assert overall["auc"]["value"] == pytest.approx(roc_auc_score(truth, table[SCORES], multi_class="ovr"))
    assert metrics["held_out"]["left_out"] == {"without a prediction": 1}
    assert "trained on is unknown. The patients of 1 scored image" in " ".join(metrics["notes"])
    assert "source" in metrics["held_out"]["baselines"]
    with pytest.raises(InputError, match="holds a different run"):
        scored(table.assign(p_normal=0.5), data)


def test_folds_that_part_a_patient_need_a_looser_protocol_by_name(data):
    table = with_scores(data.manifest[["id"]]).assign(fold=np.arange(60) % 2)

    with pytest.raises(InputError, match="The split leaks: 30 patients"):
        scored(table, data)
    assert not (data.cache.parent / "scored").exists()
    assert "inflates scores" in " ".join(scored(table, data, protocol="slice").plan.notes)


@pytest.mark.parametrize(
    "text",
    [
        "id,p_normal,p_covid19\nown-1,0.25,0.75\nown-2,1,0",
        "Model 3\n\nP COVID-19;ID;prob_Healthy\n0,75;own-1.png;25%\n0;own-2;1e0",
        "id,label,p_covid\nown-1,0,.75\nown-2,COVID-19,0",
    ],
)
def test_tables_are_read_as_people_save_them(tmp_path, text):
    data = moments(tmp_path / "cache", classes=("normal", "covid19"))
    (tmp_path / "t.csv").write_text(text)

    _, imported = read_imported(tmp_path / "t.csv", data, Config())

    assert (imported.classes, imported.rows.tolist()) == (("normal", "covid19"), [1, 2])
    assert imported.scores.tolist() == [[0.25, 0.75], [1, 0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,score\nown-0,1", "Call them p_normal, p_pneumonia, p_covid19"),
        ("id,p_normal,p_covid19", "has no predictions"),
        ("id,p_normal,p_covd\nown-0,1,0", "no such class"),
        ("id,p_normal,p_healthy\nown-0,1,0", "two columns for normal"),
        ("id,p_normal,p_covid19\nown-2,1,0", "no column p_pneumonia"),
        ("id,p_normal,p_covid19\nown-99,1,0", "'own-99' on line 2"),
        ("id,p_normal,p_covid19\n,1,0", "'' on line 2"),
        ("id,p_normal,p_covid19\nown-0,1,0\nown-0.png,1,0", "lines 2 and 3 are of the same image"),
        ("id,p_normal,p_covid19\nown-0,2.5,-1", "line 2: p_normal must be a number from 0 to 1"),
        ("id,p_normal,p_covid19\nown-0,1,nan", "p_covid19 must be a number"),
        ("id,p_normal,p_covid19\nown-0,,", "p_normal must be a number"),
        ("id,fold,p_normal,p_covid19\nown-0,-1,1,0", "fold must be a whole number"),
        ("id,fold,p_normal,p_covid19\nown-0,,1,0", "fold must be a whole number"),
        ("id,label,p_normal,p_covid19\nown-0,covid,1,0", "differ in the labels of 1 image"),
        ("id,run,p_normal,p_covid19\nown-0,0,1,0\nown-1,1,1,0", "Every run must score the same images"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(data, tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        score(tmp_path / "t.csv", "own", data.cache, tmp_path / "run")


def test_an_id_that_pooled_datasets_share_needs_its_dataset(tmp_path):
    for name in "ab":
        moments(tmp_path / "cache", name, 3, id=range(6))
    table = with_scores(pd.DataFrame({"id": [0, 0, 2], "dataset": ["b", "a", "b"]}))
    table.to_csv(tmp_path / "with.csv", index=False)
    table.drop(columns="dataset").to_csv(tmp_path / "without.csv", index=False)

    run = score(tmp_path / "with.csv", ["a", "b"], tmp_path / "cache", tmp_path / "run")

    assert_allclose(run.scores((0, 0))["scores"], table[SCORES].iloc[[1, 0, 2]])
    with pytest.raises(InputError, match="could be any of 2 images"):
        score(tmp_path / "without.csv", ["a", "b"], tmp_path / "cache", tmp_path / "other")


def test_folds_scores_and_the_report_need_nothing_from_the_train_extra(data, tmp_path):
    with_scores(data.manifest[["id"]]).to_csv(tmp_path / "t.csv", index=False)
    script = """
import sys
from cxrprep.cli.train import TRAIN_EXTRA, main
for line in ("run --dry-run --cache cache", "score t.csv --dataset own --cache cache --out run"):
    main(line.split(), standalone_mode=False)
assert not set(TRAIN_EXTRA) & set(sys.modules), set(TRAIN_EXTRA) & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)

    assert "another program" in (tmp_path / "run/report.html").read_text()
