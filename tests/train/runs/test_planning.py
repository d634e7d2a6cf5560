import numpy as np
import pandas as pd
import pytest

from cxrprep.manifests.errors import CacheError, InputError
from cxrprep.train.runs.choice import choose_dataset
from cxrprep.train.runs.plan import TEST, TRAIN, VALIDATION, Plan
from tests.caches import write_dataset
from tests.sketches import chests, jpeg, sketch_rows
from tests.train.runs.small import CLASSES, moments, planned

NETWORK = {"model": "res50-cxr", "settings": {"weights": "none"}}


def sides(plan, column):
    """Return the most parts that one value of a column is in, in any fold."""
    values = plan.images[column][: plan.roles.shape[2]].to_numpy()
    return max(pd.Series(plan.roles[member]).groupby(values).nunique().max() for member in plan.members)


def test_the_only_dataset_with_two_classes_is_chosen(tmp_path):
    moments(tmp_path, "covid", classes=("covid19",))
    moments(tmp_path, "own")

    prepared = planned(tmp_path)

    assert prepared.plan.config.datasets == ("own",)
    assert "only dataset with two or more classes" in prepared.chosen[0]


def test_the_evaluation_cohort_is_chosen_once_its_sources_are_built(tmp_path):
    moments(tmp_path, "covidx", source="covidx")
    assert choose_dataset(tmp_path)[0] == "covidx"

    moments(tmp_path, "bimcv", classes=("covid19",), source="bimcv")

    assert planned(tmp_path).plan.images["dataset"].value_counts().to_dict() == {"covidx": 60, "bimcv": 60}


@pytest.mark.parametrize("classes", [[("normal", "covid19")] * 2, [("normal",), ("covid19",)]])
def test_datasets_are_listed_and_never_pooled_unasked(tmp_path, classes):
    for name, each in zip("ab", classes, strict=True):
        moments(tmp_path, name, classes=each)

    with pytest.raises(InputError, match=r"(?s)--dataset.*a: 60 images.*b: 60 images"):
        planned(tmp_path)


@pytest.mark.parametrize("options", [{}, {"datasets": ["bimcv"]}])
def test_one_class_is_refused_with_the_command_that_builds_the_others(tmp_path, options):
    moments(tmp_path, "bimcv", classes=("covid19",), source="bimcv")

    with pytest.raises(
        InputError, match=r"(?s)cxrprep build --source covidx.*--dataset bimcv --dataset covidx"
    ):
        planned(tmp_path, **options)


def test_an_unfinished_cache_is_refused_with_the_command_that_finishes_it(tmp_path):
    moments(tmp_path, patients=20)
    write_dataset(
        tmp_path, "own", {"label": ["normal", "covid19"] * 30}, {"cxr": np.zeros((60, 8, 8), np.uint8)}
    )

    with pytest.raises(
        CacheError, match=r"(?s)holds 40 of 60 images.*cxrprep build --source table --name own"
    ):
        planned(tmp_path)


def test_unlabelled_and_unselected_images_are_counted(tmp_path):
    moments(tmp_path, patients=40, classes=("normal", "pneumonia", "covid19", ""))

    plan = planned(tmp_path, where=["Label=COVID-19, Normal"]).plan

    assert plan.classes == ("normal", "covid19")
    assert plan.left_out[""] == {"unlabelled": 20, "not selected by --where": 20}
    with pytest.raises(InputError, match="Did you mean normal"):
        planned(tmp_path, where=["label=nromal,covid19"])


def test_the_latest_version_is_used_but_never_one_with_the_lungs_hidden(tmp_path):
    versions = [
        {"mapping": "over", "order": 3},
        {"mapping": "inside", "order": 3},
        {"mapping": "over", "hide_lungs": "box"},
    ]
    over, inside, hidden = (moments(tmp_path, settings=each).recipes()[0].key for each in versions)

    def chosen(**options):
        return planned(tmp_path, **options).plan

    assert chosen().config.feature_keys == (inside,)
    assert chosen(features={"mapping": "over"}).config.feature_keys == (over,)
    assert chosen(feature_keys=[over]).key == chosen(features={"mapping": "over"}).key != chosen().key
    assert chosen(features={"hide_lungs": "box"}).config.feature_keys == (hidden,)
    assert chosen(feature_keys=[hidden]).control == "the lungs are hidden (box)"
    with pytest.raises(CacheError, match="--hide-lungs masks"):
        chosen(features={"hide_lungs": "masks"})
    with pytest.raises(InputError, match="Did you mean mapping"):
        chosen(features={"maping": "over"})


def test_each_run_tests_every_image_once_on_new_folds_that_keep_patients_whole(tmp_path):
    moments(tmp_path)

    plan = planned(tmp_path, runs=2).plan

    assert ((plan.roles == TEST).sum(axis=1) == 1).all()
    assert (plan.roles[0] != plan.roles[1]).any()
    assert sides(plan, "patient_id") == 1
    assert Plan.from_json(plan.to_json()).identity == plan.identity


def test_a_released_plan_whose_roles_are_digits_opens(tmp_path):
    moments(tmp_path)
    plan = planned(tmp_path, runs=2).plan
    digits = [["".join(map(str, fold)) for fold in repeat] for repeat in plan.roles]

    assert Plan.from_json(plan.to_json() | {"roles": digits}).identity == plan.identity


