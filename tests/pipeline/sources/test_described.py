import shutil

import pytest

from cxrprep.manifests.errors import InputError
from cxrprep.manifests.patients import patient_groups
from cxrprep.manifests.vocabulary import VOCABULARY
from cxrprep.pipeline.sources import SOURCES
from cxrprep.pipeline.sources.described.description import load
from tests.pipeline.sources import releases
from tests.pipeline.sources.trees import png, put, reasons, scan


def facts(found, *names):
    return found.manifest[list(names)].to_numpy().tolist()


@pytest.mark.parametrize("name", [name for name, adapter in SOURCES.items() if not adapter.function])
def test_a_description_labels_findings_of_the_vocabulary(name):
    source = load(name)

    assert (
        set(source.kinds) <= {name for table in source.tables for name in table.findings} <= set(VOCABULARY)
    )
    assert all(table.without for table in source.tables if table.on)


def test_nih(tmp_path):
    releases.nih(tmp_path)

    found = scan("nih", tmp_path)

    assert facts(found, "patient_id", "view", "sex", "age", "split") == [
        ["00000001", "pa", "male", "58", "train"],
        ["00000001", "ap", "male", "59", "train"],
        ["00000013", "pa", "female", "", "test"],
    ]
    assert facts(found, "no_finding", "pleural_effusion", "mass", "lung_lesion", "hernia") == [
        ["0", "1", "1", "1", "0"],
        ["1", "0", "0", "0", "0"],
        ["0", "0", "0", "1", "0"],
    ]
    assert "fracture" not in found.manifest


def test_mimic(tmp_path):
    releases.mimic(tmp_path / "physionet.org/2.1.0")

    found = scan("mimic", tmp_path)

    assert facts(found, "id", "patient_id", "sex", "age", "split", "no_finding", "cardiomegaly", "edema") == [
        ["a", "10000032", "female", "54", "train", "1", "", ""],
        ["c", "10000032", "female", "55", "train", "", "", ""],
        ["d", "19000001", "male", "90+", "validation", "", "-1", "0"],
    ]
    assert list(reasons(found).values()) == ["lateral", "not known as frontal"]
    assert len(scan("mimic", tmp_path, all_images=True).manifest) == 5
    assert "2182" not in found.manifest.to_csv()


def test_a_table_that_is_not_there_is_named(tmp_path):
    releases.mimic(tmp_path)
    (tmp_path / "patients.csv").unlink()

    found = scan("mimic", tmp_path)

    assert {"sex", "age"}.isdisjoint(found.manifest)
    assert any("Sex and age are unknown" in note for note in found.notes)


def test_padchest(tmp_path):
    releases.padchest(tmp_path)

    found = scan("padchest", tmp_path)

    assert facts(
        found, "view", "sex", "age", "labelled_by", "no_finding", "atelectasis", "mass", "support_devices"
    ) == [
        ["pa", "female", "84", "physician", "1", "0", "0", "0"],
        ["ap", "male", "", "model", "0", "1", "1", "0"],
        ["ap", "", "10", "model", "", "", "", "1"],
    ]
    assert len(set(patient_groups(found.manifest))) == 3


def test_vindrs_readers_vote_after_their_kinds_are_joined(tmp_path):
    releases.vindr(tmp_path)

    assert facts(scan("vindr", tmp_path), "split", "sex", "age", "fracture", "rib_fracture", "edema") == [
        ["train", "female", "40", "1", "0", "0"],
        ["train", "male", "41", "0", "0", "-1"],
        ["test", "female", "42", "0", "0", "1"],
    ]


def test_vindr_from_kaggle_with_its_images_as_pictures(tmp_path):
    boxes = "a,Nodule/Mass,R1\na,Nodule/Mass,R2\na,ILD,R2\na,ILD,R2\na,No finding,R3\n"
    put(put(tmp_path, ["train/a.png", "test/b.png"]), {"train.csv": f"image_id,class_name,rad_id\n{boxes}"})

    found = scan("vindr", tmp_path)

    assert facts(found, "path", "lung_lesion", "interstitial_lung_disease") == [["train/a.png", "1", "0"]]
    assert "pneumonia" not in found.manifest
    assert reasons(found) == {"test/b.png": "in no table"}


def test_kermanys_numbers_hold_within_a_part_and_its_inner_copy_is_left_out(tmp_path):
    releases.kermany(tmp_path)

    found = scan("kermany", tmp_path)

    assert facts(found, "patient_id", "label", "split", "pneumonia") == [
        ["test/person1", "pneumonia", "test", "1"],
        ["train/person1", "pneumonia", "train", "1"],
        ["val/NORMAL2-IM-1427", "normal", "validation", "0"],
    ]
    assert [path.startswith("chest_xray/chest_xray/") for path in reasons(found)] == [True] * 3
    alone = scan("kermany", tmp_path / "chest_xray/test")
    assert facts(alone, "patient_id", "split", "no_finding") == [["test/person1", "test", "0"]]


def test_the_real_kermany_images(shared):
    manifest = scan("kermany", shared / "data/kermany").manifest
    names = manifest["path"].str.extract(r"/(person\d+|.*?IM-\d+)")[0]

    assert manifest["label"].value_counts().to_dict() == {"pneumonia": 3875, "normal": 1341}
    assert manifest["patient_id"].tolist() == names.tolist()


def test_a_missing_image_keeps_its_row_and_a_given_table_chooses_the_images(tmp_path):
    releases.nih(tmp_path)
    shutil.rmtree(tmp_path / "images_002")
    put(tmp_path, {"few.csv": releases.NIH_HEADER + "00000001_001.png,Hernia,1,1,59,M,AP\n"})

    assert any("Missing: 1 file, such as images/00000013_008.png" in n for n in scan("nih", tmp_path).notes)
    assert facts(scan("nih", tmp_path, manifest=tmp_path / "few.csv"), "hernia", "split") == [["1", "train"]]


def test_a_mask_of_the_same_name_is_never_taken_for_the_image(tmp_path):
    releases.nih(tmp_path / "nih")
    releases.padchest(tmp_path / "padchest")
    put(tmp_path, {"nih/a/00000001_000.png": png(), "padchest/lungs/a.png": png()})

    assert scan("nih", tmp_path / "nih").manifest["path"][0] == "images_001/images/00000001_000.png"
    with pytest.raises(InputError, match=r"could mean a\.png or lungs/a\.png"):
        scan("padchest", tmp_path / "padchest")


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"test_list.txt": "00000001_000.png"}, "00000001_000.png a different split"),
        (
            {"Data_Entry_2017.csv": releases.NIH_HEADER + "x.png,Mass,1,1,59,M,AP"},
            "line 2: 'x.png' is not a file",
        ),
        ({"Data_Entry_2017.csv": releases.NIH_HEADER + ",Mass,1,1,59,M,AP"}, "line 2: Image Index is empty"),
        ({"Data_Entry_2017.csv": "Image Index\n00000001_000.png"}, "no column called Finding Labels"),
        ({"Data_Entry_2017.csv": releases.NIH_HEADER + "x,Mas,1,1,5,M,AP"}, "line 2: 'mas' is not one of"),
        ({"Data_Entry_2017.csv": releases.NIH_HEADER}, "has no rows"),
    ],
)
def test_a_faulty_table_is_named(tmp_path, files, cause):
    releases.nih(tmp_path)

    with pytest.raises(InputError, match=cause):
        scan("nih", put(tmp_path, files))
