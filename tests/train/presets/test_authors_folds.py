"""A cohort with given splits, on caches of made-up rows."""

import numpy as np
import pandas as pd
import pytest

from cxrprep.manifests.errors import InputError
from cxrprep.train.presets.preset import read_preset
from cxrprep.train.runs.plan import TEST, TRAIN, VALIDATION
from cxrprep.train.runs.planning import prepare
from tests.caches import write_dataset
from tests.train.runs.small import CLASSES, CPU, planned


def build(cache, name, table):
    manifest = table.assign(id=table["path"], path="images/" + table["path"])
    arrays = {"cxr": np.zeros((len(table), 2, 2), np.uint8), "pzm": np.zeros((len(table), 4), np.float32)}
    write_dataset(cache, name, manifest, arrays, source=name)


def others(count, label, source):
    names = [f"other-{source}-{label}-{number}" for number in range(count)]
    return pd.DataFrame({"path": [f"{name}.png" for name in names], "patient_id": names, "label": label})


def test_the_preset_on_the_authors_folds_has_all_their_images_and_test_2_none_of_their_patients(
    shared, tmp_path
):
    lists = shared / "data/authors/evaluation_folds.csv"
    theirs = pd.read_csv(lists, dtype=str)
    bimcv = theirs["source"] == "BIMCV"
    rows = pd.DataFrame(
        {
            "path": theirs["file"],
            "patient_id": theirs["subject"].mask(bimcv, theirs["subject"].str.partition("_")[0]),
            "label": np.array(CLASSES)[theirs["label"].astype(int)],
            "source": theirs["source"].str.lower(),
        }
    )
    later_films = rows[~bimcv][::10].assign(path=lambda table: "later-" + table["path"])
    unlisted = pd.concat([others(5618, "normal", "rsna"), others(3088, "pneumonia", "rsna")]).assign(
        source="rsna"
    )
    covidx = pd.concat([rows[~bimcv], rows[bimcv][:200], later_films, unlisted], ignore_index=True)
    build(tmp_path, "covidx", covidx.assign(collection="covidx"))
    build(tmp_path, "bimcv", pd.concat([rows[bimcv], others(900, "covid19", "bimcv").assign(source="bimcv")]))
    build(tmp_path, "ar", others(249, "covid19", "ar"))
    given = {"splits": str(lists), "settings": {"weights": "none"}}
    config = read_preset("pa-vit-xray").configs(given, ["res50-cxr"])["res50-cxr"]

    plan = prepare(config, tmp_path, CPU).plan

    folded, test = (plan.images[plan.images["test_dataset"] == name] for name in ("", "test-2"))
    assert sorted(folded["id"]) == sorted(theirs["file"])
    assert len(folded) == 7701
    parts = theirs.set_index("file").loc[folded["id"]].filter(like="fold").to_numpy().T
    assert (np.vectorize({"train": TRAIN, "val": VALIDATION, "test": TEST}.get)(parts) == plan.roles[0]).all()
    assert not set(test["patient_id"]) & set(rows["patient_id"])
    assert test["label"].value_counts().to_dict() == {"normal": 5618, "pneumonia": 3088, "covid19": 249}


@pytest.fixture
def two_sources(tmp_path):
    copies = others(3, "covid19", "bimcv").assign(source="bimcv")
    normal = others(5, "normal", "rsna").assign(source="rsna")
    build(tmp_path / "cache", "covidx", pd.concat([normal, copies]).assign(collection="covidx"))
    build(tmp_path / "cache", "bimcv", copies[:2])
    return tmp_path / "cache", [*normal["path"][:3], *copies["path"]]


def test_a_listed_image_comes_from_its_own_collection_or_else_from_covidx(two_sources, tmp_path):
    cache, names = two_sources
    pd.DataFrame({"file": names, "fold": [0, 1, 2] * 2}).to_csv(tmp_path / "folds.csv", index=False)

    images = planned(cache, datasets=["evaluation"], splits=str(tmp_path / "folds.csv")).plan.images

    assert images.set_index("id")["dataset"][names].tolist() == ["covidx"] * 3 + ["bimcv", "bimcv", "covidx"]
    assert len(images) == 6


def test_lists_of_other_images_are_refused(two_sources, tmp_path):
    (tmp_path / "folds.csv").write_text("file,fold\na.png,0\nb.png,1\n")

    with pytest.raises(InputError, match=r"None of the images that .* lists is in bimcv or covidx"):
        planned(two_sources[0], datasets=["evaluation"], splits=str(tmp_path / "folds.csv"))
