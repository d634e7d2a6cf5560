import numpy as np
import pytest

from cxrprep.manifests.errors import InputError
from tests.dicom_files import write_dicom
from tests.pipeline.sources.trees import PIXELS, put, reasons, scan


@pytest.fixture
def override(tmp_path):
    put(tmp_path, ["normal/a.png", "normal/b.png", "covid/b.png"])
    write_dicom(tmp_path / "covid/stack.dcm", np.stack([PIXELS, PIXELS]))
    return lambda text: scan("folder", put(tmp_path, {"overrides.csv": text}))


def test_each_action(override):
    found = override(
        "Path;Frame;Exclude;Invert;Rotate;Window;Reason\n"
        "a.png;;no;YES;-90;;looked odd\n"
        "covid/b.png;;x;;;;\n"
        "stack.dcm;;;;180.0;;\n"
        "stack.dcm;1;;0;;-600.0 / 1500;\n"
    )

    assert found.manifest[["id", "invert", "rotate", "window"]].to_numpy().tolist() == [
        ["covid/stack.dcm#0", "", "180", ""],
        ["covid/stack.dcm#1", "", "180", "-600/1500"],
        ["normal/a.png", "1", "270", ""],
        ["normal/b.png", "", "", ""],
    ]
    assert reasons(found)["covid/b.png"] == "excluded by the override table"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,rotate\na.png,45\n", "line 2: rotate is '45'"),
        ("path,invert\na.png,perhaps\n", "yes or no"),
        ("path,window\na.png,40/0\n", "width above 0"),
        ("path,invert\nz.png,1\n", "line 2: this data has no image 'z.png'"),
        ("path,invert\nb.png,1\n", "could mean"),
        ("path,invert\na.png,1\nnormal/a.png,0\n", "line 3: an earlier line"),
        ("path,flip\na.png,1\n", "none of the columns"),
    ],
)
def test_a_doubtful_override_is_refused(override, text, message):
    with pytest.raises(InputError, match=message):
        override(text)
