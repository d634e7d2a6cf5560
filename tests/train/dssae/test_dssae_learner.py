import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from cxrprep.manifests.errors import CacheError, InputError
from cxrprep.train.fitting.checkpoint import read_tensors
from cxrprep.train.fitting.search import chosen_settings
from cxrprep.train.learner import Examples, Fold
from cxrprep.train.models.dssae import Dssae
from cxrprep.train.runs import learners
from cxrprep.train.runs.choice import choose_recipes
from cxrprep.train.runs.config import Config
from tests.caches import write_dataset

TRAIN, TEST = np.arange(90), np.arange(90, 120)
STAGES = ["autoencoder 1", "autoencoder 2", "softmax", "fine-tuning"]


def make_examples(classes=3):
    """Moments of order 3 on very different scales. Only those of order 2 tell the classes apart."""
    rng, labels = np.random.default_rng(0), np.arange(120) % classes
    moments = (rng.normal(size=(120, 16)) + 6 * np.eye(16)[4 + labels]) * np.geomspace(1, 0.01, 16)
    variants = moments[:, None] * rng.normal(1, 0.05, (120, 4, 16))
    inputs = {"pzm": moments.astype(np.float32), "variants": variants.astype(np.float32)}
    return Examples(inputs=inputs, labels=labels, groups=np.arange(120), classes=tuple("abcde"[:classes]))


def make_learner(**settings):
    small = {"hidden": (12, 8), "epochs": 60, "sparsity": 0.1}
    return learners.make_learner(Config(model="dssae", settings=small | settings), torch.device("cpu"))


def fit(learner, examples, folder, progress=lambda step: None):
    folder.mkdir(exist_ok=True)
    fold = Fold(train=TRAIN, validation=np.empty(0, np.intp), seed=3, folder=folder)
    history = learner.fit(examples, fold, progress)
    return history, make_learner().load(folder)({"pzm": examples.inputs["pzm"]}, TEST)


def cached(folder, features=("pzm", "variants"), **settings):
    arrays = {name: make_examples().inputs[name] for name in features}
    return write_dataset(folder, "ct", {}, arrays, {"order": 3, **settings})


def choose(learner, data):
    return learner.for_data(data, {"pzm": data["pzm"].recipe})


def test_the_default_stack_has_the_papers_number_of_parameters():
    assert sum(parameter.numel() for parameter in Dssae().parameters()) == 205_752


@pytest.mark.parametrize(
    ("classes", "settings"),
    [
        (2, {}),
        (5, {}),
        (3, {"pretraining": False}),
        (3, {"gain": 2.0, "equalise": 1.0, "order": 2}),
        (3, {"optimizer": "adam", "batch_size": 10, "sparsity": 1.1}),
    ],
)
def test_it_tells_held_out_images_apart(classes, settings, tmp_path):
    examples = make_examples(classes)

    history, scores = fit(make_learner(**settings), examples, tmp_path)

    stages = list(dict.fromkeys(point["stage"] for point in history))
    assert stages == (STAGES if settings.get("pretraining", True) else STAGES[2:])
    assert_allclose(scores.sum(axis=1), 1, atol=1e-6)
    assert np.mean(scores.argmax(axis=1) == examples.labels[TEST]) >= 0.85
    assert [path.name for path in tmp_path.iterdir()] == ["model.safetensors"]


@pytest.mark.parametrize(
    ("target", "factor", "gap"), [(0.05, 1.1, 0.015), (0.05, 11, 0.003), (0.2, 11, 0.003)]
)
def test_mean_activations_approach_their_target(target, factor, gap, tmp_path):
    history, _ = fit(
        make_learner(hidden=(60, 40), sparsity=factor, activation=target), make_examples(), tmp_path
    )

    means = [point["activation"] for point in history if "activation" in point]
    assert means == pytest.approx([target, target], abs=gap)


def test_every_encoder_sees_its_training_rows_on_zero_to_one(tmp_path):
    examples = make_examples()

    def stop_before_fine_tuning(step):
        if step.stage == "softmax":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(make_learner(), examples, tmp_path, stop_before_fine_tuning)

    codes = torch.from_numpy(examples.inputs["pzm"][TRAIN])
    for encoder in Dssae.from_state(read_tensors(tmp_path / "checkpoint.safetensors")[0]).encoders:
        low, high = ((codes - encoder.low) / encoder.span).aminmax(dim=0)
        assert_allclose(torch.stack([low, high - 1]).detach(), 0, atol=1e-5)
        codes = encoder(codes)


@pytest.mark.parametrize("stage", STAGES[1:])
@pytest.mark.parametrize("settings", [{"optimizer": "adam"}, {"search": {"hidden": [[9, 5]]}}])
def test_a_fold_resumed_at_any_stage_ends_as_an_unbroken_one(stage, settings, tmp_path):
    examples, learner, seen = make_examples(), make_learner(epochs=5, **settings), []

    def interrupt(step):
        if step.stage == stage:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(learner, examples, tmp_path / "broken", interrupt)
    resumed = fit(learner, examples, tmp_path / "broken", seen.append)

    history, scores = fit(learner, examples, tmp_path / "whole")
    assert seen[0].stage == stage
    assert resumed[0] == history
    assert_array_equal(resumed[1], scores)


