"""The transforms of PS3.3 C.11, through real DICOM files and sidecars."""

import base64
import io
import json

import numpy as np
import pydicom
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cxrprep.manifests.errors import UnreadableImageError
from cxrprep.pipeline import read_image
from cxrprep.pipeline.readers.dicom_writer import dicom_bytes
from cxrprep.pipeline.readers.options import ReadSettings
from tests.pipeline.readers.pictures import RAMP, levels, picture, read, saved

X = levels(12)


def lut(first, entries, bits, vr="US", count=None):
    item = pydicom.Dataset()
    item.add_new("LUTDescriptor", "US", [(count or len(entries)) % 65536, first % 65536, bits])
    item.add_new("LUTData", vr, entries.tobytes() if vr == "OW" else entries.tolist())
    return [item]


def as_sidecar(data):
    return pydicom.dcmread(io.BytesIO(data), stop_before_pixels=True).to_json().encode()


@pytest.fixture(params=["explicit", "implicit", "sidecar"])
def through(request):
    """Return the picture of these pixels and tags, from a DICOM file or from a PNG with its sidecar."""

    def develop(pixels, reading=None, **tags):
        if request.param == "implicit":
            tags["TransferSyntaxUID"] = pydicom.uid.ImplicitVRLittleEndian
        data = dicom_bytes(pixels, **tags)
        if request.param == "sidecar":
            png = saved(pixels.view(f"u{pixels.itemsize}"), "PNG")
            return picture(png, sidecar=as_sidecar(data), reading=reading)
        return picture(data, reading=reading)

    return develop


@pytest.mark.parametrize(
    ("function", "width", "formula"),
    [
        (None, 11, lambda x: np.clip((x - 1999.5) / 10 + 0.5, 0, 1)),
        ("LINEAR", 1, lambda x: x > 1999.5),
        ("LINEAR_EXACT", 11, lambda x: np.clip((x - 2000) / 11 + 0.5, 0, 1)),
        ("SIGMOID", 900, lambda x: 1 / (1 + np.exp(-4 * (x - 2000) / 900))),
    ],
)
def test_a_window_follows_the_rescale(through, function, width, formula):
    result = through(
        X,
        RescaleSlope=2,
        RescaleIntercept=-100,
        WindowCenter=2000,
        WindowWidth=width,
        VOILUTFunction=function,
    )

    assert_allclose(result.full(), formula(2.0 * X - 100), atol=1e-6)


@pytest.mark.parametrize(
    ("photometric", "shape", "inverted", "flagged"),
    [
        ("MONOCHROME2", "IDENTITY", False, False),
        ("MONOCHROME1", None, True, False),
        ("MONOCHROME1", "INVERSE", True, False),
        ("MONOCHROME2", "INVERSE", True, True),
        ("MONOCHROME1", "IDENTITY", True, True),
    ],
)
def test_polarity_is_turned_once_after_the_window(through, photometric, shape, inverted, flagged):
    result = through(
        X,
        PhotometricInterpretation=photometric,
        PresentationLUTShape=shape,
        WindowCenter=512,
        WindowWidth=1024,
    )

    assert_allclose(result.full(), np.abs(inverted - np.minimum(X / 1023, 1)), atol=1e-6)
    assert (result.facts["inverted"], "disagree" in result.facts["flags"]) == (inverted, flagged)


@pytest.mark.parametrize("vr", ["US", "OW"])
def test_a_voi_table_may_start_below_zero_and_holds_its_ends(through, vr):
    curve = np.rint(4095 * np.linspace(0, 1, 1000) ** 2).astype(np.uint16)
    pixels = X.astype(np.int16) - 2048

    result = through(pixels, VOILUTSequence=lut(-300, curve, 12, vr), WindowCenter=0, WindowWidth=50)

    assert_allclose(result.full(), curve[np.clip(pixels + 300, 0, 999)] / 4095, atol=1e-6)


@pytest.mark.parametrize(
    ("entries", "bits", "white"),
    [
        (np.arange(65536, dtype="u2"), 16, 65535),
        (np.arange(256, dtype="u1"), 8, 255),
        (np.arange(1024, dtype="u2"), 16, 1023),
    ],
)
def test_tables_of_65536_entries_of_bytes_and_of_a_wrong_depth(through, entries, bits, white):
    pixels = levels(white.bit_length(), np.uint16) // 2

    result = through(pixels, VOILUTSequence=lut(0, entries, bits, "OW"))

    assert_allclose(result.full(), pixels / white, atol=1e-6)


def test_a_modality_table_replaces_the_rescale(through):
    table = lut(0, np.arange(4096, dtype="u2")[::-1], 16, "OW")

    result = through(X, ModalityLUTSequence=table, RescaleSlope=9, WindowCenter=2048, WindowWidth=4096)

    assert_allclose(result.full(), 1 - X / 4095, atol=1e-6)


