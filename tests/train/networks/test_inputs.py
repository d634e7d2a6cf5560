from dataclasses import replace

import numpy as np
import pytest
import torch

from cxrprep.manifests.errors import InputError
from cxrprep.manifests.settings import recorded
from cxrprep.train.networks.network_learner import NetworkLearner
from cxrprep.train.networks.settings import NetworkSettings
from tests.caches import write_dataset
from tests.train.networks.tiny import TinyLearner, examples, fold, quiet
from tests.train.runs.small import CPU, planned

DATA = examples()


@pytest.mark.parametrize(
    ("inputs", "features", "maps"),
    [
        (("edges", "cxr"), ("edges", "cxr"), ["edges", "cxr", "sum"]),
        (("edges", "edges"), ("edges",), ["edges-1", "edges-2", "sum"]),
    ],
)
def test_each_branch_reads_the_feature_that_is_named_for_it(tmp_path, inputs, features, maps):
    data = replace(DATA, inputs={"cxr": DATA.inputs["cxr"], "edges": DATA.inputs["mf"]})
    learner, rows = TinyLearner(inputs=inputs, epochs=6, keep="last"), np.arange(39, 48)

    learner.fit(data, fold(tmp_path, validation=[]), quiet)

    predictor = learner.load(tmp_path)
    given = predictor.module.network.prepare([torch.from_numpy(data.inputs[name]) for name in features])
    assert learner.features == features
    assert [torch.equal(x[:, 0], x[:, 1]) for x in given] == [name == "cxr" for name in inputs]
    assert (predictor(data.inputs, rows).argmax(axis=1) == data.labels[rows]).all()
    assert list(predictor.explain(data.inputs, rows[:1])) == maps


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"inputs": "cxr"}, r"takes 2 inputs, not 1 \(cxr\)"),
        ({"inputs": "cxr,pzm"}, r"a row of pzm is float32 \(4,\)"),
        ({"input_size": 64}, r"cxr at 32 and mf at 32 pixels.*cxrprep build .*--features cxr,mf.* --size 64"),
    ],
)
def test_inputs_that_cannot_serve_are_refused_before_training(tmp_path, settings, message):
    arrays = {**DATA.inputs, "pzm": np.ones((48, 4), np.float32)}
    write_dataset(tmp_path, "own", {"label": np.array(list("abc"))[DATA.labels]}, arrays)

    with pytest.raises(InputError, match=message):
        planned(tmp_path, model="res50-pa-vit", settings=settings)


def test_a_warm_start_follows_the_inputs_and_refuses_twins():
    assert NetworkLearner("res50-late", NetworkSettings(warm_start=True, inputs=("a", "b", "c")), CPU)
    with pytest.raises(InputError, match="identical"):
        NetworkLearner("res50-late", NetworkSettings(warm_start=True, inputs=("cxr", "cxr")), CPU)


def test_runs_and_checkpoints_that_name_no_inputs_keep_their_identity():
    assert "inputs" not in recorded(NetworkSettings()) | NetworkSettings().resume_key()
    assert recorded(NetworkSettings(inputs=("mf",)))["inputs"] == ("mf",)
