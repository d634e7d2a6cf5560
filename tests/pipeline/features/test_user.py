"""The user's own feature, and each feature's own settings."""

import json
import pickle
import shlex
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal

import cxrprep
from cxrprep.cache import open_dataset
from cxrprep.cli.prep import main
from cxrprep.pipeline.extract import Extractor, extractors_for
from cxrprep.pipeline.inputs.from_files import features_from_files
from tests.folders import SIZE, expected, write_folder

MINE = """
import functools, pathlib
pathlib.Path("imported").touch()

@functools.cache
def top():
    return 1

def negative(image, gain=1, size=3):
    image *= -gain
    return image + top()
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_folder(tmp_path / "images", 4)
    Path("Mine.py").write_text(MINE)


def build(features, **options):
    return cxrprep.build(
        "folder", root="images", features=features, size=SIZE, sketch=False, workers=1, **options
    )


def opened():
    return open_dataset("cxr-cache", "folder")


def test_changed_code_is_computed_again_and_moved_code_is_not():
    first = build("Mine.py:negative,cxr")
    assert_array_equal(opened()["negative"], 255 - expected(opened()), strict=True)
    assert_array_equal(opened()["cxr"], expected(opened()))

    Path("Mine.py").write_text(MINE.replace("image + top()", "-image * top()"))
    assert build("Mine.py:negative").computed == 4
    assert_array_equal(opened()["negative"], expected(opened()))

    Path("moved.py").write_text(f"# The first again.\n{MINE}")
    assert build("moved.py:negative").computed == 0
    assert opened()["negative"].recipe.key == first.keys[0]


def test_workers_get_a_files_function_and_one_given_itself():
    gain = 2

    def scaled_mean(image):
        return gain * image.mean()

    build(["Mine.py:negative", scaled_mean], isolate=True)

    grey = expected(opened())
    assert_array_equal(opened()["negative"], 255 - grey)
    assert_allclose(opened()["scaled_mean"], 2 * grey.mean(axis=(1, 2))[:, None] / 255, rtol=1e-5)


def test_a_worker_refuses_code_that_was_edited_during_the_build():
    sent = pickle.dumps(Extractor.of("Mine.py:negative", {"size": 4}))
    Path("Mine.py").write_text(MINE.replace("return 1", "return 0.5"))

    with pytest.raises(cxrprep.InputError, match="finds other code"):
        pickle.loads(sent).feature.compute(np.zeros((4, 4), np.float32), 0)


def test_a_function_cannot_take_the_name_of_a_robust_variant():
    def cxr_variant(image):
        return image

    with pytest.raises(cxrprep.InputError, match="are for --robust"):
        Extractor.of(cxr_variant, {})


def test_a_function_that_cannot_be_sent_says_what_to_do():
    lock = threading.Lock()

    def guarded(image):
        with lock:
            return image

    with pytest.raises(cxrprep.InputError, match=r"cannot be sent to workers.*FILE.py:guarded"):
        pickle.dumps(Extractor.of(guarded, {"size": 4}))


def test_raw_files_need_the_same_code_named_again(monkeypatch):
    build("Mine.py:negative", set="negative.gain=0.5")
    Path("imported").unlink()
    for name in [name for name in sys.modules if name.startswith("cxrprep_user_")]:
        monkeypatch.delitem(sys.modules, name)
    data = opened()
    recipes, file = [data["negative"].recipe], [Path("images", data.column("path")[0])]

    with pytest.raises(cxrprep.InputError, match=r"Give --features FILE\.py:negative"):
        next(features_from_files(recipes, file))
    assert not Path("imported").exists()
    assert "Mine" not in json.dumps(recipes[0].to_json())
    (raw,) = features_from_files(recipes, file, features="Mine.py:negative")
    assert_array_equal(raw.arrays["negative"], data.array("negative", gain=0.5)[0])
    Path("Mine.py").write_text(MINE.replace("return 1", "return 1.001"))
    with pytest.raises(cxrprep.InputError, match="is not the code that computed the training images"):
        next(features_from_files(recipes, file, features="Mine.py:negative"))


@pytest.mark.parametrize(
    ("feature", "change"),
    [("negative", {"gain": 0.25}), ("negative", {"size": 8}), ("clahe", {"tiles": 2}), ("pzm", {"order": 1})],
)
def test_advice_builds_what_was_asked_for_from_any_folder(feature, change, monkeypatch, tmp_path):
    build(
        "cxr,Mine.py:negative",
        set=["negative.gain=0.5", "negative.size=5", "pzm.order=3", "cxr.size=4"],
        pzm_size=SIZE,
    )
    with pytest.raises(cxrprep.CacheError) as caught:
        opened().array(feature, **change)
    monkeypatch.chdir("images")
    words = shlex.split(str(caught.value).rpartition("with: ")[2])[2:]

    options = main.commands["build"].make_context("build", words).params
    options.pop("as_json")
    cxrprep.build(**options | {"workers": 1})

    settings = open_dataset(tmp_path / "cxr-cache", "folder").array(feature, **change).recipe.settings
    assert settings.get("size", SIZE) == change.get("size", SIZE)
    assert settings.get("negative.size", 5) == 5


def test_a_setting_reaches_its_own_feature_alone_and_short_forms_give_the_same_keys():
    def ranked(image, order=2):
        return [order]

    def recipes(**settings):
        features = ["cxr", "mf", "pzm", "variants", ranked]
        return {each.name: each.recipe() for each in extractors_for(features, settings)}

    usual = recipes()
    assert recipes(order=5) == recipes(**{"pzm.order": "5"})
    for settings, changed in [
        ({"order": 5}, {"pzm", "variants"}),
        ({"ranked.order": "5"}, {"ranked"}),
        ({"mf.size": 64}, {"mf"}),
        ({"ranked.size": 64}, {"ranked"}),
        ({"size": 64}, {"cxr", "mf", "ranked"}),
        ({"ranked.order": "2"}, set()),
    ]:
        assert {name for name, recipe in recipes(**settings).items() if recipe != usual[name]} == changed
    assert usual["mf"].key == Extractor.of("mf", {}).recipe().key
    assert "code" not in usual["mf"].to_json()


@pytest.mark.parametrize(
    ("result", "shape", "dtype"),
    [
        ("image > 0.5", (8, 8), "uint8"),
        ("np.dstack([image] * 3)", (3, 8, 8), "uint8"),
        ("np.stack([image] * 3)", (3, 8, 8), "uint8"),
        ("np.histogram(image)[0]", (10,), "float32"),
    ],
)
def test_pictures_are_cached_as_levels_and_other_arrays_as_numbers(result, shape, dtype):
    Path("f.py").write_text(f"import numpy as np\ndef f(image):\n    return {result}")

    recipe = Extractor.of("f.py:f", {"size": 8}).recipe()

    assert (recipe.shape, recipe.dtype) == (shape, dtype)


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ("def f(image): return image * 255", [], "Scale or clip it"),
        ("def f(image): pass", [], "must return an array of real numbers, but gave None"),
        ("def f(image): return [float('nan')]", [], "NaN"),
        ("def f(image):\n return {}[1]", [], "f raised KeyError: 1 (f.py, line 2)"),
        ("def f(image, sigma): pass", [], "missing 1 required"),
        ("def f(image, sigma=1.0): pass", ["--set", "f.sigam=2"], "Did you mean sigma?"),
        ("def f(image, n: int = 1): pass", ["--set", "f.n=2.5"], "f.n must be a whole number"),
        ("def f(image): return image", ["--set", "g.sigma=2"], "no setting is called g.sigma"),
        ("def f(image): return image", ["--set", "tiles=2"], "Did you mean clahe.tiles?"),
        ("def f(image): return image", ["--set", "pzm.order"], "Write FEATURE.NAME=VALUE"),
        ("def f(image): return image", ["--features", "f.py:f,./f.py:f"], "Two features are called f"),
        ("def mf(image): return image", ["--features", "f.py:mf"], "mf is a name that cxrprep uses"),
    ],
)
def test_a_mistake_is_one_message_before_anything_is_written(text, arguments, message):
    Path("f.py").write_text(text)
    words = ["build", "--source=folder", "--root=images", "--size=8", "--features=f.py:f", *arguments]

    result = CliRunner().invoke(main, words, catch_exceptions=False)

    assert (result.exit_code, Path("cxr-cache").exists()) == (1, False)
    assert message in result.stderr


def test_a_row_of_another_shape_is_never_stored():
    def bright(image):
        return image[image > 0.5]

    summary = build(bright)

    assert ["same shape and type" in failure["reason"] for failure in summary.failed] == [True] * 4
