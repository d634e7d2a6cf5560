import datetime

import numpy as np
import openpyxl
import pytest

from cxrprep.manifests.errors import InputError
from tests.dicom_files import write_dicom
from tests.pipeline.sources.trees import PIXELS, column, put, scan

CLEAN = """file,label,patient_id,view
scans/a.png,normal,007,PA
scans/b c.png,COVID-19,1e5,AP
scans/d.png,pneumonia,NA,
"""


@pytest.fixture
def read(tmp_path):
    put(tmp_path, ["scans/a.png", "scans/b c.png", "scans/d.png"])
    return lambda text, **options: scan(
        "table", None, manifest=put(tmp_path, {"t.csv": text}) / "t.csv", **options
    )


def test_ids_stay_text(read):
    assert read(CLEAN).manifest.to_numpy().tolist() == [
        ["scans/a.png", "scans/a.png", "table", "007", "normal", "pa"],
        ["scans/b c.png", "scans/b c.png", "table", "1e5", "covid19", "ap"],
        ["scans/d.png", "scans/d.png", "table", "NA", "pneumonia", ""],
    ]


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace(",", ";"),
        lambda text: text.replace(",", "\t"),
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        str.upper,
        lambda text: text.replace(",", " , ").replace("\n", " \n"),
        lambda text: '"' + text.strip().replace(",", '" , "').replace("\n", '"\n"') + '"',
        lambda text: text.replace("\n", "\n\n,,,\n"),
        lambda text: f'Images, by "ward" 7; March\nfile\n\n{text}',
        lambda text: f'"Chest" films\n{text}',
        lambda text: "sep=;\n" + text.replace(",", ";"),
        lambda text: text.replace("file,label,patient_id,view", "File Name,Diagnosis,Subject ID,Projection"),
        lambda text: text.replace("scans/", ".\\scans\\"),
        lambda text: text.replace("scans/", ""),
        lambda text: text.replace(".png", ""),
        lambda text: text + text,
    ],
)
def test_a_table_as_people_save_it_gives_the_same_manifest(read, resave):
    clean, resaved = read(CLEAN).manifest, read(resave(CLEAN)).manifest

    assert resaved.replace("1E5", "1e5").equals(clean)


