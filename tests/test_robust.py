"""``--robust`` from a build to a prediction, on synthetic chests."""

import numpy as np
import pandas as pd
import pytest
import torch
import zarr

import cxrprep
from cxrprep.cache import open_dataset
from cxrprep.cache.advice import usual_features
from cxrprep.manifests.errors import CacheError, InputError
from cxrprep.train import Config, train
from cxrprep.train.runs.planning import prepare

OPTIONS = {
    "features": "cxr,pzm",
    "size": 32,
    "order": 5,
    "pzm_size": 32,
    "augment": 1,
    "limit": 24,
    "workers": 1,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("robust")
    cxrprep.build("demo", root=folder / "images", cache=folder / "plain", **OPTIONS)
    cxrprep.build("demo", root=folder / "images", cache=folder / "both", robust=True, **OPTIONS)
    return folder


def recipes(folder, **options):
    return prepare(Config(folds=2, **options), folder / "both", torch.device("cpu")).plan.recipes


def test_only_those_who_ask_get_a_robust_version(folder):
    plain, both = (open_dataset(folder / name, "demo") for name in ("plain", "both"))
    robust = both.array("cxr", robust=True)[:]
    cxrprep.pack(folder / "both", out=folder / "pack.zarr")

    assert np.array_equal(both["cxr"][:], plain["cxr"][:])
    assert not np.array_equal(robust, plain["cxr"][:])
    assert np.array_equal(both.with_version(robust=True)["cxr"][:], robust)
    assert np.array_equal(zarr.open(folder / "pack.zarr")["demo/cxr"][:], plain["cxr"][:])
    assert np.array_equal(zarr.open(folder / "pack.zarr")["demo/cxr-robust"][:], robust)
    for asked in (False, True):
        used = recipes(folder, model="dssae", robust=asked)
        assert {name: recipe.robust for name, recipe in used.items()} == {"pzm": asked, "variants": asked}


def test_a_cache_without_it_names_the_build_that_gives_it(folder):
    with pytest.raises(CacheError, match=r"Build it with: cxrprep build .*--robust"):
        train(Config(model="pixels-logistic", robust=True), folder / "plain", folder / "none")


def test_a_robust_network_gets_its_augmentation_and_quick_the_rest(folder):
    config = Config(quick=True, robust=True, settings={"noise": 0.5})

    plan = prepare(config, folder / "both", torch.device("cpu")).plan

    assert plan.recipes["cxr"].robust
    assert {
        "balance": "sources",
        "noise": 0.5,
        "backbone": "resnet18",
    }.items() <= plan.config.settings.items()


def test_a_robust_network_trains_on_variants_and_predicts_without_them(folder):
    settings = {"weights": "none", "epochs": 1}
    cxrprep.pack(folder / "both", out=folder / "cxr.h5", features="cxr")
    run = train(Config(quick=True, robust=True, settings=settings), folder / "cxr.h5", folder / "network")
    train(folder / "network" / "config.toml", folder / "both", folder / "again")
    train(
        Config(quick=True, robust=True, settings=settings | {"variant_range": 0}),
        folder / "both",
        folder / "without",
    )
    first, repeated, without = (
        pd.read_csv(folder / name / "predictions.csv") for name in ("network", "again", "without")
    )
    path = open_dataset(folder / "both", "demo").manifest.set_index("id")["path"][first["id"][0]]

    raw = cxrprep.predict(run, folder / "images" / path, fold=int(first["fold"][0]))

    assert first["p_normal"].equals(repeated["p_normal"])
    assert not first["p_normal"].equals(without["p_normal"])
    assert raw["p_normal"][0] == pytest.approx(first["p_normal"][0], abs=1e-4)


def test_variants_are_advised_as_their_original_and_need_robust(folder):
    data = open_dataset(folder / "both", "demo")

    assert data.build_command("cxr_variant", robust=True) == data.build_command("cxr", robust=True)
    assert "cxr_variant" not in usual_features(data.records)["features"]
    assert list(recipes(folder, quick=True, robust=True)) == ["cxr", "cxr_variant"]
    assert list(recipes(folder, quick=True, robust=True, settings={"frozen": True})) == ["cxr"]
    with pytest.raises(InputError, match="Give --robust"):
        recipes(folder, quick=True, settings={"variant_range": 1})


def test_a_raw_file_is_predicted_from_its_robust_version(folder):
    run = train(Config(model="moments-logistic", robust=True, folds=2), folder / "both", folder / "run")
    held_out = pd.read_csv(folder / "run" / "predictions.csv").iloc[0]
    manifest = open_dataset(folder / "both", "demo").manifest.set_index("id")

    raw = cxrprep.predict(
        run, folder / "images" / manifest["path"][held_out["id"]], fold=int(held_out["fold"])
    )

    assert raw["p_normal"][0] == pytest.approx(held_out["p_normal"], abs=1e-5)
