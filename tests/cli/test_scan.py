import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from cxrprep.cli.prep import main
from cxrprep.pipeline.sources import SOURCES
from tests.dicom_files import write_dicom
from tests.pipeline.sources.test_bimcv import name, pairs
from tests.pipeline.sources.trees import PIXELS, archive, put


def cxrprep(*words):
    return CliRunner().invoke(main, list(map(str, words)))


def own_files(root):
    put(root, ["train/normal/=cmd, 'a'.png", "test/covid/images/1.png", "test/covid/masks/1.png", "-1.png"])
    write_dicom(root / "train/covid/stack", np.stack([PIXELS, PIXELS]), PatientID="4711")
    put(root, {"overrides.csv": "path,invert,window\n-1.png,yes,-600/1500\n"})


def packed(root):
    archive(put(root, pairs(name(1))) / "partaa.tar.gz", pairs(name(2), name(3), top="./"))


def listed(root):
    put(put(root, ["train/a.png"]), {"train.txt": "1 a.png normal rsna\nCOVID 1 lost.png positive sirm\n"})


@pytest.mark.parametrize(("source", "make"), [("folder", own_files), ("bimcv", packed), ("covidx", listed)])
def test_a_manifest_given_back_as_a_table_is_the_same(tmp_path, source, make):
    make(tmp_path / "data")
    first = cxrprep("scan", "--source", source, "--root", tmp_path / "data")
    put(tmp_path, {"manifest.csv": first.stdout})

    again = cxrprep(
        "scan", "--source", "table", "--root", tmp_path / "data", "--manifest", tmp_path / "manifest.csv"
    )

    assert first.stdout.startswith("id,path,source,patient_id,label,view")
    assert (again.exit_code, again.stdout) == (0, first.stdout)


def test_a_scan_shows_classes_missing_files_and_mixed_modalities(tmp_path):
    for path, modality in {"a.dcm": "CR", "b.dcm": "DX", "c.dcm": "CT"}.items():
        write_dicom(tmp_path / path, PIXELS, Modality=modality)
    put(tmp_path, {"t.csv": "file,label\na.dcm,normal\nb.dcm,normal\nc.dcm,covid\nlost.dcm,\n"})

    said = cxrprep("scan", "--source", "table", "--manifest", tmp_path / "t.csv").stderr

    assert "Class normal: 2 images, such as a.dcm." in said
    assert "Class covid19: 1 image, such as c.dcm." in said
    assert "Missing: 1 file, such as lost.dcm." in said
    assert "mixed: 2 X-ray, 1 CT, such as c.dcm." in said


def test_the_root_defaults_to_the_data_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CXRPREP_DATA", str(put(tmp_path, {"folder/0/a.png": b"", "folder/README": ""})))

    assert cxrprep("scan", "--source", "folder", "--label-map", "0=normal").stdout.endswith(
        ",folder,,normal,\n"
    )
    assert cxrprep("scan", "--source", "folder", "--left-out").stdout == "path,reason\nREADME,not an image\n"


@pytest.mark.parametrize("source", [name for name, entry in SOURCES.items() if entry.download])
@pytest.mark.parametrize("root", ["absent", "other"])
def test_a_wrong_root_gives_the_tree_and_the_download(tmp_path, source, root):
    put(tmp_path, ["other/holiday/beach.png"])

    result = cxrprep("scan", "--source", source, "--root", tmp_path / root)

    assert result.exit_code == 1
    assert SOURCES[source].download in result.stderr
    assert all(line in result.stderr for line in SOURCES[source].tree.splitlines())


def test_scanning_pictures_imports_no_image_library(tmp_path):
    code = (
        "import sys; from cxrprep.pipeline.inputs.datasets import scan_source; scan_source('folder', sys.argv[1]);"
        "print(*{'pydicom', 'cv2', 'scipy', 'sklearn', 'joblib', 'openpyxl', 'zarr'} & set(sys.modules))"
    )

    assert not subprocess.check_output([sys.executable, "-c", code, put(tmp_path, ["normal/a.png"])]).strip()
