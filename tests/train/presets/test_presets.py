import json

import pandas as pd
import pytest

from cxrprep.manifests.errors import InputError
from cxrprep.train.presets import PRESETS
from cxrprep.train.presets.preset import read_preset
from cxrprep.train.runs.learners import make_learner
from tests.train.runs.small import CPU, cxrtrain, moments

OWN = """
[run]
folds = 3
datasets = ["own"]
test_datasets = ["other"]

[[tables]]
title = "Inside"
measures = ["top1_accuracy", "sensitivity:each", "auc:positive"]

[[tables]]
title = "Outside"
on = "external"
measures = ["two_sided_f1"]

[[rows]]
name = "stack"
model = "dssae"
settings = { hidden = [6] }
published.held_out.sensitivity.covid19 = "92.06 ± 1.54"

[[rows]]
name = "plain"
model = "moments-logistic"
"""


@pytest.mark.parametrize("name", PRESETS)
def test_every_row_is_a_valid_run_and_every_published_figure_has_a_column(name):
    preset = read_preset(name)

    for config in preset.configs({}).values():
        make_learner(config, CPU)

    columns = {(table.on, measure) for table in preset.tables for measure in table.measures}
    for row in preset.rows:
        for on, measures in row.published.items():
            for measure, figures in measures.items():
                for label in figures:
                    assert (on, measure + {"all": "", "positive": ":positive"}.get(label, ":each")) in columns


def test_the_published_figures_are_the_papers(shared):
    paper = pd.read_csv(shared / "spec/pa-vit-published.csv", dtype=str)
    places = {
        "evaluation": ("xray", "held_out"),
        "test-2": ("xray", "external"),
        "ultrasound": ("ultrasound", "held_out"),
    }
    presets = {
        name: {row.model: row for row in read_preset(f"pa-vit-{name}").rows}
        for name in ("xray", "ultrasound")
    }
    for model, data, measure, *figures in paper.itertuples(index=False):
        preset, on = places[data]
        ours, scale = presets[preset][model].published[on], 1
        if measure == "accuracy":
            found = ours.get("ovr_accuracy") or ours["top1_accuracy"] | ours["sensitivity"]
        else:
            found, scale = (ours["auc"], 1) if measure == "auc" else (ours[f"two_sided_{measure}"], 100)
        assert [float(value) / scale for value in found.values()] == pytest.approx(
            [float(f) for f in figures]
        )


def test_options_shrink_a_preset():
    given = {"folds": 2, "datasets": ("own",), "settings": {"epochs": 1}}

    xray = read_preset("pa-vit-xray").configs(given, ["res50-cxr"])["res50-cxr"]
    ct = read_preset("pzm-dssae").configs(given, ["inside", "moments-svm"])

    assert (xray.folds, xray.datasets, xray.test_datasets, xray.settings) == (2, ("own",), (), {"epochs": 1})
    assert [(each.runs, each.settings.get("epochs")) for each in ct.values()] == [(10, 1), (10, None)]
    with pytest.raises(InputError, match="Did you mean epochs"):
        read_preset("pa-vit-xray").configs({"settings": {"epoch": 1}})


def test_a_preset_trains_what_is_missing_and_writes_its_tables(tmp_path):
    moments(tmp_path / "cache")
    moments(tmp_path / "cache", "other", 6)
    (tmp_path / "own.toml").write_text(OWN, "utf-8")
    out = tmp_path / "out"
    command = ["run", "--preset", tmp_path / "own.toml", "--cache", tmp_path / "cache", "--out", out]
    assert cxrtrain(*command, "--model", "plain", "--fold", 0).stdout == ""

    result = cxrtrain(*command, "--epochs", 3)

    assert "1 of 3 folds are finished" in result.stderr
    assert result.stdout == (out / "tables.md").read_text("utf-8")
    assert "| stack, published | - | - | - | 92.06 ± 1.54 | - |" in result.stdout
    assert all(words in result.stdout for words in ("Outside", "Nadeau-Bengio", "Chance", "with epochs=3"))
    assert r"92.06 $\pm$ 1.54" in (out / "tables.tex").read_text("utf-8")
    cells = pd.read_csv(out / "tables.csv").set_index(["row", "measure", "class"])["value"]
    own = json.loads(next(out.glob("plain-*/metrics.json")).read_text())["held_out"]
    assert cells["plain", "sensitivity", "normal"] == pytest.approx(
        own["classes"]["normal"]["sensitivity"]["value"]
    )


def test_a_row_whose_feature_is_missing_stops_the_preset_before_any_training(tmp_path):
    moments(tmp_path / "cache", settings={"mapping": "over"})
    rows = ["--model", "moments-svm", "--model", "glcm-svm"]

    result = cxrtrain(
        "run", "--preset", "pzm-dssae", *rows, "--cache", tmp_path / "cache", "--out", tmp_path / "out"
    )

    assert "--features cxr" in result.stderr
    assert not (tmp_path / "out").exists()
