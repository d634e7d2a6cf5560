import json

import numpy as np
import pandas as pd
import pytest
import torch
import torchvision

from cxrprep.manifests.errors import InputError
from cxrprep.train import run_preset
from cxrprep.train.presets import PRESETS
from cxrprep.train.presets.preset import read_preset
from cxrprep.train.runs.comparison import compare
from cxrprep.train.runs.folder import Run
from cxrprep.train.runs.learners import make_learner
from tests.caches import write_dataset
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
    moments(tmp_path / "cache", settings={"mapping": "over", "crop": 200 / 1024})
    rows = ["--model", "moments-svm", "--model", "glcm-svm"]

    result = cxrtrain(
        "run", "--preset", "pzm-dssae", *rows, "--cache", tmp_path / "cache", "--out", tmp_path / "out"
    )

    assert "--features cxr" in result.stderr
    assert not (tmp_path / "out").exists()


def test_the_dssae_preset_asks_for_the_papers_crop_unless_told_otherwise(tmp_path):
    moments(tmp_path / "cache", settings={"mapping": "over", "crop": 0.0})
    command = ["run", "--preset", "pzm-dssae", "--model", "moments-logistic", "--cache", tmp_path / "cache"]
    command += ["--out", tmp_path / "out", "--runs", 1, "--fold", 0]

    assert "0.1953125" in cxrtrain(*command).stderr.partition("Build it with")[2]
    assert cxrtrain(*command, "--feature", "crop=0").exit_code == 0


@pytest.mark.parametrize(
    "settings", [{"densenet121.weights": "chex.pt"}, {"densenet121": {"weights": "chex.pt"}}]
)
def test_weights_can_go_to_one_backbone(settings):
    configs = read_preset("pa-vit-xray").configs({"settings": settings})

    weights = {name: make_learner(config, CPU).settings.weights for name, config in configs.items()}
    assert weights == {name: "chex.pt" if name.startswith("dense") else "imagenet" for name in configs}


def test_the_narrower_and_the_later_setting_wins(tmp_path):
    (tmp_path / "own.toml").write_text(
        """
        run.settings = { epochs = 1, densenet121 = { weights = "chex.pt", epochs = 2 }, search = { order = [1] } }
        rows = [
            { name = "a-1", model = "dense121-vit-cxr" },
            { name = "b", model = "dense121-vit-cxr", settings = { epochs = 3 } },
            { name = "c", model = "dssae" },
            { name = "d", model = "moments-svm" },
        ]
        """
    )

    def settings(**given):
        configs = read_preset(str(tmp_path / "own.toml")).configs({"settings": given})
        return [config.settings for config in configs.values()]

    dense = [{"weights": "chex.pt", "epochs": epochs} for epochs in (2, 3)]
    assert settings() == [*dense, {"epochs": 1, "search": {"order": [1]}}, {}]
    assert [each.get("epochs") for each in settings(**{"a_1.epochs": 5, "epochs": 4})] == [5, 4, 4, None]
    assert "weights" not in settings(backbone="resnet18")[0]
    with pytest.raises(InputError, match="Did you mean densenet121"):
        settings(**{"densenet.weights": "x"})
    with pytest.raises(InputError, match="No dssae row of own has a setting 'weights'"):
        settings(**{"dssae.weights": "x"})


def test_weights_that_do_not_fit_a_later_row_stop_the_preset_before_any_training(tmp_path):
    write_dataset(
        tmp_path / "cache", "own", {"label": np.arange(12) % 2}, {"cxr": np.zeros((12, 32, 32), np.uint8)}
    )
    torch.save(torchvision.models.densenet121().state_dict(), tmp_path / "dense.pt")
    command = [
        "run",
        "--preset",
        "pa-vit-xray",
        "--model",
        "dense121-vit-cxr",
        "--model",
        "res50-cxr",
        "--folds",
        2,
    ]
    command += ["--dataset", "own", "--cache", tmp_path / "cache", "--out", tmp_path / "out"]

    result = cxrtrain(*command, "--weights", tmp_path / "dense.pt")

    assert "Row res50-cxr: " in result.stderr
    assert "--set BACKBONE.weights=FILE" in result.stderr
    assert not (tmp_path / "out").exists()


