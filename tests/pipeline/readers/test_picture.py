import contextlib
import gzip
import subprocess
import sys
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from cxrprep.manifests.errors import InputError, UnreadableImageError
from cxrprep.pipeline import read_image
from cxrprep.pipeline.readers.decode import decode
from cxrprep.pipeline.readers.dicom_writer import dicom_bytes
from cxrprep.pipeline.readers.formats import identify
from cxrprep.pipeline.readers.options import FrameRequest, ReadSettings, View
from cxrprep.pipeline.resize import resize
from tests.pipeline.readers.pictures import levels, noise, picture, read, saved


@pytest.mark.parametrize(("dtype", "gain"), [(np.uint16, 1), (np.uint32, 100)], ids=["table", "no table"])
@pytest.mark.parametrize("rotate", [0, 90])
def test_views_are_the_full_picture_stretched_cropped_and_resized(dtype, gain, rotate):
    tags = {"WindowCenter": 1000 * gain, "WindowWidth": 5000 * gain, "VOILUTFunction": "SIGMOID"}
    result = picture(dicom_bytes(noise(12, (400, 400)).astype(dtype) * gain, **tags), rotate=rotate)
    full = result.full()

    larger, cropped = result.views([View(size=512), View(size=37, crop=0.2, stretch=True)])

    assert_allclose(larger, resize(full, (512, 512)), atol=1e-6)
    assert_allclose(
        cropped, resize(((full - full.min()) / np.ptp(full))[80:-80, 80:-80], (37, 37)), atol=1e-6
    )


def test_a_view_does_not_depend_on_which_others_are_made():
    result, view = picture(dicom_bytes(noise(12, (700, 300)))), View(size=224)

    assert_array_equal(result.views([view])[0], result.views([View(size=9, stretch=True), view])[1])


def test_no_full_size_copy_is_made():
    data, views = dicom_bytes(np.tile(noise(12), (50, 40)), BitsStored=12), [View(size=224, stretch=True)]
    picture(data).views(views)

    tracemalloc.start()
    picture(data).views(views)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < len(data) / 8


def test_overrides():
    data = dicom_bytes(levels(12), PhotometricInterpretation="MONOCHROME1", WindowCenter=9, WindowWidth=900)

    result = picture(data, invert=True, rotate=90, window=(1024, 2048))

    assert_allclose(result.full(), np.minimum(levels(12) / 2047, 1)[::-1].T, atol=1e-6)
    assert [result.facts[name] for name in ("rows", "cols", "voi", "inverted")] == [64, 48, "override", False]


@pytest.mark.parametrize("value", [0, 77, 255])
def test_a_constant_image_is_refused(value):
    flat = np.full((30, 20), value, np.uint8)

    for data in (
        saved(flat, "PNG"),
        saved(flat, "JPEG"),
        saved(flat.astype(np.float32), "TIFF"),
        dicom_bytes(flat),
        dicom_bytes(flat, WindowCenter=128, WindowWidth=256),
    ):
        with pytest.raises(UnreadableImageError, match=r"every pixel has the same value$"):
            picture(data)


def test_an_image_that_is_all_padding_or_outside_the_user_s_window_is_refused():
    with pytest.raises(UnreadableImageError, match="every pixel is padding"):
        picture(dicom_bytes(noise(4), PixelPaddingValue=0, PixelPaddingRangeLimit=15))
    with pytest.raises(UnreadableImageError, match="under its override window"):
        picture(dicom_bytes(noise(4)), window=(500, 10))


