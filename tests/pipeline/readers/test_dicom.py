import io

import imagecodecs
import numpy as np
import pydicom
import pytest
from numpy.testing import assert_allclose
from pydicom import uid

from cxrprep.manifests.errors import UnreadableImageError
from cxrprep.pipeline.readers.decode import decode, frame_count
from cxrprep.pipeline.readers.dicom_header import read_header
from cxrprep.pipeline.readers.dicom_writer import dicom_bytes
from cxrprep.pipeline.readers.options import FrameRequest, ReadSettings
from tests.dicom_files import write_dicom
from tests.pipeline.readers.pictures import RAMP, levels, noise, picture, read, saved

LUMA = np.array([0.299, 0.587, 0.114]) / 255
ENCODERS = {
    uid.ImplicitVRLittleEndian: None,
    uid.ExplicitVRLittleEndian: None,
    uid.ExplicitVRBigEndian: None,
    uid.DeflatedExplicitVRLittleEndian: None,
    uid.RLELossless: None,
    uid.JPEGLosslessSV1: lambda a: imagecodecs.jpeg8_encode(a.view("u2"), lossless=True, bitspersample=16),
    uid.JPEGLSLossless: lambda a: imagecodecs.jpegls_encode(a.view("u2")),
    uid.JPEG2000Lossless: lambda a: imagecodecs.jpeg2k_encode(a, codecformat="j2k", reversible=True),
}


def rewritten(data, change):
    dataset, file = pydicom.dcmread(io.BytesIO(data)), io.BytesIO()
    change(dataset)
    dataset.save_as(file)
    return file.getvalue()


def encoded(syntax, pixels, **tags):
    if syntax == uid.RLELossless:
        return rewritten(dicom_bytes(pixels, **tags), lambda dataset: dataset.compress(syntax))
    frames = pixels.reshape(-1, *pixels.shape[-2:])
    streams = [ENCODERS[syntax](frame) for frame in frames] if ENCODERS[syntax] else ()
    return dicom_bytes(pixels, streams=streams, TransferSyntaxUID=syntax, **tags)


@pytest.mark.parametrize("syntax", ENCODERS, ids=lambda syntax: syntax.keyword)
class TestEveryTransferSyntax:
    @pytest.mark.parametrize("offset", [0, 8192], ids=["unsigned", "signed"])
    def test_14_bits(self, syntax, offset):
        values = noise(14, (47, 63))
        pixels = values.astype(np.int16) - offset if offset else values

        data = encoded(syntax, pixels, BitsStored=14, WindowCenter=8192 - offset, WindowWidth=16384)

        assert_allclose(read(data), values / 16383, atol=1e-6)

    def test_frames_come_as_asked(self, syntax):
        pixels = noise(16, (4, 9, 7))
        data = encoded(syntax, pixels, WindowCenter=32768, WindowWidth=65536)

        pictures = decode(data, [FrameRequest(frame=index) for index in (1, 3, 3)])

        assert frame_count(data) == 4
        assert_allclose([each.full() for each in pictures], pixels[[1, 3, 3]] / 65535, atol=1e-6)
        assert picture(data).facts["flags"] == "first of several frames"
        with pytest.raises(UnreadableImageError, match="no frame 4"):
            read(data, frame=4)

    def test_a_file_cut_anywhere_fails_without_quoting_its_header(self, syntax):
        data = encoded(syntax, noise(16), PatientName="Secret^Name", PatientBirthDate="19470312")

        for length in [*range(0, 700, 7), *range(700, len(data) - 16, 501)]:
            with pytest.raises(UnreadableImageError) as caught:
                read(data[:length])
            assert "Secret" not in str(caught.value)
        assert "Secret" not in str(picture(data).facts)

    def test_a_size_past_the_limit_is_refused(self, syntax):
        data = rewritten(encoded(syntax, noise(16)), lambda d: d.update({"Rows": 20000, "Columns": 20000}))

        with pytest.raises(UnreadableImageError, match="limit of 250 megapixels"):
            read(data)


def test_native_pixels_are_not_copied():
    data = dicom_bytes(levels(12))

    assert np.shares_memory(picture(data).pixels, np.frombuffer(data, np.uint8))


