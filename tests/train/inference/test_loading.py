import numpy as np
import pytest
from numpy.testing import assert_allclose

from cxrprep.cache import Recipe
from cxrprep.manifests.errors import InputError
from cxrprep.train import evaluate, load_run
from cxrprep.train.inference.arrays import checked_inputs
from cxrprep.train.runs.plan import TEST
from tests.train.runs.small import moments, trained

RECIPES = [
    Recipe(feature="cxr", settings={}, revisions={}, shape=(4, 4), dtype="uint8"),
    Recipe(feature="pzm", settings={"mapping": "over"}, revisions={}, shape=(9,), dtype="float32"),
]
GOOD = {"cxr": np.full((2, 4, 4), 200, np.uint8), "pzm": np.zeros((2, 9), np.float32)}


def test_a_loaded_run_gives_the_scores_that_its_folds_recorded(tmp_path):
    data = moments(tmp_path / "cache", classes=("normal", "<b>"))
    run = load_run(str(trained(tmp_path / "cache", tmp_path / "run").path))
    rows = run.plan.rows((0, 1), TEST)

    assert_allclose(run.predict({"pzm": data["pzm"][rows]}, fold=1), run.scores((0, 1))["scores"], atol=1e-6)
    each = [run.predict({"pzm": data["pzm"]}, fold=fold) for fold in range(3)]
    mean = run.predict({"pzm": data["pzm"][:].astype(np.float64)})
    assert mean.dtype == np.float32
    assert_allclose(mean, np.mean(each, axis=0), atol=1e-6)
    assert run.predict({"pzm": data["pzm"][:0]}).shape == (0, 2)

    assert repr(run) == f"<Run {run.path}: moments-logistic on own, 3 of 3 folds trained>"
    evaluate(run)
    assert "95% interval" in run._repr_html_()
    assert "<b>" not in run._repr_html_()


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (GOOD["cxr"], "Give a dictionary"),
        ({"cxr": GOOD["cxr"]}, "reads cxr and pzm"),
        (GOOD | {"cxr": GOOD["cxr"] / 255}, "must be uint8"),
        (GOOD | {"cxr": GOOD["cxr"].astype(np.uint16)}, "must be uint8"),
        (GOOD | {"cxr": GOOD["cxr"] // 200}, "from 0 to 255"),
        (GOOD | {"cxr": GOOD["cxr"][0]}, "For one image"),
        (GOOD | {"cxr": GOOD["cxr"][:, :2]}, r"shape \(images, 4, 4\)"),
        (GOOD | {"cxr": GOOD["cxr"][:1]}, "cxr has 1, pzm has 2"),
        (GOOD | {"pzm": GOOD["pzm"] * np.nan}, "not finite"),
        (GOOD | {"pzm": GOOD["pzm"] + 100}, "values from 0 to 1"),
        (GOOD | {"pzm": [[0.0] * 9, [0.0]]}, "not an array"),
    ],
)
def test_arrays_that_are_not_as_cached_are_refused(inputs, message):
    with pytest.raises(InputError, match=message):
        checked_inputs(inputs, RECIPES)
