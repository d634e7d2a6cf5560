import random

import pytest

from cxrprep.pipeline.scan.folder_names import interpret_folders

LAYOUTS = {
    "unpacked into itself": {
        "chest_xray/train/NORMAL": "normal train",
        "chest_xray/test/PNEUMONIA": "pneumonia test",
        "chest_xray/chest_xray/val/NORMAL": "normal validation",
        "chest_xray/chest_xray/test/PNEUMONIA": "pneumonia test",
    },
    "unknown classes unpacked into themselves": {"a": "a", "b": "b", "mine/a": "a", "mine/b": "b"},
    "radiography database": {
        "COVID-19_Radiography_Dataset/COVID/images": "covid19",
        "COVID-19_Radiography_Dataset/Lung_Opacity/images": "lung_opacity",
        "COVID-19_Radiography_Dataset/Viral Pneumonia/images": "viral pneumonia",
    },
    "two releases": {
        "Lung Segmentation Data/Lung Segmentation Data/Train/Non-COVID/images": "non-covid train",
        "Lung Segmentation Data/Lung Segmentation Data/Val/Normal/images": "normal validation",
        "Infection Segmentation Data/Infection Segmentation Data/Test/COVID-19/images": "covid19 test",
    },
    "sites": {"north/normal": "normal", "south/covid": "covid19", "west/asthma": "asthma", "extra": ""},
    "sites of other diagnoses": {"north/Normal": "normal", "south/Tuberculosis": "tuberculosis"},
    "sites at two depths": {"north/normal": "normal", "south/2020/covid": "covid19"},
    "sites of rarer diagnoses": {
        "north/asthma": "asthma",
        "south/copd": "copd",
        "west/Silicosis": "silicosis",
    },
    "sites by name": {"Hospital A/mild": "mild", "site2/severe": "severe"},
    "sites as classes": {"Hospital A": "hospital a", "Hospital B/visit": "hospital b"},
    "a collection's patients": {"LIDC-IDRI-0001/CT": "", "LIDC-IDRI-0002/CT": ""},
    "many short ids": {f"MR-{number}": "" for number in range(11)},
    "patients above classes": {"AB_101/normal": "normal", "AB_102/covid": "covid19"},
    "patients named for a class": {"covid_001": "covid19", "covid_002": "covid19", "normal": "normal"},
    "numbered classes": {"grade_001": "grade_001", "grade_002": "grade_002", "T1": "t1", "T2": "t2"},
    "grades": {"mild/covid": "mild", "severe/covid": "severe"},
    "grades beside a class": {"v/mild/covid": "mild", "v/severe/covid": "severe", "v/normal": "normal"},
    "more of a class": {"covid": "covid19", "normal": "normal", "added/covid": "covid19"},
    "a group of classes": {
        "normal/a": "normal",
        "ill/covid": "covid19",
        "ill/pneumonia": "pneumonia",
        "x1/a": "x1",
    },
    "kinds of a class": {
        "normal": "normal",
        "pneumonia/viral pneumonia": "pneumonia",
        "pneumonia/bacterial pneumonia": "pneumonia",
    },
    "a download named like a class": {"covid/normal": "normal", "covid/covid": "covid19"},
    "a wrapper of unknown classes": {"export/asthma": "asthma", "export/copd": "copd"},
    "one class": {"asthma/patient1": "asthma", "asthma/patient2": "asthma"},
    "patients": {"files/p10/p1001/s5": "", "files/p11/p1102/s6": "", "1.2.840.1/frontal": ""},
    "body parts": {"chest": "chest", "hand": "hand"},
    "no class but the subject": {"Chest X-rays/CXR_png": ""},
    "datasets": {"ChinaSet_AllFiles/CXR_png": "", "Montgomery/MontgomerySet/CXR_png": ""},
    "batches": {"images_001/images": "", "images_002/images": ""},
    "a class with a word beside it": {
        "COVID_images": "covid19",
        "NormalCXRs": "normalcxrs",
        "Normal data": "normal",
    },
    "parts in words": {
        "a/b/c/TrainData/x": "x train",
        "a/b/c/ValData/y": "y validation",
        "a/b/c/test_images": " test",
    },
    "parts of a competition": {"stage_2_train_images": " train", "stage_2_test_images": " test"},
    "parts of a named set": {"mine/ward_train": " train", "mine/ward_test": " test"},
    "parts and classes in one name": {"train_covid": "covid19 train", "NormalTest": "normal test"},
    "parts below classes": {"asthma/train/a": "asthma train", "copd/test/b": "copd test"},
    "a trial": {"my test/normal": "normal", "my test/covid": "covid19"},
    "parts inside a trial": {"test/train/normal": "normal train", "test/test/covid": "covid19 test"},
    "a test's result": {"train/test_positive": "test_positive train", "val/latest": "latest validation"},
    "both parts": {"train_test_split/train/a": "a train", "train_test_split/test/b": "b test"},
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_folders_mean_a_class_and_a_part(layout):
    assert {folder: " ".join(meant).rstrip() for folder, meant in interpret_folders(layout).items()} == layout


def test_a_discs_own_folders_are_no_classes():
    found = interpret_folders(["A7F3/0001", "B2C4/0001", "covid"], discs={""})

    assert [meant.label for meant in found.values()] == ["", "", "covid19"]


@pytest.mark.parametrize("seed", range(40))
def test_no_folder_above_or_below_the_classes_changes_them(seed):
    rng = random.Random(seed)
    classes = {"Normal": "normal", "COVID-19": "covid19", "Asthma": "asthma"}
    parts = {"TrainData": "train", "valid": "validation", "round2_test_images": "test"}
    expected = {}
    for top in rng.sample(
        ["Release A", "Release B/Release B", "ward/2021/march", "images"], rng.randint(1, 3)
    ):
        for name, label in classes.items():
            folder, part = rng.choice(list(parts.items())) if expected else ("train", "train")
            below = rng.choice(["", "/images", "/Ann/frontal", "/p7/s1"])
            expected["/".join([top, *rng.sample([folder, name], 2)]) + below] = (label, part)
    expected["images/train/Normal"], expected["images/test/COVID-19"] = (
        ("normal", "train"),
        ("covid19", "test"),
    )

    assert interpret_folders(expected) == expected


@pytest.mark.parametrize(
    "classes",
    [
        {"north/0_normal": "0_normal", "north/1_covid": "1_covid", "south/1_covid": "1_covid"},
        {"a/CT_COVID": "ct_covid", "b/CT_NonCOVID": "ct_noncovid"},
        {"a/Normal cases": "normal cases", "b/COVID-19 cases": "covid-19 cases"},
        {"mild/1_covid": "mild", "mild/2_covid": "mild", "severe/3_covid": "severe"},
        {"COVID-CT/mild": "mild", "COVID-CT/severe": "severe"},
        {"2020-03-01": "", "20200302": ""},
        {"2020-03-01/normal": "normal", "2020-03-02/covid": "covid19"},
    ],
)
def test_neither_a_site_above_decorated_classes_nor_a_date_is_a_class(classes):
    assert {folder: meant.label for folder, meant in interpret_folders(classes).items()} == classes