def test_models_with_and_without_validation_share_their_test_parts(tmp_path):
    write_dataset(tmp_path, "own", moments(tmp_path).manifest, {"cxr": np.zeros((60, 32, 32), np.uint8)})

    plain, network = planned(tmp_path).plan, planned(tmp_path, **NETWORK).plan

    assert ((plain.roles == TEST) == (network.roles == TEST)).all()
    assert (network.roles == VALIDATION).any(axis=2).all()
    assert sides(network, "patient_id") == 1


def test_looser_protocols_and_missing_ids_are_stated(tmp_path):
    moments(tmp_path, path=[f"{i // 4}.mp4" for i in range(1, 61)])
    moments(tmp_path, "anonymous", patient_id=[""] * 60)

    by_slice, by_video = (
        planned(tmp_path, datasets=["own"], protocol=name).plan for name in ("slice", "video")
    )

    assert (sides(by_slice, "path"), sides(by_video, "path"), sides(by_video, "patient_id")) == (2, 1, 2)
    assert "Split by slice" in by_slice.notes[0]
    assert "No image has a patient id" in planned(tmp_path, datasets=["anonymous"]).plan.notes[0]


def test_copies_stay_together_and_out_of_external_tests(tmp_path):
    films = chests(14)
    labels = ["normal", "covid19"] * 6

    def build(name, images, **columns):
        arrays = {"pzm": np.zeros((len(images), 4), np.float32), "sketch": sketch_rows(images)}
        write_dataset(tmp_path, name, columns, arrays)

    build("own", [*films[:10], jpeg(films[0]), jpeg(films[1])], label=labels, patient_id=list("abcdefghijkl"))
    outside = [jpeg(films[2]), *films[10:]]
    build("other", outside, label=[*labels[:4], "pneumonia"], patient_id=["x", "x", "c2", "d", "y"])

    plan = planned(tmp_path, datasets=["own"], test_datasets=["other"], runs=5).plan

    assert (plan.roles[..., :2] == plan.roles[..., 10:]).all()
    assert plan.images.query("test_dataset == 'other'")["patient_id"].tolist() == ["c2"]
    assert list(plan.left_out["other"].values()) == [1, 3]
    with pytest.raises(InputError, match="Nothing is left to test on"):
        planned(tmp_path, datasets=["own"], test_datasets=["own"])


def test_given_splits_are_followed_and_a_leaking_one_is_refused(tmp_path):
    paths = moments(tmp_path / "cache").manifest["path"]
    parts = np.array(["train"] * 30 + ["val"] * 12 + ["test"] * 12)
    lists = tmp_path / "lists.csv"
    pd.DataFrame({"file": paths[:54], "fold0": parts, "fold1": parts[::-1]}).to_csv(lists, index=False)

    plan = planned(tmp_path / "cache", splits=str(lists)).plan

    assert [plan.rows((0, fold), TEST).tolist() for fold in (0, 1)] == [list(range(42, 54)), list(range(12))]
    assert plan.rows((0, 0), TRAIN).tolist() == list(range(42))
    assert "Left out 6 images that none of the given splits lists" in " ".join(plan.notes)
    pd.DataFrame({"file": paths[:54], "fold0": np.roll(parts, 1)}).to_csv(lists, index=False)
    with pytest.raises(InputError, match="leaks"):
        planned(tmp_path / "cache", splits=str(lists))


def test_on_the_authors_folds_a_run_says_that_the_source_gives_covid_away(shared, tmp_path):
    lists = shared / "data/authors/evaluation_folds.csv"
    table = pd.read_csv(lists)
    manifest = {"path": table["file"], "source": table["source"], "label": np.array(CLASSES)[table["label"]]}
    write_dataset(tmp_path, "authors", manifest, {"pzm": np.zeros((len(table), 4), np.float32)})

    plan = planned(tmp_path, splits=str(lists)).plan

    assert ((plan.roles[0] == TEST) == (table.filter(like="fold") == "test").T).all(axis=None)
    assert sum("The source gives away covid19" in note for note in plan.notes) == 1


def test_each_source_is_left_out_in_turn(tmp_path):
    moments(
        tmp_path, origin=np.repeat(["a", "b", "c"], 20), hospital=np.tile(np.repeat(["x", "x", "y"], 2), 10)
    )

    plan = planned(tmp_path, leave_source_out=True, source_column="Origin").plan

    assert [set(plan.images["source"][plan.rows((0, fold), TEST)]) for fold in range(3)] == [
        {"a"},
        {"b"},
        {"c"},
    ]
    with pytest.raises(InputError, match="hospital all but gives the class away"):
        planned(tmp_path, leave_source_out=True, source_column="hospital")


def test_labels_are_permuted_patient_by_patient(tmp_path):
    real = moments(tmp_path).manifest["label"]

    images = planned(tmp_path, permute_labels=True).plan.images

    assert images.groupby("patient_id")["label"].nunique().max() == 1
    assert sorted(images["label"]) == sorted(real)
    assert (images["label"] == real).mean() < 0.6
