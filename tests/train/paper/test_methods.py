import shutil
from dataclasses import replace
from importlib.metadata import version

import pandas as pd
import pytest

from cxrprep.train import Run, evaluate, score
from cxrprep.train.evaluation.drawing import svg
from cxrprep.train.paper.citations import citations
from cxrprep.train.paper.contents import score_sections
from cxrprep.train.paper.methods import methods
from cxrprep.train.paper.results import Results, name_runs


@pytest.fixture(scope="module")
def results(runs):
    return Results.read(runs[0])


def told(results, metrics=None, **config):
    plan = replace(results.run.plan, config=replace(results.run.plan.config, **config))
    run = replace(results.run, plan=plan)
    return " ".join(methods(replace(results, run=run, metrics=results.metrics | (metrics or {}))))


def test_the_methods_give_the_runs_own_figures(results):
    text = told(results)

    assert "of 27 patients. That is after leaving out 6 of 60 images (unlabelled: 6)." in text
    assert "an unknown number of patients" in text
    assert "3-fold cross-validation (seed 0)" in text
    assert "36 training and 18 test images" in text
    assert f"numpy {version('numpy')}" in text


def test_what_a_run_did_not_record_is_unknown(results):
    text = told(results, {"versions": {}}, settings={"weights": "imagenet"})

    assert "software that made the run are unknown" in text
    assert "revision of the starting weights, if they have one, is unknown" in text
    assert version("numpy") not in text


def test_the_hub_revision_is_named(results):
    assert "revision 0a1b of timm/resnet18" in told(results, {"versions": {"timm/resnet18": "0a1b"}})


@pytest.mark.parametrize("protocol", ["slice", "video"])
def test_a_loose_protocol_is_not_called_a_split_by_patient(results, protocol):
    text = told(results, protocol=protocol)

    assert "inflates scores" in text
    assert "kept on one side" not in text


@pytest.mark.parametrize("columns", ["id|p_", "id|fold|p_"])
def test_nothing_is_claimed_of_another_programs_model(results, tmp_path, columns):
    table = pd.read_csv(results.run.path / "predictions.csv")
    table.filter(regex=f"^({columns})").to_csv(tmp_path / "theirs.csv", index=False)
    run = score(tmp_path / "theirs.csv", "own", results.run.plan.cache, tmp_path / "run")

    text = " ".join(methods(Results.read(run)))

    assert "Its model, preprocessing and training are unknown" in text
    assert ("What the model was trained on is unknown" in text) == ("fold" not in columns)
    assert ("kept on one side" in text) == ("fold" in columns)
    assert not any(word in text for word in ("seed", "torch", "settings"))


def test_thresholds_and_subgroups_are_described_and_drawn_once_they_are_asked_for(results, tmp_path):
    run = Run.open(shutil.copytree(results.run.path, tmp_path / "run"))
    evaluate(run, specificity=0.9, by="sex")
    asked = Results.read(run)

    assert "threshold" not in told(results)
    assert "a threshold for 90% specificity was chosen for each class on the other folds" in told(asked)
    assert "subgroups by sex" in told(asked)
    before, after = (score_sections(each)[0].plots for each in (results, asked))
    assert [plot.name for plot in after[len(before) :]] == ["recalibration", "thresholds", "by sex"]
    for plot in after[len(before) :]:
        assert b"(%)" in svg(plot.draw, *plot.arguments)


def test_only_what_the_run_used_is_cited(results):
    text = " ".join(citations(results.run.plan))

    assert "10.32604/cmc.2021.018040" in text
    assert "arXiv" not in text


def test_runs_are_named_by_the_least_that_tells_them_apart(runs, tmp_path):
    twins = [replace(runs[0], path=tmp_path / parent / "run") for parent in "ab"]

    assert name_runs(runs) == ["moments-logistic", "moments-svm"]
    assert name_runs(twins) == ["a/run", "b/run"]
