from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold, cross_val_score

from cxrprep.manifests.errors import InputError
from cxrprep.pipeline import read_image
from cxrprep.pipeline.inputs.datasets import scan_source
from cxrprep.pipeline.resize import resize
from cxrprep.pipeline.sources import demo


def contents(root):
    return {path.relative_to(root): path.read_bytes() for path in root.rglob("*") if path.is_file()}


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(demo, "PATIENTS", 3)


def test_the_classes_can_be_learnt_across_patients_and_kinds_of_file(tmp_path):
    manifest = scan_source("demo", tmp_path / "new" / "demo").manifest
    images = [
        resize(read_image(tmp_path / "new" / "demo" / path), (16, 16)).ravel() for path in manifest["path"]
    ]

    scores = cross_val_score(
        LogisticRegression(C=10),
        np.array(images),
        manifest["label"],
        groups=manifest["patient_id"],
        cv=StratifiedGroupKFold(3),
    )

    assert set(manifest.groupby("patient_id").size()) == {3}
    assert manifest.groupby([manifest["path"].str[-3:], "label"]).size().tolist() == [36] * 3 + [24] * 3
    assert scores.mean() > 0.9


@pytest.mark.usefixtures("small")
def test_jobs_that_start_together_write_the_same_files_as_one(tmp_path):
    scan_source("demo", tmp_path / "alone")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: scan_source("demo", tmp_path / "together"), range(4)))

    assert contents(tmp_path / "together") == contents(tmp_path / "alone")


@pytest.mark.usefixtures("small")
def test_an_unfinished_demo_is_finished_and_the_rest_left_alone(tmp_path):
    lost, kept = (tmp_path / path for path in scan_source("demo", tmp_path).manifest["path"][:2])
    before, written = contents(tmp_path), kept.stat().st_mtime_ns
    lost.unlink()

    scan_source("demo", tmp_path)

    assert contents(tmp_path) == before
    assert kept.stat().st_mtime_ns == written


def test_a_folder_of_other_files_is_not_written_to(tmp_path):
    (tmp_path / "chest.png").write_bytes(b"mine")

    with pytest.raises(InputError, match="holds other files"):
        scan_source("demo", tmp_path)

    assert [path.name for path in tmp_path.iterdir()] == ["chest.png"]
