import sys

import pytest

from cxrprep.train.runs.curves import Curves
from tests.train.networks.tiny import TinyLearner, examples, fold


def test_losses_and_validation_scores_are_recorded_as_they_come(tmp_path):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    steps = []

    with Curves(tmp_path, steps.append) as curves:
        history = TinyLearner(epochs=2).fit(examples(), fold(tmp_path), curves)
        curves.add_history([*history, {"stage": "search", "step": 1, "loss": 0.5, "settings": "text"}])

    events = reader.EventAccumulator(str(tmp_path)).Reload()
    assert [each.step for each in events.Scalars("train/loss")] == list(range(1, 9))
    assert [(each.step, each.value) for each in events.Scalars("train/validation_auc")] == [
        (4 * point["step"], pytest.approx(point["validation_auc"])) for point in history
    ]
    assert [each.value for each in events.Scalars("search/loss")] == [0.5]
    assert steps[-1].done == 8


def test_without_tensorboard_steps_are_only_passed_on(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    steps = []

    with Curves(tmp_path, steps.append) as curves:
        TinyLearner(epochs=1).fit(examples(), fold(tmp_path), curves)

    assert steps
    assert [path.name for path in tmp_path.iterdir()] == ["model.safetensors"]