def test_a_workbook_gives_the_same_manifest(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this study", datetime.date(2021, 3, 1)])
    sheet = book.create_sheet("films")
    for line in ["Ward 7", "", *CLEAN.splitlines()]:
        sheet.append(["", *line.split(",")])
    sheet["D4"], sheet["D4"].number_format = 7, "000"
    book.save(tmp_path / "t.xlsx")

    assert scan("table", None, manifest=tmp_path / "t.xlsx").manifest.equals(read(CLEAN).manifest)


def test_absolute_paths_become_relative(read, tmp_path):
    assert read(CLEAN.replace("scans/", f"{tmp_path}/scans/")).manifest.equals(read(CLEAN).manifest)


def test_identifying_columns_never_reach_the_manifest(read):
    text = (
        "file,Nachname,DOB,MRN,subject_id,notes,age\nscans/a.png,Meier,1950-02-03,4711,s1,wife of Meier,70\n"
    )

    found = read(text, keep_columns=("dob",))

    assert list(read(text).manifest.columns[6:]) == ["age"]
    assert found.manifest.iloc[0, 3:].tolist() == ["s1", "", "", "1950-02-03", "70"]


@pytest.mark.parametrize("heading", ["Patient", "Patient Name"])
def test_names_group_patients_only_as_pseudonyms(read, heading):
    found = read(f"file,{heading}\nscans/a.png,Anna Meier\nscans/d.png,ANNA MEIER\nscans/b c.png,Jo Li\n")

    assert found.manifest["patient_id"].str.fullmatch(r"anon-[0-9a-f-]+").all()
    assert found.manifest["patient_id"].nunique() == 2


def test_options_name_the_columns_and_map_the_labels(read):
    names = {"path": "Bild", "label": "y", "patient": "wer", "source": "Klinik", "mask": "Lunge", "id": "nr"}

    found = read(
        "nr,Bild,y,wer,Klinik,Lunge\n1,scans/a.png,0,p1,Nord,m\\a.png\n2,scans/d.png,1.0,p2,,\n",
        label_map=(("0", "healthy"), ("1", "COVID")),
        **{f"{role}_column": name for role, name in names.items()},
    )

    assert found.manifest.to_numpy().tolist() == [
        ["1", "scans/a.png", "nord", "p1", "normal", "", "m/a.png"],
        ["2", "scans/d.png", "table", "p2", "covid19", "", ""],
    ]


def test_a_missing_file_keeps_its_row_and_borrows_no_namesake(read, tmp_path):
    put(tmp_path, ["here.png"])

    assert read("file\nhere.png\na.png\nold/d.png\n").manifest["path"].tolist() == [
        "here.png",
        "a.png",
        "old/d.png",
    ]


def test_one_loose_file_does_not_hide_the_sub_folders(read, tmp_path):
    put(tmp_path, ["here.png"])

    assert read("file\nhere.png\na.png\n").manifest["path"].tolist() == ["here.png", "scans/a.png"]


def test_headers_give_the_patients_and_frames_that_the_table_lacks(read, tmp_path):
    write_dicom(tmp_path / "one.dcm", PIXELS, PatientID="MRN1")
    write_dicom(tmp_path / "two.dcm", np.stack([PIXELS, PIXELS]), PatientID="MRN1")

    patients = column(read("id,file\nx,one.dcm\ny,two.dcm\n"), "patient_id", by="id")

    assert list(patients) == ["x", "y#0", "y#1"]
    assert len(set(patients.values()) - {"", "MRN1"}) == 1


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "is empty"),
        ("file,label\n", {}, "no rows"),
        ("Bild,label\na.png,normal\n", {}, "(?s)Bild, label.*--path-column"),
        (CLEAN, {"label_column": "grade"}, "no column called grade"),
        (CLEAN, {"label_map": (("9", "normal"),)}, "the labels are: covid19"),
        (CLEAN + "Total,3,,\n", {}, "line 5: this row is not an image"),
        (CLEAN + ",normal,9,\n", {}, "line 5: no file"),
        (CLEAN + "scans/a.png,covid,007,PA\n", {}, "scans/a.png is listed more than once, with the label"),
        (CLEAN + "x,y.png,normal,9,PA\n", {}, "line 5: 5 cells"),
        (CLEAN + '"x.png,normal,9,PA\ny.png,normal,9,PA\n', {}, "line 5: a quotation mark"),
        (CLEAN + '"x.png,normal,9,PA\n"y.png",normal,9,PA\n', {}, "line 5: a quotation mark"),
        (CLEAN + 'x.png,normal,9,"PA', {}, "line 5: a quotation mark"),
        (CLEAN.replace("007", "1.23457E+11"), {}, "line 2: a spreadsheet has rounded"),
        ("file,label,Label\nscans/a.png,normal,covid\n", {}, "two different columns"),
        ("id,file\n1,scans/a.png\n1,scans/d.png\n", {}, "--patient-column id"),
        ("file\nelsewhere/x.png\n", {}, "(?s)elsewhere/x.png.*--root"),
        ("file,label\nscans/a.png,gesünder\n".encode("cp1252"), {}, "UTF-8"),
        (CLEAN.encode("utf-16"), {}, "UTF-8"),
    ],
)
def test_a_doubtful_table_is_refused_with_the_cause(read, text, options, message):
    with pytest.raises(InputError, match=message):
        read(text, **options)


def test_the_real_table(shared):
    manifest = scan("table", None, manifest=shared / "data/cxr3/labels.csv", source_column="origin").manifest

    assert manifest.groupby("label")["patient_id"].nunique().to_dict() == {
        "normal": 141,
        "pneumonia": 144,
        "covid19": 113,
    }
    assert (len(manifest), manifest["source"].nunique()) == (582, 2)
    assert manifest["origin"].str.lower().equals(manifest["source"])
