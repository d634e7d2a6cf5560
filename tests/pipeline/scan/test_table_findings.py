import pytest

from cxrprep.manifests.errors import InputError
from cxrprep.manifests.findings import CELLS, finding_states
from cxrprep.manifests.tables import write_csv
from tests.pipeline.sources.trees import put, scan

FORMS = {
    "cell": "file,Finding Labels\na,Effusion|Mass\nb,No Finding\nc,Mass\n",
    "columns": "file,No Finding,Pleural Effusion,Mass\na,0,1.0,yes\nb,TRUE,0,no\nc,0,0.0,1\n",
    "boxes": "file,class_name,x\na,Effusion,1\na,Mass,2\na,Mass,3\nb,No finding,\nc,Mass,4\n",
    "numbered boxes": "id,file,label\n1,a,Effusion\n2,a,Mass\n3,b,normal\n4,c,Mass\n",
    "values": "file,finding,label\na,normal,0\na,effusion,1\na,mass,1\nb,normal,1\nb,effusion,0\nb,mass,0\n"
    "c,normal,0\nc,effusion,0\nc,mass,1\n",
    "readers": "file,class_name,rad_id\na,Effusion,R1\na,Mass,R1\na,Mass,R2\na,Effusion,R3\nb,No finding,R1\n"
    "b,No finding,R2\nb,Mass,R3\nb,Mass,R3\nb,Mass,R3\nc,Mass,R1\n",
    "readers' columns": "file,reader,normal,effusion,mass\na,x,0,1,1\na,y,0,1,0\na,z,1,,1\nb,x,1,0,0\nc,y,0,0,1\n",
}


def scanned(root, table, source="table", **options):
    put(put(root, ["a.png", "b.png", "c.png"]), {"t.csv": table})
    return scan(source, root, **options, **({"manifest": root / "t.csv"} if source == "table" else {}))


def findings(found):
    return {name: [CELLS[state] for state in cells] for name, cells in finding_states(found.manifest).items()}


@pytest.mark.parametrize("source", ["table", "folder"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_table_gives_the_same_findings(tmp_path, source, form):
    found = scanned(tmp_path, FORMS[form], source)

    assert findings(found) == {
        "no_finding": ["0", "1", "0"],
        "pleural_effusion": ["1", "0", "0"],
        "mass": ["1", "0", "1"],
    }
    assert set(found.manifest["label"]) == {""}
    assert "Finding mass: 2 present, 1 absent." in found.notes
    assert not any("Unlabelled" in note for note in found.notes)


def test_own_findings_keep_their_names_and_a_printed_manifest_reads_back(tmp_path):
    found = scanned(tmp_path, "file,label\na,Kerley lines|Age?\nb,none\nc,\n")
    write_csv(found.manifest, tmp_path / "again.csv")

    assert findings(found) == {"age": ["-1", "0", ""], "kerley lines": ["1", "0", ""]}
    assert scan("table", tmp_path, manifest=tmp_path / "again.csv").manifest.equals(found.manifest)


@pytest.mark.parametrize("cell", ['"Bullae, Mass"', "Bullae;Mass", "\"['bullae', ' mass']\""])
def test_named_columns_hold_states_or_names(tmp_path, cell):
    table = f"file,label,seen,Drain\na,covid,{cell},-1\nb,normal,Mass,0\nc,normal,,1\n"

    found = scanned(tmp_path, table, finding_column=("seen", "drain"))

    assert findings(found) == {"mass": ["1", "1", ""], "bullae": ["1", "0", ""], "drain": ["-1", "0", "1"]}
    assert found.manifest["label"].tolist() == ["covid19", "normal", "normal"]


def test_readers_who_each_give_one_class_vote_on_it(tmp_path):
    table = "file,label,Dr\na,covid,Ann\na,covid,Bo\na,normal,Cy\nb,covid,Ann\nb,normal,Bo\nc,normal,Bo\n"

    found = scanned(tmp_path, table, reader_column="Dr")

    assert found.manifest["label"].tolist() == ["covid19", "", "normal"]
    assert findings(found)["covid19"] == ["1", "-1", "0"]
    assert "Ann" not in found.manifest.to_csv()


@pytest.mark.parametrize("source", ["table", "folder"])
@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("file,label\na,normal\na,Mass\n", "line 3: a is listed more than once"),
        ("file,label\na,0\na,1\n", "line 3: a is listed more than once"),
        ("file,mass\na,0\na,1\n", "line 3: .* --reader-column"),
    ],
)
def test_lines_that_contradict_each_other_are_refused(tmp_path, source, table, cause):
    with pytest.raises(InputError, match=cause):
        scanned(tmp_path, table, source)


def test_a_column_of_other_values_is_no_finding(tmp_path):
    table = "file,mass\na,1\nb,72.5\n"

    assert any("line 3: mass is '72.5'" in note for note in scanned(tmp_path, table).notes)
    assert findings(scanned(tmp_path, table, keep_columns=("mass",))) == {}
    with pytest.raises(InputError, match=r"line 3: mass is '72\.5'"):
        scanned(tmp_path, table, finding_column=("mass",))


def test_the_label_map_merges_findings_or_makes_classes_of_them(tmp_path):
    merged = scanned(tmp_path, FORMS["cell"], label_map=(("Mass", "ill"), ("Effusion", "ill")))
    classes = scanned(tmp_path, FORMS["cell"], label_map=(("Effusion|Mass", "mass"),))

    assert findings(merged) == {"no_finding": ["0", "1", "0"], "ill": ["1", "0", "1"]}
    assert (findings(classes), classes.manifest["label"].tolist()) == ({}, ["mass", "normal", "mass"])


def test_two_tables_share_their_findings_and_an_unlisted_image_has_none(tmp_path):
    put(tmp_path, {"more.csv": "file,label\nb,Hernia\n"})

    found = scanned(tmp_path, "file,label\na,Edema|Mass\n", "folder")

    assert findings(found) == {"edema": ["1", "0", ""], "mass": ["1", "0", ""], "hernia": ["0", "1", ""]}


def test_boxes_of_one_kind_an_image_are_classes(tmp_path):
    found = scanned(tmp_path, "file,class_name,x\na,Nodule,1\na,Nodule,2\nb,No finding,\n", "folder")

    assert found.manifest["label"].tolist() == ["nodule", "normal", ""]


def test_readers_codes_are_classes_and_no_findings(tmp_path):
    found = scanned(tmp_path, "file,label,rater\na,1,x\na,1,y\na,0,z\nb,0,x\n")

    assert (findings(found), found.manifest["label"].tolist()) == ({}, ["1", "0"])


def test_columns_of_findings_leave_the_folders_their_classes(tmp_path):
    put(put(tmp_path, ["mild/a.png", "severe/b.png"]), {"t.csv": "file,edema\na,0\nb,1\n"})

    assert scan("folder", tmp_path).manifest[["label", "edema"]].to_numpy().tolist() == [
        ["mild", "0"],
        ["severe", "1"],
    ]


def test_free_text_is_refused(tmp_path):
    with pytest.raises(InputError, match="501 different findings"):
        scanned(tmp_path, "file,label\na," + "|".join(f"word{number}" for number in range(501)))
