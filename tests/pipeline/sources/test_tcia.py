import pandas as pd
import pytest
from pydicom import Dataset

from cxrprep.manifests.errors import InputError
from cxrprep.pipeline.readers import dicom_header
from cxrprep.pipeline.sources import tcia
from tests.dicom_files import write_dicom
from tests.pipeline.sources.trees import PIXELS, column, put, reasons, scan

SBU = "manifest-1628608914773/COVID-19-NY-SBU"


def film(root, path, patient="A000001", study=1, series=1, **tags):
    tags = {"BodyPartExamined": "CHEST", "SeriesDescription": "AP", "SeriesNumber": series, **tags}
    uids = {"StudyInstanceUID": f"1.2.{study}", "SeriesInstanceUID": f"1.2.{study}.{series}"}
    return write_dicom(root / path, PIXELS, PatientID=patient, ImageComments=path, **uids, **tags)


@pytest.fixture
def opened(monkeypatch):
    paths, read = [], dicom_header.read_header
    monkeypatch.setattr(
        dicom_header, "read_header", lambda path, keys: paths.append(path) or read(path, keys)
    )
    return paths


def test_sbu_gives_one_chest_frontal_a_study(tmp_path):
    film(tmp_path, f"{SBU}/A000001/s1/10.000000-AP-1/1-1.dcm", series=10)
    film(tmp_path, f"{SBU}/A000001/s1/3.000000-AP-2/1-1.dcm", series=3)
    film(tmp_path, f"{SBU}/A000001/s1/2.000000-AP-3/1-1.dcm", series=2, ReferencedImageSequence=[Dataset()])
    film(tmp_path, f"{SBU}/A000001/s2/1.000000-LATERAL-4/1-1.dcm", study=2, SeriesDescription="LATERAL")
    film(tmp_path, f"{SBU}/A000001/s2/2.000000-PA-5/1-1.dcm", study=2, series=2, SeriesDescription="PA")
    film(tmp_path, f"{SBU}/A000001/s3/1.000000-AP-6/1-1.dcm", study=3, BodyPartExamined="KIDNEY")

    found = scan("sbu", tmp_path)

    assert column(found, "view") == {
        f"{SBU}/A000001/s1/3.000000-AP-2/1-1.dcm": "ap",
        f"{SBU}/A000001/s2/2.000000-PA-5/1-1.dcm": "pa",
    }
    assert set(found.manifest["patient_id"] + found.manifest["label"]) == {"A000001covid19"}
    assert len(found.left_out) == 4
    assert len(scan("sbu", tmp_path, all_images=True).manifest) == 6


@pytest.mark.parametrize(("layout", "most"), [("retriever", 3), ("indexed", 0), ("idc", 0)])
def test_ct_is_skipped_without_opening_each_file(tmp_path, opened, layout, most):
    idc = "covid_19_ny_sbu/A000001/1.2.2/CT_1.3.6.1.4.1.14519"
    folder = idc if layout == "idc" else f"{SBU}/A000001/s2/2.000000-LUNG-1"
    film(tmp_path, f"{SBU}/A000001/s1/1.000000-AP-1/1-1.dcm")
    for number in range(12):
        film(tmp_path, f"{folder}/1-{number:02}.dcm", study=2, Modality="CT")
    if layout == "indexed":
        index = "Modality,File Location\nCT,.\\COVID-19-NY-SBU\\A000001\\s2\\2.000000-LUNG-1\nCR,./gone\n"
        put(tmp_path, {"manifest-1628608914773/metadata.csv": index})

    found = scan("sbu", tmp_path)

    assert len(found.manifest) == 1
    assert len(opened) == 1 + most
    assert reasons(found) == {f"{folder}/": "CT, not a radiograph"}
    assert any("Did not find" in note for note in found.notes) == (layout == "indexed")


def test_a_radiograph_in_a_flattened_folder_of_ct_is_found(tmp_path):
    for number in range(8):
        film(tmp_path, f"{number}.dcm", series=number + 1, Modality="DX" if number == 2 else "CT")

    assert scan("sbu", tmp_path).manifest["path"].tolist() == ["2.dcm"]


