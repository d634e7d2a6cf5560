import numpy as np
import pytest
import torch

from cxrprep.train import Config
from cxrprep.train.learner import Step
from cxrprep.train.runs import forecast, shorthands
from cxrprep.train.runs.config import config_text, make_config, read_toml
from cxrprep.train.runs.learners import make_learner
from cxrprep.train.runs.planning import prepare
from tests.caches import write_dataset
from tests.train.runs.small import cxrtrain, moments, trained


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    cache, rng = tmp_path_factory.mktemp("cache"), np.random.default_rng(0)
    manifest = {"patient_id": [f"p{i}" for i in range(40)], "label": ["normal"] * 10 + ["pneumonia"] * 30}
    shapes = {"cxr": (40, 48, 48), "mf": (40, 3, 48, 48)}
    write_dataset(
        cache, "own", manifest, {name: rng.integers(0, 256, each, np.uint8) for name, each in shapes.items()}
    )
    return cache


def plan(cache, **options):
    return prepare(Config(**options), cache, torch.device("cpu")).plan


def test_quick_is_a_small_balanced_network_that_its_recorded_configuration_repeats(cache, tmp_path):
    quick = plan(cache, quick=True)
    (tmp_path / "config.toml").write_text(config_text(quick.config))

    assert (quick.config.title, quick.roles.shape[1]) == ("resnet18-cxr", 2)
    assert {"balance": "classes", "input_size": 48}.items() <= quick.config.settings.items()
    assert (
        prepare(make_config(read_toml(tmp_path / "config.toml")), cache, torch.device("cpu")).plan.key
        == quick.key
    )


def test_what_is_given_wins_over_quick_even_if_it_is_the_usual_default(cache, monkeypatch):
    monkeypatch.setattr(shorthands, "QUICK_BUDGET", shorthands.QUICK_BUDGET._replace(images=20))
    given = {"epochs": 35, "optimizer": "sgd", "input_size": 32, "weights": "none"}

    config = plan(cache, quick=True, model="res50-pa-vit", folds=5, settings=given).config

    assert (config.title, config.folds) == ("resnet18-pa-vit", 5)
    assert given.items() <= config.settings.items()
    assert not {"epoch_size", "frozen_stages"} & config.settings.keys()


@pytest.mark.parametrize(("model", "inputs"), [("res50-cxr", 1), ("res50-late", 2)])
@pytest.mark.parametrize(("budget", "folds"), [(16, 2), (360, 2), (360, 5)])
def test_quick_trains_on_as_many_images_whatever_the_data(cache, monkeypatch, model, inputs, budget, folds):
    monkeypatch.setattr(shorthands, "QUICK_BUDGET", shorthands.QUICK_BUDGET._replace(images=budget))

    settings = plan(cache, quick=True, model=model, folds=folds).config.settings

    assert 0.9 * budget < settings["epochs"] * settings["epoch_size"] * folds * inputs <= budget


@pytest.mark.parametrize(
    ("robust", "training", "size", "drawn"),
    [
        (False, 1000, 96, 5000),
        (False, 4000, 96, 12_000),
        (False, 50_000, 96, 16_000),
        (True, 1000, 128, 12_000),
    ],
)
def test_a_fold_takes_three_passes_within_limits(robust, training, size, drawn):
    learner = make_learner(Config(model="res50-cxr"), torch.device("cpu"))

    config = shorthands.fitted_to_data(
        Config(robust=robust), learner, {"cxr": np.empty((0, 224, 224))}, 1, training
    )

    assert config.settings["epochs"] * config.settings["epoch_size"] == drawn
    assert config.settings["input_size"] == size


@pytest.mark.parametrize(
    ("stages", "total", "said"),
    [(1.5, 10, "about 90.0 s in all."), (None, 1000, "probably over 1.7 h in all. Try less.")],
)
def test_the_forecast_multiplies_the_pace_by_all_the_folds(monkeypatch, stages, total, said):
    messages, clock = [], iter(range(100, 200, 2))
    monkeypatch.setattr(forecast.time, "monotonic", lambda: next(clock))
    watch = forecast.Forecast(messages.append, 3, stages, "Try less.")

    for done in range(1, 9):
        watch(Step(stage="train", done=done, total=total))
    watch.fold_took(1)

    assert messages == [f"Expected time on this CPU: {said}"]


@pytest.mark.parametrize("options", [[], ["--quick"]])
def test_a_long_run_names_quick_unless_it_was_given(tmp_path, monkeypatch, options):
    monkeypatch.setattr(forecast, "LONG_SECONDS", 0)
    moments(tmp_path / "cache")

    result = cxrtrain(
        "run",
        "--model",
        "moments-logistic",
        "--fold",
        0,
        "--cache",
        tmp_path / "cache",
        "--out",
        tmp_path / "run",
        *options,
    )

    assert result.stderr.count("Expected time") == 1
    assert ("give --quick" in result.stderr) == (not options)


@pytest.mark.parametrize(
    ("model", "settings"), [("moments-logistic", {}), ("dssae", {"epochs": 5, "hidden": [4]})]
)
@pytest.mark.filterwarnings("ignore:The codes of")
def test_balance_takes_the_commonest_class_out_of_a_model_that_knows_nothing(tmp_path, model, settings):
    labels = np.repeat(["normal", "pneumonia"], [20, 180])
    manifest = {"patient_id": [f"p{i}" for i in range(200)], "label": labels}
    write_dataset(tmp_path / "cache", "own", manifest, {"pzm": np.zeros((200, 16), np.float32)})

    run = trained(
        tmp_path / "cache", tmp_path / "run", 0, model=model, settings=settings | {"balance": "classes"}
    )

    scores = run.scores(run.members(0)[0])["scores"]
    assert scores == pytest.approx(0.5, abs=0.03)