@pytest.mark.parametrize("dtype", [np.uint16, np.uint32])
def test_bits_outside_bits_stored_are_dropped(dtype):
    pixels = levels(12, dtype)

    assert_allclose(read(dicom_bytes(pixels | noise(4) << 12, BitsStored=12)), pixels / 4095, atol=1e-6)
    assert_allclose(
        read(dicom_bytes(pixels << 4 | noise(4), BitsStored=12, HighBit=15)), pixels / 4095, atol=1e-6
    )


def test_bytes_in_big_endian_words():
    data = dicom_bytes(noise(8).view("u2").byteswap().view("u1"), TransferSyntaxUID=uid.ExplicitVRBigEndian)

    assert_allclose(read(data.replace(b"\x7f\xe0\0\x10OB", b"\x7f\xe0\0\x10OW")), noise(8) / 255, atol=1e-6)


def test_float_pixel_data():
    data = dicom_bytes(levels(12, np.uint32), FloatPixelData=(RAMP * 5 - 2).astype("<f4").tobytes())

    assert_allclose(read(rewritten(data, lambda dataset: dataset.pop("PixelData"))), RAMP, atol=1e-6)


def test_lossy_overshoot_does_not_wrap_round_to_black():
    pixels = np.where(noise(1), 1023, 500).astype(np.uint16)
    stream = imagecodecs.jpeg8_encode(pixels, level=60, bitspersample=12)
    assert imagecodecs.jpeg8_decode(stream).max() > 1023

    data = dicom_bytes(
        pixels,
        streams=[stream],
        TransferSyntaxUID=uid.JPEGExtended12Bit,
        BitsStored=10,
        WindowCenter=512,
        WindowWidth=1024,
    )

    assert read(data)[pixels == 1023].min() > 0.9


def test_jpeg_2000_whose_sign_differs_from_the_header():
    pixels = levels(13).astype(np.int16) - 4096
    stream = imagecodecs.jpeg2k_encode(pixels.view("u2") & 8191, codecformat="j2k", bitspersample=13)

    data = dicom_bytes(pixels, streams=[stream], TransferSyntaxUID=uid.JPEG2000Lossless, BitsStored=13)

    assert_allclose(read(data), RAMP, atol=1e-3)
    assert_allclose(read(data, reading=ReadSettings(reduce_jpeg2000=12)), RAMP, atol=1e-3)


@pytest.mark.parametrize("offset", [0, 2048])
def test_reduced_jpeg_2000_keeps_the_stored_scale(offset):
    pixels = (
        np.add.outer(np.arange(256), np.arange(320)).astype(np.int16 if offset else np.uint16) * 7 - offset
    )
    stream = imagecodecs.jpeg2k_encode(pixels, codecformat="j2k", bitspersample=12, resolutions=2)
    tags = {"BitsStored": 12, "WindowCenter": 2048 - offset, "WindowWidth": 4096}
    data = dicom_bytes(pixels, streams=[stream], TransferSyntaxUID=uid.JPEG2000Lossless, **tags)

    reduced = picture(data, reading=ReadSettings(reduce_jpeg2000=60))

    assert reduced.facts["decoder"] == "pillow at 1/2"  # The stream has no coarser level.
    assert_allclose(reduced.full(), read(data)[::2, ::2], atol=2e-3)


def test_colour_is_converted_once():
    rgb = noise(8, (8, 10, 3))
    ybr = pydicom.pixels.convert_color_space(rgb, "RGB", "YBR_FULL")
    pairs = np.concatenate([ybr[..., 0].reshape(-1, 2), ybr[:, ::2, 1:].reshape(-1, 2)], axis=1)
    jpeg = {"TransferSyntaxUID": uid.JPEGBaseline8Bit}
    raw_rgb = saved(rgb, "JPEG", quality=100, keep_rgb=True)
    ybr_jpeg = saved(rgb, "JPEG", quality=100, subsampling=0)

    for data in [
        dicom_bytes(rgb),
        dicom_bytes(np.moveaxis(rgb, 2, 0).reshape(rgb.shape), PlanarConfiguration=1),
        dicom_bytes(ybr, PhotometricInterpretation="YBR_FULL"),
        dicom_bytes(ybr, PhotometricInterpretation="YBR_FULL_422", PixelData=pairs.tobytes()),
        encoded(uid.RLELossless, ybr, PhotometricInterpretation="YBR_FULL"),
        encoded(uid.RLELossless, rgb),
        dicom_bytes(rgb, streams=[raw_rgb], **jpeg),
        dicom_bytes(rgb, streams=[ybr_jpeg], PhotometricInterpretation="YBR_FULL_422", **jpeg),
        dicom_bytes(rgb, streams=[ybr_jpeg], **jpeg),
    ]:
        assert_allclose(read(data), rgb @ LUMA, atol=2 / 255)


