"""Caches, packs and runs from before the reader was corrected."""

import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cxrprep.cache import open_dataset
from cxrprep.pipeline.build.execution import build
from cxrprep.pipeline.build.job import Job
from cxrprep.pipeline.phantoms import phantom
from cxrprep.pipeline.readers.options import ReadSettings
from tests.pipeline.readers.pictures import saved
from tests.train.runs.small import cxrtrain, trained

SETTINGS = {"size": 32, "order": 4}
NETWORK = "--backbone resnet18 --weights none --epochs 1 --batch-size 4 --folds 2 --set input_size=32"


@pytest.fixture
def images(tmp_path):
    """The first has a marker, which the first reader let crush it."""
    rng = np.random.default_rng(0)
    for number in range(16):
        label = ("covid19", "normal")[number % 2]
        pixels = np.rint(4095 * phantom(rng, label, (90, 80))).astype(np.uint16)
        if not number:
            pixels[2:6, 2:6] = 65535
        (tmp_path / "images" / label).mkdir(parents=True, exist_ok=True)
        (tmp_path / "images" / label / f"{number}.png").write_bytes(saved(pixels, "PNG"))
    return tmp_path / "images"


def rebuilt(images):
    cache = images.parent / "cache"
    build(
        Job(source="folder", root=images, cache=cache, features=("cxr", "pzm"), settings=SETTINGS, workers=1)
    )
    return open_dataset(cache, "folder")


def check_prediction(run, images):
    """An image that no correction touches gets the score that the run gave it."""
    assert cxrtrain("evaluate", run).exit_code == 0
    held = pd.read_csv(run / "predictions.csv").query("id != 'covid19/0.png'").iloc[0]

    result = cxrtrain("predict", run, images / held["id"], "--fold", held["fold"])

    assert_allclose(pd.read_csv(io.StringIO(result.stdout))["p_normal"], held["p_normal"], atol=1e-4)
    assert "display shutters" in result.stderr


def test_a_build_computes_again_and_the_older_run_still_predicts(images, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(ReadSettings, "revision", 1)
        old = rebuilt(images)["pzm"]
        trained(tmp_path / "cache", tmp_path / "run", folds=2)

    new = rebuilt(images)

    assert [recipe.revisions["reading"] for recipe in new.recipes("pzm")] == [ReadSettings.revision, 1]
    assert_allclose(new["pzm"][:], new[old.recipe.key][:], atol=1e-6)
    check_prediction(tmp_path / "run", images)


def test_what_the_released_version_made_is_still_of_use(shared, images, tmp_path):
    environment = os.environ | {
        "CXR_CLONE": str(Path(__file__).parents[1]),
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
    }
    for command in (
        "cxrprep build --source folder --root images --cache cache --features cxr,pzm --size 32 --order 4 --workers 1",
        "cxrprep pack --cache cache --out pack.h5",
        f"cxrtrain run --cache cache --model res50-cxr {NETWORK} --out run",
    ):
        subprocess.run(
            [shared / "tools/released", *command.split()], cwd=tmp_path, env=environment, check=True
        )
    old = open_dataset(tmp_path / "cache", "folder")["cxr"][:]

    assert_array_equal(open_dataset(tmp_path / "pack.h5", "folder")["cxr"][:], old)
    for source in ("cache", "pack.h5"):
        assert len(trained(tmp_path / source, tmp_path / f"from-{source}", folds=2).plan.images) == 16
    check_prediction(tmp_path / "run", images)
    explained = cxrtrain("explain", tmp_path / "run", images / "covid19/0.png", "normal/1.png")
    assert (len(explained.stdout.splitlines()), "display shutters" in explained.stderr) == (2, True)

    new = rebuilt(images)["cxr"][:]
    assert_array_equal(new[1:], old[1:])
    assert np.median(old[0]) < 16 < np.median(new[0])