def test_a_fold_killed_after_its_last_stage_is_saved_as_it_was(tmp_path):
    examples, learner = make_examples(), make_learner(epochs=20)
    (tmp_path / "broken/model.safetensors").mkdir(parents=True)
    with pytest.raises(IsADirectoryError):
        fit(learner, examples, tmp_path / "broken")
    (tmp_path / "broken/model.safetensors").rmdir()

    resumed, whole = (fit(learner, examples, tmp_path / name)[1] for name in ("broken", "whole"))

    assert_array_equal(resumed, whole)


@pytest.mark.parametrize("settings", [{}, {"optimizer": "adam"}, {"search": {"order": [1]}}])
def test_variants_of_training_images_are_used_and_nothing_of_the_others(settings, tmp_path):
    learner, _ = choose(make_learner(epochs=5, **settings), cached(tmp_path / "cache"))
    examples, spoiled, changed = make_examples(), make_examples(), make_examples()
    spoiled.inputs["variants"][TEST] = spoiled.inputs["pzm"][TEST] = np.nan
    spoiled.labels[TEST] = 0
    changed.inputs["variants"][5, 3] *= 2

    losses = [fit(learner, each, tmp_path / str(n))[0] for n, each in enumerate((examples, spoiled, changed))]

    assert losses[0] == losses[1] != losses[2]


@pytest.mark.parametrize(("asked", "settled"), [("auto", "on"), ("on", "on"), ("off", "off")])
def test_variants_are_used_unless_turned_off_and_the_results_say_which(asked, settled, tmp_path):
    unsettled = make_learner(variants=asked)

    learner, recipes = choose(unsettled, cached(tmp_path))

    assert unsettled.settings.variants == asked
    assert learner.settings.variants == settled
    assert ("variants" in recipes) == (settled == "on")
    assert learner.describe()["augmentation"].startswith("4 variants" if settled == "on" else "none")


def test_variants_of_other_moments_are_never_used(tmp_path):
    cached(tmp_path, mapping="over")
    data = cached(tmp_path, ["pzm"], mapping="inside")

    assert list(choose(make_learner(), data)[1]) == ["pzm"]
    with pytest.raises(CacheError, match=r"cxrprep build .*--mapping inside.* --augment 30"):
        choose(make_learner(variants="on"), data)


def test_variants_named_by_their_key_are_used_and_not_the_latest(tmp_path):
    named = cached(tmp_path)["variants"].recipe
    more = {"variants": make_examples().inputs["variants"].repeat(2, axis=1)}
    data = write_dataset(tmp_path, "ct", {}, more, {"order": 3, "augment": 2})

    learner, recipes = make_learner().for_data(
        data, choose_recipes(data, ["pzm"], Config(feature_keys=(named.key,)))
    )

    assert choose(make_learner(), data)[0].describe()["augmentation"].startswith("8 variants")
    assert recipes["variants"].key == named.key
    assert learner.describe()["augmentation"].startswith("4 variants")


def test_an_order_above_the_cached_one_is_refused(tmp_path):
    with pytest.raises(InputError, match="--order 9"):
        choose(make_learner(search={"order": [2, 9]}), cached(tmp_path))


@pytest.mark.parametrize(("magnitudes", "columns"), [(False, 9), (True, 6)])
def test_a_lower_order_reads_the_first_columns(magnitudes, columns, tmp_path):
    learner, _ = choose(make_learner(order=2, epochs=1), cached(tmp_path / "cache", magnitudes=magnitudes))

    fit(learner, make_examples(), tmp_path)

    assert learner.load(tmp_path).module[0].features == columns


def test_a_search_finds_the_order_that_holds_the_signal(tmp_path):
    examples = make_examples()

    history, scores = fit(make_learner(order=1, epochs=30, search={"order": [1, 2]}), examples, tmp_path)

    assert [point["settings"] for point in history if point["stage"] == "search"] == ["order=1", "order=2"]
    assert chosen_settings(tmp_path) == {"order": 2}
    assert np.mean(scores.argmax(axis=1) == examples.labels[TEST]) >= 0.85


def test_collapsed_codes_are_warned_of(tmp_path):
    with pytest.warns(UserWarning, match="nearly the same for every image"):
        fit(make_learner(weight_decay=100.0, hidden=(4,)), make_examples(), tmp_path)


@pytest.mark.parametrize(
    "settings",
    [
        {"hidden": ()},
        {"hidden": (10, 0)},
        {"sparsity": float("nan")},
        {"optimizer": "sgd"},
        {"search": {"ordre": [3]}},
        {"search": {"order": 3}},
        {"search": {"epochs": [0]}},
        {"search": {"variants": ["on"]}},
    ],
)
def test_a_bad_setting_is_refused_before_training(settings, tmp_path):
    with pytest.raises(InputError):
        choose(make_learner(**{"variants": "off"} | settings), cached(tmp_path))
