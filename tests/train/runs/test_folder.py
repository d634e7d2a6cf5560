import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from cxrprep.manifests.errors import InputError
from cxrprep.train.runs.claiming import claim_folder
from cxrprep.train.runs.config import read_toml
from cxrprep.train.runs.results import evaluate
from tests.caches import write_dataset
from tests.train.runs.small import moments, planned, trained


def files(folder):
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()
    }


def test_finished_folds_are_not_trained_again(tmp_path):
    cache, out = tmp_path / "cache", tmp_path / "run"
    moments(cache)
    run = trained(cache, out, fold=1, runs=2)
    before = files(out)
    assert run.waiting() == [0, 2]
    with pytest.raises(InputError, match=r"(?s)fold 0, 2 is still to train.*cxrtrain run --config"):
        evaluate(run)

    trained(cache, out, runs=2)

    assert before.items() <= files(out).items()
    assert evaluate(run)["held_out"] == evaluate(trained(cache, tmp_path / "unbroken", runs=2))["held_out"]


@pytest.mark.parametrize(
    ("options", "data", "named"),
    [
        ({"seed": 1}, {}, r"seed \(0 there, 1 here\)"),
        ({"model": "moments-svm"}, {}, "model"),
        ({}, {"patients": 33}, "the images, labels or patients"),
        ({}, {"classes": ("covid19", "normal", "pneumonia")}, "the images, labels or patients"),
        ({}, {"settings": {"order": 3}}, "feature_keys"),
    ],
)
def test_another_configuration_or_changed_data_leaves_a_run_untouched(tmp_path, options, data, named):
    cache, out = tmp_path / "cache", tmp_path / "run"
    moments(cache)
    key = trained(cache, out, fold=0).plan.key
    before = files(out)
    moments(cache, **data)

    with pytest.raises(InputError, match=f"different run.*{named}"):
        trained(cache, out, **options)

    assert files(out) == before
    assert planned(cache, **options).plan.key != key


def test_of_jobs_that_start_together_only_one_configuration_gets_the_folder(tmp_path):
    moments(tmp_path / "cache")
    plans = [planned(tmp_path / "cache", seed=seed).plan for seed in (0, 1)] * 4
    line = threading.Barrier(len(plans))

    def claim(plan):
        line.wait()
        return claim_folder(tmp_path / "run", plan)

    with ThreadPoolExecutor(len(plans)) as pool:
        jobs = [pool.submit(claim, plan) for plan in plans]

    winner = read_toml(tmp_path / "run/config.toml")["seed"]
    assert [not job.exception() for job in jobs] == [plan.config.seed == winner for plan in plans]
    assert sorted(path.name for path in (tmp_path / "run").iterdir()) == [
        "CXRPREP-RUN",
        "config.toml",
        "plan",
    ]


def test_config_toml_repeats_the_run_after_the_cache_has_moved_on(tmp_path):
    moments(tmp_path / "cache")
    run = trained(
        tmp_path / "cache", tmp_path / "run", fold=0, model="dssae", settings={"epochs": 1, "hidden": "4"}
    )
    moments(tmp_path / "cache", settings={"order": 3})
    moments(tmp_path / "cache", "newer")
    moved = (tmp_path / "cache").rename(tmp_path / "moved")

    assert planned(moved, **read_toml(run.path / "config.toml")).plan.key == run.plan.key


def test_a_run_that_fails_before_saving_anything_frees_its_folder(tmp_path):
    cache, out = tmp_path / "cache", tmp_path / "run"
    write_dataset(cache, "own", moments(cache).manifest, {"cxr": np.zeros((60, 32, 32), np.uint8)})
    (tmp_path / "weights.pt").write_text("not weights")
    with pytest.raises(InputError, match=r"weights\.pt"):
        trained(
            cache,
            out,
            model="res50-cxr",
            settings={"backbone": "resnet18", "weights": str(tmp_path / "weights.pt")},
        )

    assert trained(cache, out).waiting() == []


def test_a_folder_with_someone_elses_results_is_refused(tmp_path):
    moments(tmp_path / "cache")
    (tmp_path / "predictions.csv").write_text("mine")

    with pytest.raises(InputError, match=r"holds predictions\.csv"):
        trained(tmp_path / "cache", tmp_path)


def test_damaged_scores_are_an_error(tmp_path):
    moments(tmp_path / "cache")
    run = trained(tmp_path / "cache", tmp_path / "run")
    scores = run.folder((0, 1)) / "scores.npz"
    scores.write_bytes(scores.read_bytes()[:-40])

    with pytest.raises(InputError, match="damaged"):
        evaluate(run)
