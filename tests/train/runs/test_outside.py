"""What runs and audits say can be told from outside the lungs, and where a network's heat falls."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

from cxrprep.cache.sketches.rows import SKETCH
from cxrprep.train.audit.inspection import audit
from cxrprep.train.audit.summaries import outside_lungs
from cxrprep.train.inference.explanation import Case
from cxrprep.train.inference.lung_heat import mean_heat
from cxrprep.train.runs.plan import HELD_OUT
from cxrprep.train.runs.predictions import read_predictions
from cxrprep.train.runs.results import evaluate
from cxrprep.train.runs.text import as_text
from tests.caches import write_dataset
from tests.train.runs.small import CLASSES, trained

LUNGS = np.zeros((112, 112), np.uint8)
LUNGS[28:84, 28:84] = 255
TOLD = "told from outside the lungs: 16 x 16 thumbnails with the lungs blanked give COVID-19 an AUC of 1.00."


def dataset(cache, name="own", *, marked=True, lungs=LUNGS):
    """Each class shows plainly inside the lungs, and COVID-19 may also have a marker outside them."""
    rng, labels = np.random.default_rng(len(name)), np.arange(60) % 3
    sketches = np.zeros(60, SKETCH)
    sketches["thumbnail"] = rng.integers(60, 120, (60, 112, 112))
    sketches["thumbnail"][:, 28:84, 28:84] += (60 * labels).astype(np.uint8)[:, None, None]
    if marked:
        sketches["thumbnail"][labels == 2, :14, :70] = 255
    arrays = {"pzm": (5 * np.eye(4)[labels] + rng.normal(size=(60, 4))).astype(np.float32)}
    arrays["sketch"] = sketches.view(np.uint8).reshape(60, -1)
    if lungs is not None:
        arrays["lungs"] = np.tile(lungs, (60, 1, 1))
    columns = {"label": np.array(CLASSES)[labels], "patient_id": [f"{name}{i}" for i in range(60)]}
    write_dataset(cache, name, columns, arrays)


def findings(cache):
    return " ".join(each["text"] for each in audit(cache).results["findings"])


def test_nothing_that_touches_a_lung_is_seen():
    pictures = np.full((2, 112, 112), 255, np.uint8)
    masks = np.stack([LUNGS // 255, 0 * LUNGS])  # The faintest edge, and no lungs found.

    seen = outside_lungs(pictures, masks).reshape(2, 16, 16)

    assert_allclose(seen, [LUNGS[::7, ::7] == 0, np.zeros((16, 16))], atol=1e-6)


def test_a_marker_is_named_with_its_class_and_the_remedy(tmp_path):
    dataset(tmp_path / "cache")
    run = trained(tmp_path / "cache", tmp_path / "run")

    summary, predictions = evaluate(run)["held_out"], read_predictions(run)[HELD_OUT]

    for c, label in enumerate(predictions.classes):
        expected = roc_auc_score(predictions.labels == c, predictions.outside[:, c])
        assert summary["outside_lungs"][label]["auc"]["value"] == pytest.approx(expected, abs=1e-6)
    assert "outside" in summary["baselines"]
    for said in (summary["verdict"], findings(tmp_path / "cache")):
        assert TOLD[:-1] in said
        assert "--robust" in said


def test_what_shows_only_inside_the_lungs_draws_no_warning(tmp_path):
    dataset(tmp_path / "cache", marked=False)

    summary = evaluate(trained(tmp_path / "cache", tmp_path / "run"))["held_out"]

    assert summary["baselines"]["thumbnail"]["value"] > 0.9
    assert all(each["auc"]["interval"][0] < 0.5 for each in summary["outside_lungs"].values())
    assert "told from outside" not in (summary["verdict"] or "")
    assert "no class is clearly told" in findings(tmp_path / "cache")


@pytest.mark.parametrize(
    ("lungs", "cause"), [(None, "own has no lung masks"), (0 * LUNGS, "most images of own")]
)
def test_a_check_that_cannot_be_made_is_not_passed(tmp_path, lungs, cause):
    dataset(tmp_path / "cache", lungs=lungs)

    metrics = evaluate(trained(tmp_path / "cache", tmp_path / "run"))

    assert metrics["held_out"]["outside_lungs"] is None
    assert "outside" not in metrics["held_out"]["baselines"]
    for said in (as_text(metrics), findings(tmp_path / "cache")):
        assert f"outside the lungs was not checked: {cause}" in said


def test_a_test_set_without_masks_leaves_the_folds_their_check(tmp_path):
    dataset(tmp_path / "cache")
    dataset(tmp_path / "cache", "other", lungs=None)

    metrics = evaluate(
        trained(tmp_path / "cache", tmp_path / "run", datasets=["own"], test_datasets=["other"])
    )

    assert metrics["held_out"]["outside_lungs"]["covid19"]["auc"]["value"] == 1
    assert metrics["external"]["other"]["outside_lungs"] is None


@pytest.mark.parametrize(
    ("heat", "share", "verdict"),
    [(LUNGS / 255, 100, "favours the lungs"), (1 - LUNGS / 255, 0, "favours what is outside")],
)
def test_the_heats_share_stands_beside_the_lungs_share(heat, share, verdict):
    fields = dict.fromkeys(("name", "label", "predicted", "explained"), "") | {
        "score": 1,
        "grey": LUNGS,
        "cells": 7,
    }
    cases = [Case(heat={"sum": heat}, lungs=lungs, **fields) for lungs in (LUNGS, LUNGS, None, 0 * LUNGS)]

    mean = mean_heat(cases)

    assert mean.finding.startswith(
        f"{share}% of Grad-CAM's heat is inside the lungs, which are 25% of the picture (2 "
    )
    assert verdict in mean.finding
    assert_allclose(mean.heat, heat)
    assert mean_heat(cases[1:]) is None
