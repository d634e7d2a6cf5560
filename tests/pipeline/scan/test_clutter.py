import numpy as np
import pytest
from pydicom import uid

from tests.dicom_files import write_dicom
from tests.pipeline.sources.trees import PIXELS, column, film, put, reasons, scan

CAPTURE = {"SOPClassUID": uid.SecondaryCaptureImageStorage}
TEXT = np.eye(8, dtype=np.uint16) * 255


def test_a_disc_gives_its_films_only(tmp_path):
    disc = tmp_path / "covid/disc"
    write_dicom(disc / "A1/FILM", PIXELS)
    write_dicom(disc / "A1/CAPTURED", PIXELS, ImageType=["DERIVED", "SECONDARY", "SCREEN SAVE"], **CAPTURE)
    write_dicom(disc / "A1/LOWDOSE", PIXELS, SeriesDescription="Low dose chest")
    write_dicom(disc / "A2/DOSE", PIXELS, SeriesDescription="Dose Report", **CAPTURE)
    write_dicom(disc / "A2/DOSIS", TEXT, SeriesDescription="Dosisbericht", **CAPTURE)
    write_dicom(disc / "A2/FORM", PIXELS, ConversionType="SD", **CAPTURE)
    write_dicom(disc / "A2/UNTITLED", TEXT, Modality="OT", **CAPTURE)
    write_dicom(disc / "A3/ECG", PIXELS, Modality="ECG")
    put(disc, {"DICOMDIR": b"", "run.exe": "MZ"})
    put(disc, ["IHE_PDI/1.jpg", "Weasis/splash.png", "clinic.png"])

    found = scan("folder", tmp_path)

    assert column(found, "label") == {
        f"covid/disc/A1/{name}": "covid19" for name in ("CAPTURED", "FILM", "LOWDOSE")
    }
    assert reasons(found)["covid/disc/A2/DOSIS"] == "a dose screen or a scanned page"
    assert len(reasons(found)) == 10
    assert "covid/disc/A2/FORM" in column(scan("folder", tmp_path, all_images=True), "label")


@pytest.mark.parametrize(
    "extra", ["normal/a.jpg", "thumbnails/b.png", "normal/a_thumb.png", "CDViewer/x/open.bmp"]
)
def test_previews_and_viewers_are_left_out(tmp_path, extra):
    write_dicom(put(tmp_path, [extra, "normal/silicone.png"]) / "normal/a.dcm", PIXELS)

    assert list(reasons(scan("folder", tmp_path))) == [extra]


def test_a_set_of_thumbnails_is_a_set(tmp_path):
    assert len(scan("folder", put(tmp_path, ["thumbnails/a.png", "thumbnails/b.png"])).manifest) == 2


def test_a_download_that_holds_itself_counts_each_image_once(tmp_path):
    files = {"train/NORMAL/a.png": film(0), "test/PNEUMONIA/b.png": film(1)}
    put(put(tmp_path, files) / "chest_xray", {**files, "train/NORMAL/a.png": film(2)})
    put(tmp_path, {"t.csv": "file,patient_id\nchest_xray/test/PNEUMONIA/b.png,7\n"})

    assert column(scan("folder", tmp_path), "patient_id") == {
        "train/NORMAL/a.png": "",
        "chest_xray/train/NORMAL/a.png": "",
        "test/PNEUMONIA/b.png": "7",
    }


def test_a_copy_in_another_class_or_part_is_kept_for_the_split_to_see(tmp_path):
    assert len(scan("folder", put(tmp_path, ["a.png", "normal/a.png", "test/normal/a.png"])).manifest) == 3
