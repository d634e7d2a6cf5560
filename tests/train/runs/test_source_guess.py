from dataclasses import replace

import numpy as np

from cxrprep.train.runs.predictions import read_predictions
from cxrprep.train.runs.results import evaluate
from tests.train.runs.small import moments, planned, trained

COVID = np.arange(60) // 2 % 3 == 2


def test_each_test_set_is_judged_by_its_own_sources(tmp_path):
    cache = tmp_path / "cache"
    moments(cache, "a", scanner=np.where(COVID, "portable", "fixed"))
    moments(cache, "b", hospital_name=np.where(COVID, "south", "west"))
    moments(cache, "c", hospital_name=["east"] * 60, station=np.arange(60) // 2)

    run = trained(cache, tmp_path / "run", datasets=["a"], test_datasets=["b", "c"])

    sets, notes = read_predictions(run), "\n".join(run.plan.notes)
    for each in sets[""], sets["b"]:
        assert ((each.shortcuts["source"] == 2) == (each.labels == 2)).all()
    assert "source" not in sets["c"].shortcuts
    assert "Of c: The source" not in notes
    assert "The source guess uses the column scanner." in run.plan.notes
    assert "Of b: The source gives away covid19: a guess from the column hospital_name" in notes


def test_an_external_guess_never_learns_from_the_patient_that_it_is_for(tmp_path):
    cache = tmp_path / "cache"
    moments(cache, "a")
    # Two patients of different classes share each site, so knowing the other patient only misleads.
    moments(cache, "b", site=np.arange(60) // 4)

    external = read_predictions(trained(cache, tmp_path / "run", datasets=["a"], test_datasets=["b"]))["b"]

    assert (external.shortcuts["source"] == external.labels).mean() < 0.2


def test_a_stored_guess_from_one_source_has_no_figure(tmp_path):
    moments(tmp_path / "cache")
    run = trained(tmp_path / "cache", tmp_path / "run")
    for member in run.members():
        scores = run.scores(member)
        run.finish(member, run.training(member), scores | {"source": np.zeros(len(scores["scores"]), int)})

    assert "source" not in read_predictions(run)[""].shortcuts


def test_a_run_keeps_traits_and_sites_outside_its_identity_and_its_folds(tmp_path):
    more = {"sex": ["F", "m"] * 30, "age": ["93", "041Y"] * 30, "scanner": ["x", "y", "z"] * 20}
    moments(tmp_path / "plain")
    moments(tmp_path / "rich", **more, surname=["Doe"] * 60)

    plain, rich = planned(tmp_path / "plain").plan, planned(tmp_path / "rich").plan

    assert rich.images[list(more)][:2].to_numpy().tolist() == [["female", "90+", "x"], ["male", "41", "y"]]
    assert "surname" not in rich.images
    assert replace(plain, images=rich.images).key == plain.key
    assert (plain.roles == rich.roles).all()


def test_a_run_of_the_first_release_says_what_its_guess_rests_on(tmp_path):
    moments(tmp_path / "cache", view=np.where(COVID, "ap", "pa"))
    run = trained(tmp_path / "cache", tmp_path / "run")
    assert "0.1.0" not in " ".join(evaluate(run)["notes"])

    for member in run.members():
        training = {name: each for name, each in run.training(member).items() if name != "versions"}
        run.finish(member, training, run.scores(member))

    assert "uses only the column view: version 0.1.0" in " ".join(evaluate(run)["notes"])