def test_a_nearly_constant_image_is_flagged():
    pixels = np.zeros((300, 300), np.uint8)
    pixels[101, 103] = 200

    assert picture(saved(pixels, "PNG")).facts["flags"] == "nearly constant"
    assert picture(saved(levels(8), "PNG")).facts["flags"] == ""


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "the file is empty"),
        (b"<html>Not found</html>", "not in a known image format"),
        (b"BMI,age\n23,61\n" * 99, "not in a known image format"),
        (bytes(2000), "not in a known image format"),
        (gzip.compress(bytes(10**6)), "not in a known image format"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
    ids=range(6),
)
def test_what_is_not_an_image_is_named_with_its_path(tmp_path, data, message):
    (tmp_path / "chest.png").write_bytes(data)

    assert not identify(data)
    with pytest.raises(UnreadableImageError, match=rf"chest\.png: .*{message}"):
        read_image(str(tmp_path / "chest.png"))


FILES = [
    dicom_bytes(noise(12, (9, 9)), WindowCenter=2048, WindowWidth=4096, RescaleSlope=1, PixelPaddingValue=0),
    *(saved(noise(8, (9, 9)), name) for name in ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP")),
]


@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.sampled_from(range(len(FILES))), st.integers(0, 700), st.integers(0, 255))
def test_a_changed_byte_gives_a_picture_in_range_or_the_one_error(which, at, value):
    data = bytearray(FILES[which])
    data[at % len(data)] = value

    with contextlib.suppress(UnreadableImageError):
        image = read(bytes(data))
        assert 0 <= image.min() < image.max() <= 1


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        (ReadSettings, {"voi": "window:0"}),
        (ReadSettings, {"ct_window": "bone"}),
        (ReadSettings, {"ct_window": "40/0"}),
        (ReadSettings, {"reduce_jpeg2000": -1}),
        (FrameRequest, {"rotate": 45}),
        (FrameRequest, {"frame": -1}),
        (FrameRequest, {"window": (float("nan"), 1)}),
        (View, {"size": 0}),
        (View, {"size": 8, "crop": 0.5}),
    ],
)
def test_bad_settings_are_refused(kind, fields):
    with pytest.raises(InputError, match="got"):
        kind(**fields)


def test_threads_leave_the_warning_filters_as_they_were():
    read(FILES[0])
    before = list(warnings.filters)

    with ThreadPoolExecutor(8) as pool:
        images = list(pool.map(read, FILES[:1] * 200))

    assert warnings.filters == before
    assert_array_equal(images[0], images[-1])


def test_frames_must_ascend():
    with pytest.raises(ValueError, match="ascending"):
        next(decode(FILES[0], [FrameRequest(frame=1), FrameRequest(frame=0)]))


@pytest.mark.parametrize(("kind", "needed"), [("DICOM", set()), ("JPEG", set()), ("PNG", {"imagecodecs"})])
def test_plain_files_need_no_other_decoder(tmp_path, kind, needed):
    (tmp_path / "a").write_bytes(dicom_bytes(levels(12)) if kind == "DICOM" else saved(levels(8), kind))
    script = (
        "import sys, pathlib; from cxrprep.pipeline import read_image;"
        "[read_image(path) for path in pathlib.Path(sys.argv[1]).iterdir()];"
        "print(sys.modules.keys() & {'imagecodecs', 'nibabel', 'cv2', 'tifffile', 'pandas'})"
    )

    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True) == f"{needed}\n"


@pytest.mark.parametrize("polarity", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.parametrize(
    ("tags", "computed"),
    [
        ({}, True),
        ({"RescaleSlope": 2}, False),
        ({"VOILUTFunction": "SIGMOID"}, False),
        ({"PixelPaddingValue": 2000}, False),
    ],
)
def test_a_plain_window_is_computed_and_gives_the_tables_own_bits(polarity, tags, computed):
    pixels = noise(16)  # The bits above Bits Stored do not count.
    window = {"WindowCenter": 1900.3, "WindowWidth": 3001.7, "PhotometricInterpretation": polarity}

    found = picture(dicom_bytes(pixels, BitsStored=12, **window, **tags))

    assert (found.ramp is not None) == computed
    assert np.array_equal(found.full(), found.table[pixels & 4095])
