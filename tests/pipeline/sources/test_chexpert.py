import pytest

from cxrprep.manifests.columns import FINDINGS
from cxrprep.manifests.errors import InputError
from tests.pipeline.sources.trees import put, reasons, scan

HEADER = "Path,Sex,Age,Frontal/Lateral,AP/PA," + ",".join(name.replace("_", " ").title() for name in FINDINGS)
TOP = "CheXpert-v1.0-small"


@pytest.fixture
def release(tmp_path):
    images = ["train/patient00001/study1/view1_frontal.jpg", "train/patient00001/study1/view2_lateral.jpg"]
    put(tmp_path / TOP, [*images, "valid/patient64541/study1/view1_frontal.jpg"])
    train = f"{TOP}/{images[0]},Female,68,Frontal,AP,1.0,,-1.0{',' * 10},0.0\n"
    train += f"{TOP}/{images[1]},Female,68,Lateral,{',' * 14}"
    valid = f"{TOP}/valid/patient64541/study1/view1_frontal.jpg,Male,73,Frontal,PA{',0.0' * 13},1.0"
    return put(tmp_path / TOP, {"train.csv": f"{HEADER}\n{train}\n", "valid.csv": f"{HEADER}\n{valid}\n"})


@pytest.mark.parametrize("above", [False, True])
def test_findings_become_columns(release, above):
    found = scan("chexpert", release.parent if above else release)

    facts = ["patient_id", "view", "split", "label", *FINDINGS[:3], "support_devices"]
    assert found.manifest[facts].to_numpy().tolist() == [
        ["patient00001", "ap", "train", "", "1", "", "-1", "0"],
        ["patient64541", "pa", "validation", "", "0", "0", "0", "1"],
    ]
    assert all((found.root / path).is_file() for path in found.manifest["path"])
    assert list(reasons(found).values()) == ["lateral"]


def test_a_finding_that_no_image_has_is_still_a_column(release):
    assert set(FINDINGS) <= set(scan("chexpert", release, manifest=release / "train.csv").manifest)


def test_an_impossible_value_is_named(release):
    put(release, {"valid.csv": (release / "valid.csv").read_text().replace(",1.0", ",2.0")})

    with pytest.raises(InputError, match=r"valid\.csv, line 2: support_devices is '2.0'"):
        scan("chexpert", release)
