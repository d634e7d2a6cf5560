import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

from cxrprep.manifests.errors import InputError
from cxrprep.train.runs.comparison import compare
from cxrprep.train.runs.folder import Run
from cxrprep.train.runs.results import evaluate
from tests.train.runs.small import moments, trained


def test_the_metrics_are_those_of_predictions_csv_and_need_no_cache(tmp_path):
    moments(tmp_path / "cache", signal=1.5)
    moments(tmp_path / "cache", "other", patients=6, signal=1.5)
    trained(tmp_path / "cache", tmp_path / "run", datasets=["own"], test_datasets=["other"], runs=2)
    shutil.rmtree(tmp_path / "cache")

    found = evaluate(Run.open(tmp_path / "run"))

    table, external = (
        pd.read_csv(tmp_path / "run" / name) for name in ("predictions.csv", "external/other.csv")
    )
    assert ",".join(table) == "id,patient_id,source,run,fold,label,predicted,p_normal,p_pneumonia,p_covid19"
    assert (len(table), len(table.drop_duplicates(["id", "run"])), len(external)) == (120, 120, 12 * 6)
    for summary, rows, repeat in (
        (found["held_out"], table, "run"),
        (found["external"]["other"], external, ["run", "fold"]),
    ):
        auc = [
            metrics.roc_auc_score(r["label"] == "covid19", r["p_covid19"]) for _, r in rows.groupby(repeat)
        ]
        assert summary["classes"]["covid19"]["auc"]["value"] == pytest.approx(np.mean(auc))
        assert summary["overall"]["top1_accuracy"]["value"] == pytest.approx(
            (rows["label"] == rows["predicted"]).mean()
        )


def test_pooling_one_class_datasets_shows_that_the_source_gives_the_class_away(tmp_path):
    moments(tmp_path / "cache", "a", 9, classes=("normal",))
    moments(tmp_path / "cache", "b", 9, classes=("covid19",))

    run = trained(tmp_path / "cache", tmp_path / "run", datasets=["a", "b"])

    found = evaluate(run)["held_out"]
    assert "The source gives away covid19" in " ".join(run.plan.notes)
    assert found["baselines"]["source"]["value"] == 1
    assert "the source alone" in found["verdict"]
    assert set(pd.read_csv(tmp_path / "run/predictions.csv")["dataset"]) == {"a", "b"}


def test_compare_pairs_the_folds_and_refuses_other_splits(tmp_path):
    cache, runs = tmp_path / "cache", {}
    for name, signal in {"good": 4, "fair": 1.5, "blind": 0}.items():
        moments(cache, patients=60, signal=signal, settings={"signal": signal})
        runs[name] = trained(cache, tmp_path / name, folds=4)
    folds = {
        name: [fold["top1_accuracy"] for fold in evaluate(run)["held_out"]["folds"]]
        for name, run in runs.items()
    }

    pairs = compare(runs)["pairs"]

    for pair in pairs:
        expected = stats.ttest_rel(folds[pair["first"]], folds[pair["second"]])
        assert pair["paired_t"]["p"] == pytest.approx(expected.pvalue)
        assert pair["nadeau_bengio"]["t"] == pytest.approx(
            expected.statistic * np.sqrt((1 / 4) / (1 / 4 + 1 / 3))
        )
        assert 0 < pair["interval"][0] < pair["difference"] < pair["interval"][1]
    assert min(pair["paired_t"]["p_holm"] for pair in pairs) == pytest.approx(
        3 * min(p["paired_t"]["p"] for p in pairs)
    )
    assert compare({"a": runs["good"], "b": runs["good"]})["pairs"][0]["paired_t"]["p"] is None
    with pytest.raises(InputError, match="differ in their splits"):
        compare({"good": runs["good"], "other": trained(cache, tmp_path / "other", folds=4, seed=1)})