def test_only_changed_files_are_read_again(tmp_path, opened):
    root, memo = tmp_path / "data", tmp_path / "memo"
    for study in (1, 2, 3):
        film(root, f"A000001/{study}/1-1.dcm", study=study)
    first = scan("sbu", root, memo=memo)
    opened.clear()

    assert scan("sbu", root, memo=memo).manifest.equals(first.manifest)
    assert not opened
    changed = film(root, "A000001/2/1-1.dcm", study=2, ViewPosition="LL")
    assert len(scan("sbu", root, memo=memo).manifest) == 2
    assert opened == [changed]


def test_ricord_ignores_the_body_part_and_reads_the_view_position(tmp_path):
    patient = "MIDRC-RICORD-1C-SITE2-000244"
    film(tmp_path, "a/1-1.dcm", patient, BodyPartExamined="ABDOMEN", SeriesDescription=None)
    film(tmp_path, "a/1-2.dcm", patient, SeriesDescription=None)
    film(tmp_path, "b/1-1.dcm", patient, series=2, SeriesDescription=None, ViewPosition="LL")

    found = scan("1c", tmp_path)

    assert (found.source, reasons(found)) == ("ricord", {"b/1-1.dcm": "lateral"})
    assert column(found, "source") == {"a/1-1.dcm": "ricord", "a/1-2.dcm": "ricord"}


@pytest.mark.parametrize("kept", [0, 150, 400])
def test_a_damaged_file_stays_for_the_build_to_fail(tmp_path, kept):
    path = film(tmp_path, "COVID-19-AR-16406559/s/1/1-1.dcm", "COVID-19-AR-16406559")
    path.write_bytes(path.read_bytes()[:kept])

    assert scan("ar", tmp_path).manifest["patient_id"].tolist() == ["COVID-19-AR-16406559"]


def test_other_peoples_files_are_not_called_covid(tmp_path):
    film(tmp_path, "ward/1.dcm", "MRN-4711")

    with pytest.raises(InputError, match=r"(?s)not a patient of COVID-19-AR.*cancerimagingarchive"):
        scan("ar", tmp_path)


def test_a_second_download_counts_once_and_a_list_overrides_the_rules(tmp_path):
    lateral = film(tmp_path, "one/lateral.dcm", ViewPosition="LL")
    frontal = film(tmp_path, "one/frontal.dcm", study=2)
    put(tmp_path, {"two/copy.dcm": frontal.read_bytes(), "list.csv": f"path\none/{lateral.name}\n"})

    assert scan("sbu", tmp_path).manifest["path"].tolist() == ["one/frontal.dcm"]
    assert column(scan("sbu", tmp_path, manifest=tmp_path / "list.csv"), "view") == {
        "one/lateral.dcm": "lateral"
    }


@pytest.mark.parametrize(
    ("collection", "table", "radiographs", "kept"),
    [
        (tcia.AR, "covid_19_ar.csv", 262, 250),
        (tcia.RICORD, "midrc_ricord_1c.csv", 1257, 1252),
        (
            tcia.SBU,
            "covid_19_ny_sbu.csv.gz",
            14132,
            6548,
        ),  # 6,550 by body part, less 2 described as abdominal.
    ],
)
def test_the_rules_on_every_real_series(shared, collection, table, radiographs, kept):
    series = pd.read_csv(shared / "data/tcia/series" / table, dtype=str, keep_default_na=False)
    absent = {"ViewPosition": "", "ReferencedImageSequence": "", "InstanceNumber": "1"}
    headers = {
        f"{row['SeriesInstanceUID']}/{n}": row
        | absent
        | {"SOPInstanceUID": f"{row['SeriesInstanceUID']}.{n}"}
        for row in series[series["Modality"].isin(["CR", "DX"])].to_dict("records")
        for n in range(int(row["instanceCount"]))
    }

    assert series["PatientID"].str.fullmatch(collection.patient).all()
    assert (len(headers), len(headers) - len(tcia.rejections(collection, headers))) == (radiographs, kept)
