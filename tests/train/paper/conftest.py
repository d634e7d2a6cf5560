import numpy as np
import pytest

from tests.train.runs.small import moments, trained

AWKWARD = ("a_b 5% & #1 $x$", "é ≥ [3] {~^\\", "肺炎 пневмония")
AGES = ["20", "30", "40", "50", "93", "", "60-69", "70", "80", "95"]


@pytest.fixture(scope="package")
def runs(tmp_path_factory):
    """Two runs on the same splits of 60 images, of which 6 have no label. The first has an external test set too."""
    folder = tmp_path_factory.mktemp("paper")
    patient = np.arange(60) // 2
    labels = np.where(patient < 27, np.array(AWKWARD)[patient % 3], "")
    sex, age = np.array(["F", "M", "F", ""])[patient % 4], np.array(AGES)[patient % 10]
    moments(folder / "cache", label=labels, sex=sex, age=age, signal=1.5)
    moments(folder / "cache", "far", 12, classes=(*AWKWARD, "other"), patient_id=[""] * 24)
    options = {"datasets": ["own"]}
    return (
        trained(folder / "cache", folder / "logistic", test_datasets=["far"], **options),
        trained(folder / "cache", folder / "svm", model="moments-svm", **options),
    )
