import pandas as pd
import pytest

from cxrprep.manifests.errors import InputError
from cxrprep.manifests.lists import given_folds
from cxrprep.manifests.patients import patient_groups
from cxrprep.manifests.splits import check_split

MANIFEST = pd.DataFrame(
    {
        "id": ["a", "b", "c", "d"],
        "path": ["train/COVID 1.png", "parts.tar.gz", "test/c.jpg", "test/d.png"],
        "member": ["", "sub-S1/sub-S1_dx.png", "", ""],
        "split": ["train", "train", "validation", ""],
    }
)


def parts(given):
    return [(split.train.tolist(), split.validation.tolist(), split.test.tolist()) for split in given.splits]


def test_the_authors_text_lists(tmp_path):
    files = ["COVID 1.png", "sub-S1_dx.png", "c.jpg"]
    for fold in range(2):
        for part, file in zip(("train", "val", "test"), files[fold:] + files[:fold], strict=True):
            (tmp_path / f"{part}_ds_{fold}.txt").write_text(
                f"98 /a root/ {file} 2 cohen\r\n9 /r/ {part}.png 0 rsna\n"
            )

    given = given_folds(MANIFEST, tmp_path)

    assert parts(given) == [([0], [1], [2]), ([1], [2], [0])]
    assert sorted(given.missing) == ["test.png", "train.png", "val.png"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("file;Fold 1;Fold 0\nc.jpg;test;Train\nd.png;train;TEST\n", [([2], [], [3]), ([3], [], [2])]),
        ("id,split\na,train\nb,val\nd,test\n", [([0], [1], [3])]),
        ("id,fold\na,2\nb,10\nc,2\n", [([1], [], [0, 2]), ([0, 2], [], [1])]),
    ],
)
def test_tables_of_folds(tmp_path, text, expected):
    (tmp_path / "folds.csv").write_text(text)

    assert parts(given_folds(MANIFEST, tmp_path / "folds.csv")) == expected


def test_the_datas_own_two_parts():
    assert parts(given_folds(MANIFEST)) == [([0, 1], [], [2])]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,split\na,tarin\nb,test\n", "'tarin'"),
        ("id,split\nx,train\n", "None of"),
        ("id\na\n", "no column"),
    ],
)
def test_a_useless_list_is_refused(tmp_path, text, message):
    (tmp_path / "folds.csv").write_text(text)

    with pytest.raises(InputError, match=message):
        given_folds(MANIFEST, tmp_path / "folds.csv")


def test_the_real_folds_cover_each_image_once_without_a_leak(shared):
    path = shared / "data/authors/evaluation_folds.csv"
    listed = pd.read_csv(path, dtype=str)
    patients = listed["subject"].str.replace(r"_ses-.*", "", regex=True)
    manifest = listed.assign(id=listed.index.astype(str), path="train/" + listed["file"], patient_id=patients)

    given = given_folds(manifest, path)

    assert sorted(row for split in given.splits for row in split.test) == list(range(7701))
    for split in given.splits:
        check_split(split, patient_groups(manifest), manifest)


def test_a_dataset_column_tells_equal_names_apart(tmp_path):
    pool = pd.DataFrame(
        {"id": ["1.png", "2.png"] * 2, "path": ["1.png", "2.png"] * 2, "dataset": list("aabb")}
    )
    (tmp_path / "folds.csv").write_text(
        "id,Dataset,split\n1.png,a,train\n2.png,A,test\n1.png,b,test\n2.png,c,test\n"
    )

    given = given_folds(pool, tmp_path / "folds.csv")

    assert (parts(given), given.missing) == ([([0], [], [1, 2])], ["2.png"])
