"""RSNA, and its overlaps: it is drawn from NIH, and COVIDx from it."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from cxrprep.cache import open_dataset
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.patients import has_patient_id, patient_groups
from cxrprep.pipeline.build import build
from cxrprep.pipeline.sources.rsna import MAPPING
from cxrprep.train.audit.patients import patients_of
from tests.dicom_files import write_dicom
from tests.folders import small_job
from tests.pipeline.sources import releases
from tests.pipeline.sources.releases import EXAMS
from tests.pipeline.sources.trees import put, scan
from tests.sketches import chests, jpeg


@pytest.fixture
def roots(tmp_path):
    releases.nih(tmp_path / "nih")
    releases.rsna(tmp_path / "rsna")
    lists = {
        "train.txt": f"{EXAMS[0]} a.png normal\n{EXAMS[2]} b.png pneumonia rnsa\n00000013 c.png COVID-19 sirm"
    }
    releases.films(tmp_path / "covidx", ["train/a.png", "train/b.png", "train/c.png"], lists)
    return tmp_path


def pooled_groups(roots, *sources):
    pool = pd.concat([scan(name, roots / name).manifest.assign(dataset=name) for name in sources]).fillna("")
    return pd.factorize(patient_groups(pool))[0].tolist()


def test_an_exam_has_its_class_findings_and_header_but_no_patient(roots):
    found = scan("rsna", roots / "rsna")

    assert found.manifest[["label", "no_finding", "pneumonia", "sex", "age", "view"]].to_numpy().tolist() == [
        ["normal", "1", "0", "female", "40", "pa"],
        ["pneumonia", "0", "1", "male", "41", "pa"],
        ["other", "0", "0", "female", "42", "pa"],
    ]
    assert not has_patient_id(found.manifest).any()
    assert any(MAPPING in note for note in found.notes)


def test_covidx_meets_rsna_by_the_exam(roots):
    assert pooled_groups(roots, "rsna", "covidx") == [0, 1, 2, 0, 2, 3]


def test_the_mapping_joins_all_three_by_the_nih_patient(roots):
    releases.rsna_mapping(roots / "rsna")
    assert pooled_groups(roots, "nih", "rsna", "covidx") == [0, 0, 1, 0, 2, 2, 0, 2, 3]

    releases.rsna_mapping(roots / "covidx")
    assert pooled_groups(roots, "nih", "covidx") == [0, 0, 1, 0, 2, 3]


@pytest.mark.parametrize("text", ["<html>", "{}", '[{"img_id": 1}]'])
def test_a_mapping_that_is_none_is_refused(roots, text):
    with pytest.raises(InputError, match="not RSNA's mapping"):
        scan("rsna", put(roots / "rsna", {f"{MAPPING}.json": text}))


def test_without_a_mapping_the_copy_search_joins_them(roots):
    releases.kermany(roots / "kermany")
    images = iter(chests(12))
    for source in ("nih", "kermany", "covidx", "rsna"):
        for path in scan(source, roots / source).manifest["path"]:
            if source == "rsna":
                write_dicom(roots / source / path, next(images).astype(np.uint16))
            else:
                Image.fromarray(next(images)).save(roots / source / path)
    original = np.asarray(Image.open(roots / "nih/images_001/images/00000001_001.png"))
    write_dicom(roots / f"rsna/stage_2_train_images/{EXAMS[0]}.dcm", jpeg(original, 75).astype(np.uint16))
    child = Image.open(roots / "kermany/chest_xray/train/PNEUMONIA/person1_bacteria_1.jpeg")
    child.resize((300, 300)).save(roots / "covidx/train/c.png")

    names = ("nih", "rsna", "covidx", "kermany")
    for name in names:
        build(
            small_job(
                roots / name,
                roots / "cache",
                source=name,
                name=name,
                features=["cxr"],
                settings={},
                sketch=True,
            )
        )
    groups = patients_of(*(open_dataset(roots / "cache", name) for name in names))[0].groups

    assert pd.factorize(groups)[0].tolist() == [0, 0, 1, 0, 2, 3, 0, 3, 4, 5, 4, 6]
