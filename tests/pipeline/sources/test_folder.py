import gzip

import pandas as pd
import pytest
from PIL import Image

from cxrprep.cache.outputs import RUN
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.patients import patient_groups
from tests.dicom_files import write_dicom
from tests.pipeline.sources.trees import PIXELS, column, png, put, reasons, scan, sidecar


@pytest.mark.parametrize(
    "labels",
    [
        {"COVID/a.png": "covid19", "non-COVID/a.png": "non-covid", "No Finding/p1/visit/a.png": "normal"},
        {"a.png": "", "b.JPG": ""},
        {"images/a.png": ""},
        {"covid/p1/a.png": "covid19", "covid/p2/a.png": "covid19"},
        {"chest_xray/NORMAL/a.png": "normal", "chest_xray/effusion/a.png": "effusion"},
        {"train/normal/a.png": "normal", "test/covid/a.png": "covid19", "test/a.png": ""},
    ],
)
def test_sub_folders_are_classes(tmp_path, labels):
    assert column(scan("folder", put(tmp_path, list(labels))), "label") == labels
    assert set(scan("folder", tmp_path, unlabelled=True).manifest["label"]) == {""}


def test_a_level_of_parts_becomes_the_split_column(tmp_path):
    parts = {
        "x/Train/normal/a.png": "train",
        "x/val/normal/a.png": "validation",
        "x/covid/test/a.png": "test",
    }

    assert column(scan("folder", put(tmp_path, list(parts))), "split") == parts


def test_files_are_known_by_content_and_a_broken_image_keeps_its_row(tmp_path):
    write_dicom(tmp_path / "1.2.840.113", PIXELS)
    write_dicom(tmp_path / "report.dcm", PIXELS, Modality="SR")
    Image.fromarray(PIXELS).save(
        tmp_path / "stack.tif", save_all=True, append_images=[Image.fromarray(PIXELS)]
    )
    put(
        tmp_path,
        {"IM1": png(), "empty.dcm": b"", "half.png": png()[:40], "notes.txt": "x", "program.exe": "MZ"},
    )
    put(tmp_path, ["._half.png", "__MACOSX/a.png", "run/figures/a.png", f"run/{RUN.marker}"])
    (tmp_path / "loop").symlink_to(tmp_path)

    found = scan("folder", tmp_path)

    assert found.manifest["id"].tolist() == [
        "1.2.840.113",
        "IM1",
        "empty.dcm",
        "half.png",
        "stack.tif#0",
        "stack.tif#1",
    ]
    assert set(reasons(found)) == {"notes.txt", "program.exe", "report.dcm"}


def test_header_ids_are_pseudonyms_that_hold_across_datasets_and_never_enter_the_cache(tmp_path):
    for path, patient in {"one/a.dcm": "MRN4711", "one/b.dcm": "MRN4712", "two/c.png": "MRN4711"}.items():
        write_dicom(tmp_path / path, PIXELS, PatientID=patient, PatientName="Meier^Anna", ViewPosition="PA")

    one, two = (scan("folder", tmp_path / name, memo=tmp_path / "memo").manifest for name in ("one", "two"))

    assert one["patient_id"][0] == two["patient_id"][0] != one["patient_id"][1]
    assert set(one["view"]) == {"pa"}
    kept = one.to_csv() + "".join(
        gzip.decompress(p.read_bytes()).decode() for p in (tmp_path / "memo").iterdir()
    )
    assert "MRN" not in kept.upper()
    assert "MEIER" not in kept.upper()


def test_the_key_is_made_once_and_two_keys_are_not_pooled(tmp_path, monkeypatch):
    write_dicom(tmp_path / "data/a.dcm", PIXELS, PatientID="4711")
    monkeypatch.delenv("CXRPREP_KEY", raising=False)

    def under(home):
        monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / home))
        return scan("folder", tmp_path / "data", memo=tmp_path / "memo").manifest

    assert under("mine").equals(under("mine"))
    assert (tmp_path / "mine/cxrprep/key").stat().st_mode & 0o077 == 0
    with pytest.raises(InputError, match="different keys"):
        patient_groups(pd.concat([under("mine"), under("yours")]))


