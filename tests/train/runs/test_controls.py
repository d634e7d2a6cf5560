"""The controls on synthetic chests, whose label changes no pixel outside the lungs."""

import numpy as np
import pytest
from PIL import Image

from cxrprep.pipeline.build.execution import build
from cxrprep.pipeline.build.job import Job
from cxrprep.pipeline.phantoms import phantom
from cxrprep.train.runs.results import evaluate
from tests.train.runs.small import trained

HIDDEN = {"features": {"hide_lungs": "box"}}


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("controls")
    for name in ("clean", "marked"):
        rng = np.random.default_rng(0)
        for label in ("normal", "covid19") * 50:
            image = phantom(rng, label, 64, marker=name == "marked" and label == "covid19")
            path = folder / name / label / f"{rng.integers(10**9)}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(np.rint(255 * image).astype(np.uint8)).save(path)
        for hide_lungs in ("none", "box"):
            options = {
                "features": ("cxr",),
                "settings": {"size": 32, "hide_lungs": hide_lungs},
                "sketch": False,
            }
            build(
                Job(
                    source="folder",
                    root=folder / name,
                    name=name,
                    cache=folder / "cache",
                    workers=1,
                    **options,
                )
            )
    return folder / "cache"


def scored(cache, out, dataset, **options):
    found = evaluate(trained(cache, out, model="pixels-logistic", datasets=[dataset], **options))
    return found["held_out"]["overall"]["top1_accuracy"]["interval"], " ".join(found["notes"])


def test_an_ordinary_run_learns_the_disease(cache, tmp_path):
    (low, _), notes = scored(cache, tmp_path, "clean")

    assert low > 0.75
    assert "Control" not in notes


def test_hiding_the_lungs_exposes_a_planted_marker(cache, tmp_path):
    (low, _), notes = scored(cache, tmp_path, "marked", **HIDDEN)

    assert low > 0.85
    assert "something outside them gives the class away" in notes


@pytest.mark.parametrize("control", [HIDDEN, {"permute_labels": True}])
def test_without_a_marker_the_controls_score_at_chance(cache, tmp_path, control):
    (low, high), notes = scored(cache, tmp_path, "clean", **control)

    assert low < 0.5 < high
    assert "where chance is 50.0%" in notes
    assert "clearly above" not in notes
