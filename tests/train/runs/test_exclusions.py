from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from cxrprep.manifests.columns import FINDINGS, NAME
from cxrprep.manifests.errors import InputError
from cxrprep.train.fitting.checkpoint import read_tensors, write_tensors
from cxrprep.train.networks.pretrain import pretrain_branches
from cxrprep.train.networks.settings import PretrainSettings
from cxrprep.train.runs.plan import TEST, TRAIN, Plan
from cxrprep.train.runs.results import evaluate
from tests.caches import write_dataset
from tests.train.runs.small import CPU, moments, planned, trained

PARTS = ["train"] * 35 + ["validation"] * 6 + ["test"] * 19  # Patient 20 has an image in two parts.


def scored(plan, name):
    return plan.images["id"][plan.images["test_dataset"] == name].tolist()


def test_a_datasets_own_test_part_is_scored_by_itself(tmp_path):
    moments(tmp_path / "cache", split=PARTS)

    run = trained(tmp_path / "cache", tmp_path / "run")
    metrics = evaluate(run)

    assert scored(run.plan, "") == [f"own-{i}" for i in range(41)]
    assert set(pd.read_csv(tmp_path / "run/external/own-test.csv")["id"]) == {
        f"own-{i}" for i in range(42, 60)
    }
    assert metrics["external"]["own-test"]["left_out"] == {"trained on": 1}
    assert Plan.from_json(run.plan.to_json()).external == ["own-test"]


@pytest.mark.parametrize("options", [{"pool_test": True}, {"splits": "manifest", "protocol": "slice"}])
def test_the_test_part_is_pooled_or_followed_on_request(tmp_path, options):
    moments(tmp_path, split=PARTS)

    plan = planned(tmp_path, **options).plan

    assert (len(scored(plan, "")), plan.external) == (60, [])


def test_cohorts_keep_their_own_rules_and_each_pooled_dataset_its_test_part(tmp_path):
    moments(tmp_path, "covidx", source="covidx", split=PARTS)
    moments(tmp_path, "bimcv", classes=("covid19",), source="bimcv")
    moments(tmp_path, "own", split=PARTS)
    moments(tmp_path, "own-test")

    assert planned(tmp_path, datasets=["evaluation"]).plan.external == []
    pooled = planned(tmp_path, datasets=["covidx", "own"], test_datasets=["own-test"]).plan
    assert pooled.external == ["covidx-test", "own-test-part", "own-test"]


def test_an_unlabelled_test_part_is_not_scored_and_one_that_is_everything_is_refused(tmp_path):
    labels = moments(tmp_path).manifest["label"].mask(np.array(PARTS) == "test", "")
    moments(tmp_path, split=PARTS, label=labels)

    plan = planned(tmp_path).plan

    assert plan.external == []
    assert "Left out 19 images of own-test: they have no label." in plan.notes
    moments(tmp_path, split=["test"] * 60)
    with pytest.raises(InputError, match="--pool-test"):
        planned(tmp_path)


def test_equal_ids_are_left_out_with_the_cause_and_the_remedy(tmp_path):
    moments(tmp_path, patient_id=np.arange(60) // 2)
    moments(tmp_path, "other", patient_id=np.arange(60) // 2 + 24)

    plan = planned(tmp_path, datasets=["own"], test_datasets=["other"]).plan

    (note,) = [note for note in plan.notes if note.startswith("Left out 12 images of other")]
    assert "equal patient id" in note
    assert "--source-name" in note


def test_an_image_that_could_be_either_namesakes_is_on_no_side(tmp_path):
    name, other = "anon-0000-" + "0" * 16, "anon-0000-" + "1" * 16
    ids = [f"anon-0000-{number:016x}" for number in range(10, 130)]
    moments(tmp_path, patient_id=[name, other, *ids[2:60]], **{NAME: [name, other, name, name] + [""] * 56})
    moments(tmp_path, "outside", patient_id=ids[60:], **{NAME: [other, other, name] + [""] * 57})

    plan = planned(tmp_path, datasets=["own"], test_datasets=["outside"]).plan

    assert scored(plan, "") == [f"own-{i}" for i in range(1, 60)]
    assert scored(plan, "outside") == [f"outside-{i}" for i in range(2, 60)]


def test_changed_patient_ids_make_another_run(tmp_path):
    moments(tmp_path)
    before = planned(tmp_path).plan.key
    moments(tmp_path, patient_id=[f"code{i // 2}" for i in range(60)])

    assert planned(tmp_path).plan.key != before


@pytest.mark.parametrize("listed", [True, False])
def test_what_pretraining_saw_is_never_scored(tmp_path, listed):
    def write(name, patients, **columns):
        count = len(patients)
        table = {"patient_id": patients, "label": ["normal", "covid19"] * (count // 2), **columns}
        pixels = np.random.default_rng(0).integers(256, size=(count, 32, 32), dtype=np.uint8)
        return write_dataset(tmp_path, name, table, {"cxr": pixels})

    findings = {name: ["1", "0"] * 6 for name in FINDINGS}
    seen = write("seen", range(12), split=["train"] * 8 + ["test"] * 4, **findings)
    write("own", range(4, 44))
    settings = replace(PretrainSettings(), backbone="resnet18", weights="none", epochs=1)
    (weights,) = pretrain_branches(seen, ["cxr"], tmp_path / "weights", settings, CPU, lambda step: None)
    if not listed:  # As format 1 wrote it.
        tensors, facts = read_tensors(weights.path)
        write_tensors(weights.path, tensors, {name: facts[name] for name in ("history", "identity")})
    model = {"model": "res50-cxr", "settings": {"backbone": "resnet18", "weights": str(weights.path)}}

    plan = planned(tmp_path, datasets=["own"], **model).plan

    assert np.flatnonzero(~(plan.roles == TEST).any(axis=(0, 1))).tolist() == [0, 1, 2, 3]
    assert (plan.roles[..., :4] == TRAIN).any()
    write("own", range(100, 140))
    plan = planned(tmp_path, datasets=["own"], test_datasets=["seen"], **model).plan
    assert scored(plan, "seen") == [f"seen-{i}" for i in range(8, 12)]
    with pytest.raises(InputError, match="pre-trained on them"):
        planned(tmp_path, datasets=["seen"], **model)
