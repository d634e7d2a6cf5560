"""What every adapter must do. A new entry of `SOURCES` needs a sample tree here."""

import pytest

from cxrprep.cache import open_dataset
from cxrprep.manifests.columns import FINDINGS, REQUIRED
from cxrprep.pipeline.build import build
from cxrprep.pipeline.inputs.datasets import scan_source
from cxrprep.pipeline.scan.options import ScanOptions
from cxrprep.pipeline.sources import SOURCES, demo
from tests.dicom_files import write_dicom
from tests.folders import SIZE, small_job
from tests.pipeline.sources import releases
from tests.pipeline.sources.releases import films
from tests.pipeline.sources.test_bimcv import name, pairs
from tests.pipeline.sources.trees import PIXELS, archive, put


def bimcv(root):
    files = pairs(name(1), name(2), name(3))
    put(root, {path: data for path, data in files.items() if path.startswith(name(1))})
    archive(
        root / "partaa.tar.gz", {path: data for path, data in files.items() if not path.startswith(name(1))}
    )


def covidx(root):
    lists = {"train.txt": "1 a.png normal rsna\n2 b.png COVID-19 sirm\n", "test.txt": "3 c.png normal rsna\n"}
    films(root, ["train/a.png", "train/b.png", "test/c.png"], lists)


def tcia(patient):
    def write(root):
        for number in range(3):
            tags = {
                "PatientID": f"{patient}{number}",
                "StudyInstanceUID": f"1.2.{number}",
                "ViewPosition": "AP",
            }
            write_dicom(root / f"{patient}{number}/study/series/1-1.dcm", PIXELS // (number + 1), **tags)

    return write


def ir(root):
    films(root, ["png/a.png", "png/b.png", "png/c.png"], {"data.csv": "patient_id,image_id\n1,a\n1,b\n2,c\n"})


def pocus(root):
    stills = [f"pocus_images/convex/{still}.png" for still in ("Cov_a", "Pneu_b", "Reg_c")]
    films(root, stills, {"dataset_metadata.csv": "Filename,Patient ID / Name\nCov_a,1\nPneu_b,2\nReg_c,3\n"})


def chexpert(root):
    paths = [f"train/patient{number}/study1/view1_frontal.jpg" for number in range(3)]
    lines = [",".join(["Path", *FINDINGS]), *(path + ",1" * len(FINDINGS) for path in paths)]
    films(root, paths, {"train.csv": "\n".join(lines)})


def folder(root):
    films(root, ["normal/a.png", "normal/b.png", "covid/c.png"])


def table(root):
    films(
        root,
        ["a.png", "b.png", "c.png"],
        {"list.csv": "file,label\na.png,normal\nb.png,normal\nc.png,covid\n"},
    )
    return ScanOptions(manifest=root / "list.csv")


SAMPLES = {
    "bimcv": bimcv,
    "covidx": covidx,
    "ar": tcia("COVID-19-AR-1"),
    "ricord": tcia("MIDRC-RICORD-1C-SITE2-1"),
    "ir": ir,
    "sbu": tcia("A00000"),
    "pocus": pocus,
    "chexpert": chexpert,
    "nih": releases.nih,
    "rsna": releases.rsna,
    "kermany": releases.kermany,
    "mimic": releases.mimic,
    "padchest": releases.padchest,
    "vindr": releases.vindr,
    "folder": folder,
    "table": table,
    "demo": lambda root: None,
}
"""Each writes three images under a root, and returns the options that they need, if any."""


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


@pytest.mark.parametrize("source", SOURCES)
def test_an_adapter_finds_its_sample_and_a_build_caches_it_once(tmp_path, monkeypatch, source):
    monkeypatch.setattr(demo, "PATIENTS", 1)
    root = tmp_path / "data"
    options = SAMPLES[source](root) or ScanOptions()
    job = small_job(root, tmp_path / "cache", source=source, scan=options)

    manifest = scan_source(source, root, options).manifest
    before = contents(root)
    first, second = build(job), build(job)

    assert (len(manifest), manifest["id"].nunique()) == (3, 3)
    assert list(manifest.columns[: len(REQUIRED)]) == list(REQUIRED)
    assert all(isinstance(cell, str) for cell in manifest.to_numpy().flat)
    assert all(root / path in before for path in manifest["path"])
    assert (first.failed, first.computed, second.computed) == ([], 3, 0)
    data = open_dataset(job.cache, "own")
    assert data.manifest["id"].tolist() == manifest["id"].tolist()
    assert data["cxr"][:].shape == (3, SIZE, SIZE)
    assert contents(root) == before