def test_an_anonymisers_one_id_for_all_falls_back_to_the_study(tmp_path):
    for name, study in {"a": "1.1", "b": "1.1", "c": "1.2"}.items():
        write_dicom(tmp_path / f"{name}.dcm", PIXELS, PatientID="Anonymous", StudyInstanceUID=study)

    assert patient_groups(scan("folder", tmp_path).manifest).tolist() == [0, 0, 1]


def test_a_pattern_finds_patients_or_names_the_path_it_misses(tmp_path):
    put(tmp_path, ["normal/007_a.png", "covid/007_b.png"])
    assert set(scan("folder", tmp_path, patient_pattern=r"/(\d+)_").manifest["patient_id"]) == {"007"}

    with pytest.raises(InputError, match=r"covid/x\.png"):
        scan("folder", put(tmp_path, ["covid/x.png"]), patient_pattern=r"/(\d+)_")


def test_a_table_beside_the_images_gives_patients(tmp_path):
    put(tmp_path, ["normal/a.png", "covid/b.png"])
    put(
        tmp_path,
        {"list.csv": "Image;Patient ID;Label;Name\na;007;0;Meier\nB.PNG;8;1;Li\n", "other.csv": "x,y\n1,2\n"},
    )

    assert scan("folder", tmp_path).manifest.iloc[:, 3:].to_numpy().tolist() == [
        ["8", "covid19", ""],
        ["007", "normal", ""],
    ]
    with pytest.raises(InputError, match="against its folder"):
        scan("folder", put(tmp_path, {"list.csv": "file,label\na.png,covid\n"}))
    assert set(scan("folder", tmp_path, label_column="label").manifest["label"]) == {"covid19"}


def test_dicom_json_beside_a_png_is_its_sidecar(tmp_path):
    put(
        put(tmp_path, ["a.png", "b.png", "c.png"]),
        {"a.json": sidecar("MONOCHROME1"), "b.json": '{"boxes": []}'},
    )
    expected = {"a.png": "a.json", "b.png": "", "c.png": ""}

    assert column(scan("folder", tmp_path), "sidecar") == expected
    table = put(tmp_path, {"t.csv": "file\na.png\nb.png\nc.png\n"}) / "t.csv"
    assert column(scan("table", None, manifest=table), "sidecar") == expected


def test_a_draft_of_overrides_beside_the_images_changes_nothing(tmp_path):
    put(put(tmp_path, ["a.png"]), {"draft.csv": "path,label,invert\na.png,normal,yes\n"})

    assert "invert" not in scan("folder", tmp_path).manifest


def test_masks_are_paired_and_are_not_images(tmp_path):
    masks = {"COVID/images/1.png": "COVID/masks/1.png", "Normal/images/1.png": "Normal/masks/1.png"}
    put(tmp_path, [*masks, *masks.values(), "Pneumonia/images/1.png"])

    assert column(scan("folder", tmp_path), "mask") == {**masks, "Pneumonia/images/1.png": ""}


def test_a_folder_of_masks_is_matched_by_name_and_never_by_guess(tmp_path):
    put(
        tmp_path,
        ["data/normal/a.jpg", "data/normal/1.png", "data/covid/1.png", "lungs/a_mask.png", "lungs/1.png"],
    )

    found = scan("folder", tmp_path / "data", masks=tmp_path / "lungs")

    assert column(found, "mask") == {
        "normal/a.jpg": "../lungs/a_mask.png",
        "normal/1.png": "",
        "covid/1.png": "",
    }


def test_the_real_ct_slices(shared):
    labels = scan("folder", shared / "data/ct2").manifest["label"]

    assert labels.value_counts().to_dict() == {"covid19": 320, "non-covid": 320}
