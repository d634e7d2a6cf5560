import json
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cxrprep.manifests.errors import DivergedError, InputError
from cxrprep.manifests.settings import make_settings
from cxrprep.train.fitting.checkpoint import read_tensors, write_tensors
from cxrprep.train.fitting.search import RECORD, SearchingLearner, chosen_settings
from cxrprep.train.inference.ensemble import Ensemble
from cxrprep.train.inference.export import export
from cxrprep.train.learner import WEIGHTS, Examples, Fold, Learner, Step
from cxrprep.train.runs.config import make_config, read_toml
from cxrprep.train.runs.folder import Run
from cxrprep.train.runs.plan import TEST
from cxrprep.train.runs.planning import prepare
from tests.caches import write_dataset
from tests.train.runs.small import CPU, moments, trained

LABELS = (np.arange(48) % 4 == 0).astype(np.int64)
EXAMPLES = Examples(inputs={}, labels=LABELS, groups=np.arange(48) // 4, classes=("a", "b"))


@dataclass(frozen=True, kw_only=True)
class Guess:
    share: float = 0.9
    shift: float = 0.0


class Constant(Learner):
    """Gives every image one probability, so the best is the class's share: a quarter."""

    features = ()

    def __init__(self, values, calls):
        super().__init__("constant", make_settings(Guess, values), CPU)
        self.calls = calls

    def fit(self, examples, fold, progress):
        progress(Step(stage="guessing", done=1, total=1, loss=self.settings.share))
        if self.settings.share > 1:
            raise DivergedError
        self.calls.append(("fit", fold.train))
        return []

    def load(self, folder):
        def predict(inputs, rows):
            self.calls.append(("score", rows))
            share = self.settings.share + self.settings.shift
            return np.tile([1 - share, share], (len(rows), 1))

        return predict


def search(folder, validation=(), progress=lambda step: None, **values):
    calls = []
    learner = SearchingLearner(lambda settings: Constant(settings, calls), {}, values)
    fold = Fold(train=np.arange(24), validation=np.array(validation, np.intp), seed=0, folder=folder)
    return learner.fit(EXAMPLES, fold, progress), calls


@pytest.mark.parametrize(("validation", "judged"), [((), range(24)), (range(24, 36), range(24, 36))])
def test_values_are_judged_by_their_brier_score_on_held_out_patients(validation, judged, tmp_path):
    history, calls = search(tmp_path, validation, share=[0.5, 2, 0.0], shift=[-0.25, 0.1])

    brier = [2 * (0.25 * (1 - p) ** 2 + 0.75 * p**2) for p in (0.9, 0.5, 0.0, 0.25, 0.6)]
    assert_allclose([point["loss"] for point in history], [*brier[:2], 2, *brier[2:]])
    assert chosen_settings(tmp_path) == {"share": 0.5, "shift": -0.25}
    assert {row for kind, rows in calls if kind == "score" for row in rows} == set(judged)
    for (_, trained_on), (_, scored) in zip(calls[:-1:2], calls[1::2], strict=True):
        assert not set(EXAMPLES.groups[trained_on]) & set(EXAMPLES.groups[scored])
    assert_array_equal(calls[-1][1], np.arange(24))
    assert [path.name for path in tmp_path.iterdir()] == [RECORD]


def test_an_interrupted_search_repeats_no_finished_trial(tmp_path):
    def interrupt(step):
        if step.loss == 0.7:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        search(tmp_path, progress=interrupt, share=[0.3, 0.7])
    tried = []
    history, _ = search(tmp_path, progress=tried.append, share=[0.3, 0.7])

    assert [step.loss for step in tried] == [0.7, 0.7, 0.7, 0.3]
    assert len(history) == 3


def test_a_network_is_searched_and_is_loaded_with_what_its_fold_chose(tmp_path):
    labels = np.arange(24) % 2
    images = np.random.default_rng(0).integers(0, 99, (24, 32, 32)) + 99 * labels[:, None, None]
    data = write_dataset(tmp_path / "cache", "own", {"label": labels}, {"cxr": images.astype(np.uint8)})
    settings = {"epochs": 1, "keep": "best", "search": {"loss": ["sigmoid"], "learning_rate": [1e6]}}
    run = trained(tmp_path / "cache", tmp_path / "run", 0, model="decovnet", settings=settings)
    member = run.members(0)[0]
    record = run.folder(member) / RECORD

    def predict():
        return Ensemble(Run.open(run.path), "cpu", 0)[member](
            {"cxr": data["cxr"]}, run.plan.rows(member, TEST)
        )

    assert_allclose(predict(), run.scores(member)["scores"], atol=1e-6)
    assert "validation images" in run.training(member)["model"]["search"]
    again = prepare(make_config(read_toml(run.path / "config.toml")), tmp_path / "cache", CPU)
    assert again.plan.key == run.plan.key
    for loss, sums_to_one in (("softmax", True), ("sigmoid", False)):
        record.write_text(json.dumps({"chosen": {"loss": loss}}))
        assert np.allclose(predict().sum(axis=1), 1) == sums_to_one
    record.unlink()
    with pytest.raises(InputError, match="settings are unknown"):
        predict()


def test_a_fold_of_the_first_release_has_its_choice_in_its_weights(tmp_path):
    data = moments(tmp_path / "cache", settings={"order": 3})
    settings = {"epochs": 2, "hidden": [4], "search": {"hidden": [[3]]}}
    run = trained(tmp_path / "cache", tmp_path / "run", 0, model="dssae", settings=settings)
    member = run.members(0)[0]
    folder = run.folder(member)
    write_tensors(folder / WEIGHTS, read_tensors(folder / WEIGHTS)[0], {"chosen": chosen_settings(folder)})
    (folder / RECORD).unlink()

    scores = Ensemble(run, "cpu", 0)[member]({"pzm": data["pzm"]}, run.plan.rows(member, TEST))

    assert_array_equal(scores, run.scores(member)["scores"])
    card = export(Ensemble(run, "cpu", 0), tmp_path / "export", ["safetensors"])[-1]
    assert json.loads(card.read_text())["chosen"] == {"run-0-fold-0": chosen_settings(folder)}
