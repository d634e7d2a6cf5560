import numpy as np
import pytest
from PIL import Image

from cxrprep.manifests.errors import InputError
from cxrprep.manifests.patients import patient_groups
from tests.pipeline.sources.trees import column, put, reasons, scan


def gif(path, frames, milliseconds):
    path.parent.mkdir(parents=True, exist_ok=True)
    first, *rest = (Image.fromarray(np.full((8, 8), 2 * n, np.uint8)) for n in range(frames))
    first.save(path, save_all=True, append_images=rest, duration=milliseconds)


def frames(found):
    return {path.rpartition("/")[2]: rows.tolist() for path, rows in found.manifest.groupby("path")["frame"]}


def test_frames_classes_and_patients(tmp_path):
    videos = tmp_path / "data/pocus_videos/convex"
    gif(videos / "Cov-a+(1).gif", 10, 100)
    gif(videos / "pneu_long.gif", 100, 100)
    gif(videos / "Reg_slow.gif", 3, 1000)
    put(videos, {"Vir_flu.mp4": b"", "Cov_broken.mp4": b"", "../linear/Cov_b.mp4": b""})
    put(tmp_path, ["data/pocus_images/convex/Reg_still.png"])
    with pytest.raises(InputError, match=r"dataset_metadata\.csv"):
        scan("pocus", tmp_path)
    table = "Filename,Lung Severity Score,Patient ID / Name\nCov-a+(1),2,7\nReg_still,0,7\npneu_long,1,8\n"

    found = scan("pocus", put(tmp_path, {"data/dataset_metadata.csv": table}))

    assert frames(found) == {
        "Cov-a+(1).gif": ["0", "3", "6", "9"],
        "pneu_long.gif": [str(3 * n) for n in range(30)],
        "Reg_slow.gif": ["0", "1", "2"],
        "Cov_broken.mp4": [""],
        "Reg_still.png": [""],
    }
    assert set(found.manifest.query("patient_id == '7'")["label"]) == {"covid19", "normal"}
    assert column(found, "label", by="patient_id")["8"] == "pneumonia"
    assert set(reasons(found).values()) == {"not a convex probe", "another viral pneumonia"}


def test_the_real_videos(shared):
    counts = {name: len(rows) for name, rows in frames(scan("pocus", shared / "data/pocus")).items()}

    assert len(counts) == 17 + 7
    assert counts["Cov-Atlas+(45).gif"] == 7
    assert counts["Pneu_northumbria_0409_set1_vid1.avi"] == 13
    assert counts["Reg_pat1Image_133232.mpeg"] == 25
    assert counts["pneu-radiopaeda.mp4"] == 23


def test_every_real_name(shared, tmp_path):
    put(tmp_path, dict.fromkeys((shared / "data/pocus/upstream_files.txt").read_text().splitlines(), b""))

    manifest = scan("pocus", tmp_path, manifest=shared / "data/pocus/dataset_metadata.csv").manifest

    videos = manifest[manifest["path"].str.startswith("pocus_videos")]
    assert videos["label"].value_counts().to_dict() == {"covid19": 30, "pneumonia": 36, "normal": 56}
    assert len(manifest) - len(videos) == 29
    assert len(set(patient_groups(videos))) == 57
