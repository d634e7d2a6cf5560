"""Sex, age, view and manufacturer, from real files. All the people are made up."""

import gzip
import json

import pytest
from PIL import Image

from tests.pipeline.scan.test_patients import scanned
from tests.pipeline.sources.trees import scan

TRAITS = ["sex", "age", "view", "manufacturer"]


def test_headers_fill_what_the_table_leaves_open(tmp_path):
    header = {"PatientSex": "F", "PatientAge": "030M", "ViewPosition": "AP", "Manufacturer": "Acme"}
    rows = [
        header,
        header | {"gender": "Male", "age": "97", "view": "PA", "manufacturer": "Other"},
        header | {"gender": "unknown", "age": "N/A"},
        {"PatientAge": "000Y", "PatientBirthDate": "19510607", "StudyDate": "20200606"},
        {"PatientAge": "093Y", "PatientSex": "O"},
    ]

    assert scanned(tmp_path, rows).manifest[TRAITS].to_numpy().tolist() == [
        ["female", "2", "ap", "Acme"],
        ["male", "90+", "pa", "Other"],
        ["female", "2", "ap", "Acme"],
        ["", "68", "", ""],
        ["other", "90+", "", ""],
    ]


def test_no_date_and_no_great_age_is_remembered(tmp_path):
    rows = [{"PatientBirthDate": "19210607", "StudyDate": "20200606"}, {"PatientAge": "097Y"}]

    scanned(tmp_path / "data", rows, memo=tmp_path / "memo")

    (memo,) = (gzip.decompress(file.read_bytes()).decode() for file in (tmp_path / "memo").glob("contents*"))
    assert memo.count('"90+"') == 2
    assert not any(text in memo for text in ("19210607", "20200606", '"98"', '"97"', "097Y"))


def test_a_sidecar_gives_them_too(tmp_path):
    values = {
        "00280004": "MONOCHROME2",
        "00100040": "M",
        "00101010": "061Y",
        "00185101": "PA",
        "00080070": "Acme",
    }
    sidecar = json.dumps({tag: {"vr": "CS", "Value": [value]} for tag, value in values.items()})
    for name, text in {"whole": sidecar, "cut": sidecar[:70]}.items():
        Image.new("L", (8, 8)).save(tmp_path / f"{name}.png")
        (tmp_path / f"{name}.json").write_text(text)

    manifest = scan("folder", tmp_path, unlabelled=True).manifest.set_index("path")

    assert manifest.loc["whole.png", TRAITS].tolist() == ["male", "61", "pa", "Acme"]
    assert manifest.loc["cut.png", [*TRAITS, "sidecar"]].tolist() == ["", "", "", "", "cut.json"]


@pytest.mark.parametrize("keep", [(), ("Age",)])
def test_columns_of_sites_are_kept_and_those_of_people_are_not(tmp_path, keep):
    names = [f"{n}.png" for n in range(8)]
    for name in names:
        Image.new("L", (8, 8)).save(tmp_path / name)
    lines = [f"{name},normal,95,St {n % 2},X{n % 3},H{n},{n % 2}" for n, name in enumerate(names)]
    header = "file,label,Age,Hospital Name,ScannerModel,hospital_id,died_in_hospital"
    (tmp_path / "t.csv").write_text("\n".join([header, *lines]))

    manifest = scan("table", tmp_path, manifest=tmp_path / "t.csv", keep_columns=keep).manifest

    assert list(manifest.columns[6:]) == ["Hospital Name", "ScannerModel", "age"]
    assert set(manifest["age"]) == {"90+"}