def test_three_grey_frames_are_not_taken_for_colour():
    pixels = noise(8, (3, 3, 3))
    grey = {"SamplesPerPixel": 1, "PhotometricInterpretation": "MONOCHROME2", "NumberOfFrames": 3}

    data = dicom_bytes(pixels, WindowCenter=128, WindowWidth=256, **grey)

    assert_allclose(read(data, frame=2), pixels[2] / 255, atol=1e-6)


def test_a_palette_is_applied():
    palette, tags = noise(8, (256, 3)), {"PhotometricInterpretation": "PALETTE COLOR"}
    for name, entries in zip(("Red", "Green", "Blue"), palette.T, strict=True):
        tags[f"{name}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        tags[f"{name}PaletteColorLookupTableData"] = (entries.astype("<u2") * 257).tobytes()

    assert_allclose(read(dicom_bytes(levels(8), **tags)), palette[levels(8)] @ LUMA, atol=1e-4)


def test_an_enhanced_image_has_its_window_in_each_frame_s_groups():
    groups = [pydicom.Dataset(), pydicom.Dataset()]
    for group, width in zip(groups, (1024, 2048), strict=True):
        group.FrameVOILUTSequence = [pydicom.Dataset()]
        group.FrameVOILUTSequence[0].update({"WindowCenter": width / 2, "WindowWidth": width})

    data = dicom_bytes(np.stack([levels(12)] * 2), PerFrameFunctionalGroupsSequence=groups)

    assert_allclose(read(data, frame=1), np.minimum(levels(12) / 2047, 1), atol=1e-6)


@pytest.mark.parametrize(
    "syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.ExplicitVRBigEndian]
)
def test_the_preamble_and_the_file_meta_may_be_absent(syntax):
    data = encoded(syntax, levels(12))
    dataset = data[144 + int.from_bytes(data[140:144], "little") :]

    for bare in (data[132:], dataset):
        assert_allclose(read(bare), RAMP, atol=1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.pop("PixelData"), "no pixel data"),
        (lambda d: d.pop("PhotometricInterpretation"), "Photometric"),
        (lambda d: d.update({"Columns": 60}), "more pixel data than fits"),
        (lambda d: d.update({"Columns": 32}), "more pixel data than fits"),
        (lambda d: d.update({"Rows": 0}), "size of 0 x 64"),
    ],
)
def test_a_header_that_does_not_fit_the_pixels_is_refused(change, message):
    with pytest.raises(UnreadableImageError, match=message):
        read(rewritten(dicom_bytes(levels(12)), change))


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian])
def test_read_header_gives_text(tmp_path, syntax):
    tags = {"PatientID": "007 ", "ImageType": ["A", "B"], "ReferencedImageSequence": [pydicom.Dataset()]}
    path = write_dicom(tmp_path / "x", levels(8), TransferSyntaxUID=syntax, **tags)

    header = read_header(path, [*tags, "Rows", "ViewPosition", "TransferSyntaxUID"])

    assert list(header.values()) == ["007", "A\\B", "1", "48", "", syntax]


def test_read_header_tells_other_files_from_damaged_ones(tmp_path):
    (tmp_path / "a.dcm").write_bytes(saved(levels(8), "PNG"))
    data = dicom_bytes(levels(8), PatientID="12345678")
    (tmp_path / "b.dcm").write_bytes(data[: data.index(b"12345678") + 4])

    assert read_header(tmp_path / "a.dcm", ["PatientID"]) is None
    with pytest.raises(UnreadableImageError, match="cut short"):
        read_header(tmp_path / "b.dcm", ["PatientID"])