def test_padding_is_black_and_stays_out_of_the_range(through):
    pixels = X.astype(np.int16)
    pixels[10], pixels[11] = -2000, -1990

    result = through(
        pixels, PhotometricInterpretation="MONOCHROME1", PixelPaddingValue=-2000, PixelPaddingRangeLimit=-1990
    )

    assert_allclose(result.full(), np.where(pixels < 0, 0, 1 - X / 4095), atol=1e-6)


def test_a_padding_value_written_unsigned_on_signed_data():
    pixels = np.where(X == 0, -2000, X.astype(np.int16))
    sidecar = json.loads(as_sidecar(dicom_bytes(pixels))) | {"00280120": {"vr": "US", "Value": [63536]}}

    assert read(saved(pixels.view("u2"), "PNG"), sidecar=json.dumps(sidecar).encode())[0, 1] == 0


@pytest.mark.parametrize(
    "tags",
    [
        {"WindowCenter": 100, "WindowWidth": 0},
        {"WindowCenter": 60000, "WindowWidth": 100},
        {"WindowCenter": 0, "WindowWidth": 10**7},
        {"VOILUTSequence": lut(0, np.arange(10), 12, count=4096)},
    ],
)
def test_an_unusable_transform_gives_way_to_the_range_and_is_flagged(through, tags):
    result = through(X, **tags)

    assert_allclose(result.full(), X / 4095, atol=1e-6)
    assert result.facts["voi"] == "range"
    assert result.facts["flags"].startswith("unusable")


def test_another_window_can_be_chosen(through):
    tags = {"WindowCenter": [512, 1024], "WindowWidth": [1024, 2048]}

    for voi, white in [("auto", 1023), ("window:2", 2047), ("range", 4095)]:
        assert_allclose(through(X, ReadSettings(voi=voi), **tags).full(), np.minimum(X / white, 1), atol=1e-6)
    with pytest.raises(UnreadableImageError, match="no VOI table:1, only window:1, window:2"):
        through(X, ReadSettings(voi="table:1"), **tags)


def test_ct_gets_a_lung_window_in_a_build_but_not_from_read_image(tmp_path):
    tags = {"Modality": "CT", "RescaleSlope": 1, "RescaleIntercept": -1024}
    data = dicom_bytes(X, **tags)
    (tmp_path / "ct").write_bytes(data)

    assert_allclose(read(data), np.clip((X - 1024.0 + 600.5) / 1499 + 0.5, 0, 1), atol=1e-6)
    assert_array_equal(read(data, reading=ReadSettings(ct_window="40/400")), read(data, window=(40, 400)))
    assert_allclose(read_image(tmp_path / "ct"), X / 4095, atol=1e-6)
    assert (
        picture(dicom_bytes(X, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"], **tags)).facts["voi"]
        == "range"
    )


def test_a_sidecar_as_bimcv_writes_it():
    table = base64.b64encode(np.arange(4096, dtype="<u2").tobytes()).decode()
    sidecar = {
        "00280004": {"vr": "CS", "Value": ["MONOCHROME1"]},
        "00280101": {"vr": "US", "Value": [8]},
        "00281050": {"vr": "DS"},
        "00283010": {
            "Value": [{"00283002": {"Value": ["4096", "0", "12"]}, "00283006": {"InlineBinary": [table]}}]
        },
    }

    assert_allclose(
        read(saved(X, "PNG"), sidecar=json.dumps(sidecar).encode("utf-8-sig")), 1 - X / 4095, atol=1e-6
    )


@pytest.mark.parametrize(
    "sidecar", [b"", b'{"00280004": {"Va', b"{}", b"[]", b"7", b'{"00280004": {"vr": "CS"}}']
)
def test_a_sidecar_that_gives_no_polarity_fails_the_image(sidecar):
    with pytest.raises(UnreadableImageError, match="polarity is unknown"):
        read(saved(X, "PNG"), sidecar=sidecar)


def test_a_window_for_12_bits_is_not_applied_to_an_8_bit_copy():
    sidecar = as_sidecar(dicom_bytes(X, BitsStored=12, WindowCenter=2048, WindowWidth=4096))

    result = picture(saved(np.dstack([levels(8)] * 3), "PNG"), sidecar=sidecar)

    assert_allclose(result.full(), levels(8) / 255, atol=1e-6)
    assert result.facts["flags"] == "sidecar describes deeper pixels"


def test_read_image_finds_a_sidecar_but_ignores_other_json(tmp_path):
    (tmp_path / "a.png").write_bytes(saved(X, "PNG"))
    (tmp_path / "a.json").write_text('{"shapes": []}')
    assert_allclose(read_image(tmp_path / "a.png"), RAMP, atol=1e-3)

    (tmp_path / "a.json").write_text('{"00280004": {"vr": "CS", "Value": ["MONOCHROME1"]}}')
    assert_allclose(read_image(tmp_path / "a.png"), 1 - RAMP, atol=1e-3)
