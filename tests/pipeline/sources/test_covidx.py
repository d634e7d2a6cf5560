import pytest

from cxrprep.manifests.errors import InputError
from cxrprep.pipeline.sources import covidx
from tests.pipeline.sources.trees import column, put, reasons, scan

UUID = "47c78742-4998-4878-aec4-37b11b1354ac"
TRAIN = f"""3 SARS-day0.jpeg pneumonia cohen
{UUID} {UUID}.png normal
{UUID} {UUID}.png normal
COVID 1 COVID(1).png COVID-19 sirm
COVID 2 COVID(2).png positive sirm

S03044 sub-S03044_ses-E06790_dx-corrected.png COVID-19 bimcv
226 00870a9c.jpg COVID-19 cohen
A223587 A223587-1-1.jpg COVID-19 stonybrook
"""
TEST = "419639-000238 ricord-1.png COVID-19 ricord\r\n7 lost.png normal rnsa\r\n"
IMAGES = ["SARS-day0.jpeg", f"{UUID}.png", "COVID-1.png", "COVID(2).png", "00870a9c.jpg", "A223587-1-1.jpg"]


@pytest.fixture
def root(tmp_path):
    put(tmp_path, [f"train/{name}" for name in (*IMAGES, "sub-S03044_ses-E06790_dx-corrected.png")])
    put(tmp_path, ["test/ricord-1.png", "test/unlisted.png"])
    two_class = (
        TRAIN.replace("normal", "negative").replace("pneumonia", "negative").replace("COVID-19", "positive")
    )
    return put(tmp_path, {"train.txt": two_class, "test.txt": TEST.replace("normal", "negative")})


def test_negative_is_never_normal(root):
    found = scan("covidx", root)

    assert set(found.manifest["label"]) == {"negative", "covid19"}
    assert any("two-class" in note for note in found.notes)


def test_three_class_lists_are_preferred_and_their_irregular_lines_read(root):
    put(root, {"labels/train_COVIDx9A.txt": TRAIN, "labels/test_COVIDx9A.txt": TEST})

    found = scan("covidx", root)

    assert found.manifest[["path", "source", "patient_id", "label", "split"]].to_numpy().tolist() == [
        ["train/SARS-day0.jpeg", "cohen", "3", "pneumonia", "train"],
        [f"train/{UUID}.png", "rsna", UUID, "normal", "train"],
        ["train/COVID-1.png", "sirm", "COVID 1", "covid19", "train"],
        ["train/COVID(2).png", "sirm", "COVID 2", "covid19", "train"],
        ["train/sub-S03044_ses-E06790_dx-corrected.png", "bimcv", "sub-S03044", "covid19", "train"],
        ["train/00870a9c.jpg", "ir", "226", "covid19", "train"],
        ["train/A223587-1-1.jpg", "sbu", "A223587", "covid19", "train"],
        ["test/ricord-1.png", "ricord", "MIDRC-RICORD-1C-419639-000238", "covid19", "test"],
        ["test/lost.png", "rsna", "7", "normal", "test"],
    ]
    assert reasons(found) == {"test/unlisted.png": "in no list"}
    chosen = scan("covidx", root, manifest=root / "train.txt")
    assert column(chosen, "label")["test/lost.png"] == "negative"


def test_an_image_with_two_labels_is_left_out_and_a_bad_line_is_named(root):
    put(root, {"test.txt": "3 SARS-day0.jpeg positive cohen\n"})
    assert reasons(scan("covidx", root))["train/SARS-day0.jpeg"] == "listed twice with different labels"

    put(root, {"test.txt": "\n3 a.png maybe cohen\n"})
    with pytest.raises(InputError, match=r"test\.txt, line 2"):
        scan("covidx", root)


@pytest.mark.parametrize(
    ("version", "counts", "copies"),
    [
        ("", {"normal": 8066, "pneumonia": 8614 - 3079, "covid19": 76}, {}),
        ("5", {"normal": 8066, "pneumonia": 5575, "covid19": 617}, {"ir": 79}),
        ("8A", {"normal": 8066, "pneumonia": 5575, "covid19": 2358}, {"ricord": 1096}),
        (
            "9A",
            {"normal": 8185, "pneumonia": 5655, "covid19": 16690},
            {"ricord": 1096, "sbu": 14132, "bimcv": 200},
        ),
        ("9B", {"negative": 14192, "covid19": 16690}, {"ricord": 1096, "sbu": 14132, "bimcv": 200, "ir": 84}),
        (
            "_CXR-3A",
            {"normal": 8185, "pneumonia": 5655, "covid19": 16194},
            {"ricord": 1096, "sbu": 13636, "bimcv": 200},
        ),
    ],
)
def test_every_real_list(shared, tmp_path, version, counts, copies):
    test = shared / f"data/covidx/labels/test_COVIDx{version}.txt"
    put(tmp_path, [f"test/{next(covidx.read_list(test))['id']}"])

    manifest = scan("covidx", tmp_path, manifest=test).manifest

    assert manifest["label"].value_counts().to_dict() == counts
    assert (
        manifest["source"][manifest["source"].isin(["ir", "ricord", "sbu", "bimcv"])].value_counts().to_dict()
        == copies
    )