LAID_OUT = """
run = { folds = 3, runs = 2, datasets = ["own"], test_datasets = ["other"] }
rows = [
    { name = "a", model = "moments-svm" },
    { name = "b", model = "moments-logistic" },
    { name = "c", model = "dssae", settings = { hidden = [4], epochs = 2 } },
]
tables = [{ title = "Some", measures = ["top1_accuracy"], rows = ["c", "b"] }]
tests = [{ title = "Ablation", measures = ["sensitivity:each"], pairs = [["b", "c"]] }]
figures = [{ name = "Figure 1", kind = "roc", rows = ["b"] }, { name = "Figure 2", kind = "error_bars" }]
"""


def test_a_preset_makes_the_tables_tests_and_figures_that_it_lays_out(tmp_path):
    moments(tmp_path / "cache", signal=1.0)
    moments(tmp_path / "cache", "other", 9)
    (tmp_path / "own.toml").write_text(LAID_OUT)
    arguments, figures = (
        [str(tmp_path / name) for name in ("own.toml", "cache", "out")],
        tmp_path / "out/figures",
    )

    results = run_preset(*arguments)

    assert [row[0] for row in results.tables[0].rows] == ["c", "b"]
    tests = [table for table in results.tables if table.title.startswith("Ablation")]
    assert ["The paper's t-test" in table.header for table in tests] == [True] * 3 + [False] * 3
    expected = compare(
        {name: Run.open(results.folders[name]) for name in "bc"}, "sensitivity", label="covid19"
    )
    assert tests[2].rows[0][:2] == ["b - c", f"{100 * expected['pairs'][0]['difference']:.2f}"]
    assert len(list(figures.glob("figure-[12].p[dn][fg]"))) == 4

    (figures / "mine.png").write_text("the user's")
    run_preset(*arguments, models="a")
    assert sorted(path.name for path in figures.iterdir()) == ["figure-2.pdf", "figure-2.png", "mine.png"]


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ('["b", "c"]]', '["b", "z"]]'),
        ('["b", "c"]]', '["b"]]'),
        ('"roc"', '"pie"'),
        (":each", ":all"),
        ("e 2", "e 1"),
    ],
)
def test_a_faulty_layout_is_refused_when_it_is_read(good, bad, tmp_path):
    (tmp_path / "own.toml").write_text(LAID_OUT.replace(good, bad))

    with pytest.raises(InputError):
        read_preset(str(tmp_path / "own.toml"))


MINE = """
from torch import nn

def make(num_classes):
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 3))
"""


def test_the_users_own_model_is_a_row_only_when_the_command_names_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    images = np.random.default_rng(0).integers(0, 256, (24, 32, 32), np.uint8)
    write_dataset("cache", "own", {"label": np.arange(24) % 3}, {"cxr": images})
    (tmp_path / "mine.py").write_text(MINE)
    (tmp_path / "own.toml").write_text('rows = [{ name = "filed", model = "mine.py:make" }]')
    options = ["--cache", "cache", "--folds", 2, "--fold", 0, "--epochs", 1]
    mine = ["--model", "mine.py:make"]

    assert "Name it again" in cxrtrain("run", "--preset", "own.toml", *options).stderr
    assert "filed (1 of 1)" in cxrtrain("run", "--preset", "own.toml", *options, *mine).stderr
    added = cxrtrain("run", "--preset", "dssae-tuned", *options, *mine, "--model", "pixels-logistic")

    assert added.exit_code == 0
    assert "make (1 of 2)" in added.stderr
    assert len(list(tmp_path.glob("runs/*/*/run-0/fold-0/scores.npz"))) == 3
