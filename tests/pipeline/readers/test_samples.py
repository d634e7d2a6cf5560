"""Real files, against the values that are published with them."""

import hashlib
import re

import numpy as np
import pydicom
import pytest

from cxrprep.manifests.errors import UnreadableImageError
from cxrprep.pipeline import read_image
from cxrprep.pipeline.readers import dicom
from cxrprep.pipeline.readers.decode import count_frames, frame_count
from cxrprep.pipeline.readers.options import ReadSettings, View
from cxrprep.pipeline.readers.video import frame_rate
from tests.pipeline.readers.pictures import picture, read


@pytest.fixture(scope="module")
def samples(shared):
    table = (shared / "data/dicom/README.md").read_text()
    rows = re.findall(r"^\| `(.+?)` \|.*\|([\d. ]+)\|([0-9a-f ]+)\|$", table, re.MULTILINE)
    assert len(rows) == 17
    return [(shared / "data/dicom" / name, mean.strip(), digest.strip()) for name, mean, digest in rows]


def test_each_sample_has_its_mean(samples):
    for path, mean, _ in samples:
        if mean:
            assert read_image(path).mean() == pytest.approx(float(mean), abs=0.001), path.name


def test_each_lossless_sample_has_its_stored_values(samples, monkeypatch):
    # A palette's hash is of its indices.
    monkeypatch.setattr(dicom, "apply_palette", lambda indices, palette: indices)
    for path, _, digest in samples:
        if digest:
            stored = next(dicom.frames(path.read_bytes(), [0], ReadSettings(reduce_jpeg2000=0)))
            spare = 8 * stored.pixels.itemsize - stored.bits if stored.bits else 0
            pixels = stored.pixels << spare >> spare
            assert hashlib.sha256(pixels.tobytes()).hexdigest().startswith(digest), path.name


def test_half_a_sample_is_never_a_picture(samples):
    for path, _, _ in samples:
        data = path.read_bytes()
        with pytest.raises(UnreadableImageError):
            read(data[: len(data) // 2], frame=frame_count(data) - 1)


@pytest.mark.parametrize(("name", "count"), [("examples_ybr_color.dcm", 30), ("OBXXXX1A_rle_2frame.dcm", 2)])
def test_colour_frames_agree_with_pydicom(shared, name, count):
    path = shared / "data/dicom" / name
    dataset = pydicom.dcmread(path)
    rgb = dataset.pixel_array[-1] / 255
    if rgb.ndim == 2:
        rgb = pydicom.pixels.apply_color_lut(dataset.pixel_array[-1], dataset) / 65535

    assert frame_count(path.read_bytes()) == count
    assert np.abs(read_image(path, frame=count - 1) - rgb @ [0.299, 0.587, 0.114]).mean() < 0.5 / 255


def test_a_table_and_its_sigmoid_window_agree(shared):
    path = shared / "data/dicom/GH133.dcm"

    assert np.abs(read_image(path) - read_image(path, voi="window:1")).mean() < 0.02 / 255


@pytest.mark.parametrize("name", ["RG1_J2KI.dcm", "RG3_J2KR.dcm", "966_fixed.dcm"])
def test_reduced_jpeg_2000_stays_close(shared, name):
    data = (shared / "data/dicom" / name).read_bytes()

    whole, reduced = picture(data, reading=ReadSettings(reduce_jpeg2000=0)), picture(data)

    assert 512 <= min(reduced.pixels.shape) < 1024
    assert reduced.facts | {"decoder": "openjpeg"} == whole.facts
    assert np.abs(whole.views([View(size=224)])[0] - reduced.views([View(size=224)])[0]).mean() < 0.2 / 255


@pytest.mark.parametrize(
    ("name", "fps", "count"),
    [
        ("Cov-Atlas+(45).gif", 10, 21),
        ("Pneu_northumbria_0409_set1_vid1.avi", 22.25, 90),
        ("Reg_pat1Image_133232.mpeg", 25, 200),
        ("pneu-radiopaeda.mp4", 30, 223),
    ],
)
def test_videos_have_their_rate_and_length(shared, name, fps, count):
    path = shared / "data/pocus/pocus_videos/convex" / name
    data = path.read_bytes()

    assert (frame_rate(path), count_frames(path)) == (pytest.approx(fps, abs=0.01), count)
    with pytest.raises(UnreadableImageError):
        frame_count(data[: len(data) // 2 + 1])
