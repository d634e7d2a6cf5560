import bz2
import gzip
import lzma

import pytest

from cxrprep.manifests.errors import InputError
from tests.pipeline.sources.trees import column, put, scan


@pytest.mark.parametrize(("ending", "codec"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_tables_that_each_give_a_part_are_joined(tmp_path, ending, codec):
    tables = {
        "diagnoses": "subject_id,study_id,outcome\n10,51,normal\n10,52,covid\n",
        "metadata": "dicom_id,subject_id,study_id,ViewPosition\na,10,51,PA\nb,10,51,LL\nc,10,52,AP\n",
        "patients": "subject_id,site\n10,North\n",
        "split": "dicom_id,split\na,test\nb,test\nc,validate\n",
    }
    put(tmp_path, ["v2/files/p10/s51/a.jpg", "v2/files/p10/s51/b.jpg", "v2/files/p10/s52/c.jpg"])
    put(tmp_path, {f"v2/{name}.csv.{ending}": codec.compress(text.encode()) for name, text in tables.items()})

    manifest = scan("folder", tmp_path, label_column="outcome").manifest

    assert manifest[["source", "patient_id", "label", "view", "split"]].to_numpy().tolist() == [
        ["north", "10", "normal", "pa", "test"],
        ["north", "10", "normal", "lateral", "test"],
        ["north", "10", "covid19", "ap", "validation"],
    ]


def test_each_part_may_have_its_own_table(tmp_path):
    put(tmp_path, ["train/1.png", "test/1.png", "test/shape.png"])
    put(tmp_path, {"train/t.csv": "file,patient_id\n1.png,7\n", "a/b/deep.csv": "", "old.xls": ""})
    put(tmp_path, {"test/t.csv": "file,patient_id,mask\n1.png,8,test/shape.png\n"})

    found = scan("folder", tmp_path)

    assert column(found, "patient_id") == {"train/1.png": "7", "test/1.png": "8"}
    assert "Did not read 2 tables" in found.notes[0]


def test_tables_that_disagree_on_a_patient_are_refused(tmp_path):
    put(put(tmp_path, ["a.png"]), {"one.csv": "file,patient_id\na,1\n", "two.csv": "file,patient_id\na,2\n"})

    with pytest.raises(InputError, match=r"a\.png a different patient_id"):
        scan("folder", tmp_path)


def test_an_unlisted_image_has_a_class_only_from_a_known_folder(tmp_path):
    labels = {"first/a.png": "asthma", "second/b.png": "", "normal/c.png": "normal"}
    put(
        put(tmp_path, list(labels)),
        {"t.csv": "file,label\na,asthma\n", "sample_submission.csv": "file,label\nb,0\n"},
    )

    assert column(scan("folder", tmp_path), "label") == labels


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_table_in_another_encoding_stops_a_scan_only_if_it_names_the_images(tmp_path, encoding):
    put(put(tmp_path, ["a.png"]), {"notes.csv": "ward,note\nEast,39°C\n".encode(encoding)})
    assert any("notes.csv was not used" in note for note in scan("folder", tmp_path).notes)

    put(tmp_path, {"notes.csv": "file,patient\na.png,Müller\n".encode(encoding)})
    with pytest.raises(InputError, match="UTF-8"):
        scan("folder", tmp_path)


@pytest.mark.parametrize("source", ["table", "folder", "folder names"])
@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (["1", "0.5"], "fraction"),
        ([str(age) for age in range(40, 51)], "11 different numbers"),
    ],
)
def test_what_is_no_class_is_refused_unless_it_is_mapped(tmp_path, source, labels, cause):
    options = {"manifest": tmp_path / "t.csv"} if source == "table" else {}
    if source == "folder names":
        put(tmp_path, [f"{label}/{n}.png" for n, label in enumerate(labels)])
    else:
        put(tmp_path, [f"{n}.png" for n in range(len(labels))])
        put(tmp_path, {"t.csv": "file,label\n" + "".join(f"{n},{label}\n" for n, label in enumerate(labels))})

    def classes(**more):
        return set(scan(source.split()[0], tmp_path, **options, **more).manifest["label"])

    with pytest.raises(InputError, match=cause):
        classes()
    assert classes(unlabelled=True) == {""}
    assert len(classes(label_map=tuple((label, label) for label in labels))) == len(labels)
