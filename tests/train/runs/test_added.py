"""Test sets and a final model that are added to a finished run."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose

from cxrprep.cache import open_dataset, ownership
from cxrprep.cache.outputs import RUN
from cxrprep.cache.records import DatasetFiles
from cxrprep.manifests.errors import CacheError, InputError
from cxrprep.train import add_test, load_run, train
from cxrprep.train.audit.patients import patients_of
from cxrprep.train.fitting.checkpoint import write_tensors
from cxrprep.train.inference import gathering
from cxrprep.train.inference.ensemble import Ensemble
from cxrprep.train.inference.export import export
from cxrprep.train.inference.testing import _built_alike
from cxrprep.train.networks.pretrain import _HASH_DIGITS
from cxrprep.train.runs.config import make_config
from cxrprep.train.runs.external import Seen, external_test_set
from cxrprep.train.runs.plan import FINAL, TRAIN
from cxrprep.train.runs.predictions import read_predictions
from cxrprep.train.runs.training import _parts
from cxrprep.train.runs.training_data import find_training_data
from tests.train.runs.small import QUICK, cxrtrain, moments, planned

KNOWN = [f"own-p{i // 2}" if i < 4 else f"new{i // 2}" for i in range(24)]
SCORES = ["p_normal", "p_pneumonia", "p_covid19"]


@pytest.fixture(autouse=True)
def blank_report(monkeypatch):
    """Drawing the figures takes longer than all the rest."""
    monkeypatch.setattr(gathering, "write_report", lambda run, *_: (run.path / "report.html").touch())


@pytest.fixture
def cache(tmp_path):
    moments(tmp_path / "cache", signal=1.0)
    moments(tmp_path / "cache", "other", 12, signal=1.0, patient_id=KNOWN)
    return tmp_path / "cache"


def run_on(cache, name="run", fold=None, **options):
    config = make_config(QUICK, {"datasets": ["own"]}, options)
    return train(config, cache, cache.parent / name, device="cpu", fold=fold)


def metrics(run):
    return json.loads((run.path / "metrics.json").read_text())


def test_testing_afterwards_gives_the_files_that_a_test_dataset_does(cache):
    planned_run, plain = run_on(cache, "planned", test_datasets=["other"]), run_on(cache)

    tested = add_test(plain.path, "other")

    for name in ("external/other.csv", "ensemble/other.csv", "predictions.csv"):
        assert (tested.path / name).read_text() == (planned_run.path / name).read_text()
    for key in ("external", "held_out", "notes"):
        assert metrics(tested)[key] == metrics(planned_run)[key]
    flow = {key: metrics(tested)["external"]["other"][key] for key in ("found", "left_out", "used")}
    assert flow == {"found": 24, "left_out": {"trained on": 4}, "used": 20}
    assert tested.plan.key == plain.plan.key
    assert cxrtrain("compare", tested.path, planned_run.path, "--test-dataset", "other").exit_code == 0
    (tested.path / "report.html").unlink()
    assert ownership.own_files(tested.path, RUN) == ownership.files_below(tested.path)


def test_the_ensemble_is_scored_as_it_predicts(cache):
    run, data = (
        run_on(cache, test_datasets=["other"]),
        moments(cache, "other", 12, signal=1.0, patient_id=KNOWN),
    )

    table = pd.read_csv(run.path / "ensemble/other.csv")

    assert_allclose(table[SCORES], run.predict({"pzm": data["pzm"][4:]}), atol=1e-6)
    accuracy = metrics(run)["external"]["other"]["ensemble"]["overall"]["top1_accuracy"]["value"]
    assert accuracy == pytest.approx((table["label"] == table["predicted"]).mean())
    assert metrics(run)["versions"].keys() >= {"Python", "cxrprep", "torch", "numpy"}


def test_tests_can_be_repeated_run_together_and_followed_by_resuming(cache):
    run = run_on(cache)
    moments(cache, "third", 6)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda name: add_test(run, name), ["other", "third", "other"]))
    before = metrics(run)
    resumed = run_on(cache)

    assert list(before["external"]) == resumed.plan.external == ["other", "third"]
    assert metrics(resumed) == before


def test_a_changed_test_set_replaces_an_added_one_but_not_a_planned_one(cache):
    added, planned_run = add_test(run_on(cache), "other"), run_on(cache, "planned", test_datasets=["other"])
    assert add_test(planned_run, "other").plan.added == ()
    moments(cache, "other", 6)

    assert metrics(add_test(added, "other"))["external"]["other"]["images"] == 12
    with pytest.raises(InputError, match="another --name"):
        add_test(planned_run, "other")


def test_patients_are_known_by_their_old_ids_and_their_new(cache):
    run = run_on(cache)
    moments(cache, signal=1.0, patient_id=["new2"] * 2 + [f"renamed{i // 2}" for i in range(58)])

    assert metrics(add_test(run, "other"))["external"]["other"]["left_out"] == {"trained on": 6}


def test_training_data_is_found_in_another_cache_or_its_absence_is_refused(cache, tmp_path):
    run = run_on(cache)
    moments(tmp_path / "new", "other", 12, patient_id=KNOWN)
    cache.rename(tmp_path / "moved")

    with pytest.raises(InputError, match="60 images that the run was trained on could not be found"):
        add_test(run, "other", cache=tmp_path / "new")
    assert load_run(run.path).plan.external == []

    blind = add_test(run, "other", cache=tmp_path / "new", without_training_data=True)
    assert blind.plan.left_out["other"] == {"trained on": 4}
    assert any("altered copies" in note for note in metrics(blind)["notes"])
    assert not read_predictions(blind)["other"].shortcuts

    found = add_test(run, "other", cache=tmp_path / "new", training_cache=tmp_path / "moved")
    assert found.plan.left_out["other"] == {"trained on": 4}
    assert not any("altered copies" in note for note in metrics(found)["notes"])


def test_a_file_on_record_is_left_out_with_its_patient_whatever_its_id(cache):
    run, other = run_on(cache), open_dataset(cache, "other")
    training = find_training_data(run.plan, [], other.take([]))
    recorded = training.recorded[-1:].assign(digest=other.digests[10])
    seen = Seen(
        data=training.data,
        patients=patients_of(training.data)[0],
        trained=training.trained,
        weights=[],
        classes=run.plan.classes,
        config=run.plan.config,
        recorded=recorded,
    )

    assert set(range(24)) - set(external_test_set(seen, "other", other)[0].rows) == {10, 11}


def test_pretrained_images_are_left_out_and_changed_weights_are_refused(cache, tmp_path, monkeypatch):
    weights, seen = tmp_path / "start.safetensors", open_dataset(cache, "other").originals[-1]
    write_tensors(weights, {"w": torch.zeros(1)}, {"seen": [seen[:_HASH_DIGITS]]})
    learner = type(planned(cache, datasets=["own"]).learner)
    monkeypatch.setattr(learner, "starting_files", lambda self: [weights])
    run = run_on(cache)

    assert add_test(run, "other").plan.left_out["other"] == {"trained on": 4, "pre-trained on": 2}
    write_tensors(weights, {"w": torch.ones(1)}, {})
    with pytest.raises(InputError, match="starting weights has changed or is gone"):
        add_test(run, "other")


def test_only_a_later_reader_may_differ(cache):
    data = moments(cache, "later", 6)
    trained = replace(data["pzm"].recipe, revisions={"reading": 1, "feature": 1})
    later = replace(trained, revisions={"reading": 2, "feature": 1})
    other_numbers = replace(trained, revisions={"reading": 2, "feature": 2})

    def chosen(*built):
        DatasetFiles(cache, "later").make_latest(built, {})
        return _built_alike(moments(cache, "later", 6), trained)

    assert [chosen(other_numbers), chosen(later), chosen(trained)] == [trained, later, trained]


def test_data_built_with_other_settings_is_refused(cache):
    moments(cache, "unlike", 6, settings={"order": 3})
    with pytest.raises(CacheError, match="unlike has no pzm"):
        add_test(run_on(cache), "unlike")


def test_a_final_model_is_added_without_training_the_folds_again(cache):
    run = add_test(run_on(cache), "other")
    weights = run.folder((0, 0)) / "model.safetensors"
    before, written = metrics(run), weights.stat().st_mtime_ns
    inputs = {"pzm": moments(cache, "other", 12, signal=1.0, patient_id=KNOWN)["pzm"][4:]}
    of_folds = run.predict(inputs)

    final = run_on(cache, final=True)

    assert weights.stat().st_mtime_ns == written
    assert metrics(final)["held_out"] == before["held_out"]
    assert metrics(final)["external"]["other"]["ensemble"]["model"] == "the final model"
    assert_allclose(pd.read_csv(final.path / "ensemble/other.csv")[SCORES], final.predict(inputs), atol=1e-6)
    assert not np.allclose(final.predict(inputs), of_folds, atol=1e-3)
    files = export(Ensemble(final, "cpu"), final.path / "export", ["safetensors"])
    assert [path.name for path in files] == ["final.safetensors", "model.json"]
    assert run_on(cache).shipped() == [FINAL]


def test_the_job_of_fold_0_trains_the_final_model(cache):
    for fold in (2, 1, 0):
        run = run_on(cache, fold=fold, final=True, test_datasets=["other"])
        assert run.finished(FINAL) == (fold == 0)
    assert metrics(run)["external"]["other"]["ensemble"]["model"] == "the final model"

    shutil.rmtree(run.folder(FINAL))
    with pytest.raises(InputError, match="the final model is still to train"):
        load_run(run.path).shipped()
    assert run_on(cache, final=True, test_datasets=["other"]).shipped() == [FINAL]


def test_the_final_model_validates_on_patients_that_it_does_not_train_on(cache, monkeypatch):
    prepared = planned(cache, datasets=["own"], test_datasets=["other"], final=True)
    assert (
        prepared.plan.rows(FINAL, TRAIN).tolist()
        == _parts(prepared, FINAL)["training"].tolist()
        == [*range(60)]
    )
    monkeypatch.setattr(type(prepared.learner), "needs_validation", True)

    training, validation, test = _parts(prepared, FINAL).values()

    assert sorted([*training, *validation]) == [*range(60)]
    assert 12 <= len(validation) <= 18
    assert not len(test)
    assert not set(prepared.groups[training]) & set(prepared.groups[validation])


def test_a_fold_that_is_trained_again_scores_the_added_sets_again_or_hides_them(cache, tmp_path):
    run = add_test(run_on(cache), "other")
    (run.folder((0, 1)) / "scores.npz").unlink()
    assert run_on(cache).plan.external == ["other"]

    shutil.rmtree(run.folder((0, 1)))
    shutil.rmtree(cache / "datasets/other")
    again = run_on(cache)

    assert metrics(again)["external"] == {}
    assert any("cxrtrain test" in note for note in metrics(again)["notes"])
