"""Files that a plain decoder gets wrong without a word."""

import io
import zlib

import imagecodecs
import nibabel
import numpy as np
import pydicom
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from pydicom import uid

from cxrprep.pipeline.readers.dicom_writer import dicom_bytes
from cxrprep.pipeline.readers.options import ReadSettings
from tests.pipeline.readers.pictures import RAMP, levels, noise, picture, read, saved
from tests.pipeline.readers.test_dicom import ENCODERS, encoded, rewritten

LUMA = np.array([0.299, 0.587, 0.114])
LETTERING = np.zeros(RAMP.shape, np.uint16)
LETTERING[4:10, 4:40:3] = 1


def packed(syntax, pixels, stream, **tags):
    """For any syntax, including those that pydicom does not write."""
    data = dicom_bytes(pixels, streams=stream, TransferSyntaxUID=uid.JPEGLosslessSV1, **tags)
    size = len(uid.JPEGLosslessSV1)
    padded = syntax.encode() + b"\0" * (len(syntax) % 2)
    return data.replace(
        size.to_bytes(2, "little") + uid.JPEGLosslessSV1.encode(), len(padded).to_bytes(2, "little") + padded
    )


def j2k(pixels, **options):
    return imagecodecs.jpeg2k_encode(pixels, **{"codecformat": "j2k"} | options)


def with_overlay(data, bit):
    return rewritten(
        data, lambda file: [file.add_new(0x60000100, "US", 16), file.add_new(0x60000102, "US", bit)]
    )


@pytest.mark.parametrize("syntax", sorted(ENCODERS.keys() - {uid.RLELossless}), ids=str)
@pytest.mark.parametrize(("bit", "declared"), [(15, True), (12, True), (15, False), (12, False)])
@pytest.mark.parametrize("offset", [0, 2048], ids=["unsigned", "signed"])
def test_overlays_in_the_high_bits_are_dropped(syntax, bit, declared, offset):
    patterns = (levels(12) - offset) & 4095 | LETTERING << bit
    data = encoded(syntax, patterns.view(np.int16 if offset else np.uint16), BitsStored=12)
    data = with_overlay(data, bit) if declared else data

    for side in (0, 12):
        assert_allclose(read(data, reading=ReadSettings(reduce_jpeg2000=side)), RAMP, atol=1e-3)


def test_an_overlay_in_lossy_data_is_dropped_without_specks():
    pixels = levels(10) * (RAMP > 0.3) | LETTERING << 11
    stream = imagecodecs.jpeg8_encode(pixels, level=90, bitspersample=12)
    data = packed(uid.JPEGExtended12Bit, pixels, [stream], BitsStored=10)

    assert_allclose(read(with_overlay(data, 11), window=(512, 1024)), RAMP * (RAMP > 0.3), atol=0.05)


def test_values_deeper_than_bits_stored_are_not_taken_for_an_overlay():
    assert_allclose(read(encoded(uid.JPEG2000Lossless, levels(16), BitsStored=12)), RAMP, atol=1e-4)


def planar_jpeg_ls(pixels):
    """Join the scans of three grey streams into one stream whose colours are not interleaved."""
    frame = b"\xff\xd8\xff\xf7\0\x11\x08" + np.array(pixels.shape[:2], ">u2").tobytes()
    scans = []
    for name in (1, 2, 3):
        stream = imagecodecs.jpegls_encode(np.ascontiguousarray(pixels[..., name - 1]))
        scan = stream[stream.index(b"\xff\xda") : -2]
        scans.append(scan[:5] + bytes([name]) + scan[6:])
    return frame + b"\x03\x01\x11\0\x02\x11\0\x03\x11\0" + b"".join(scans) + b"\xff\xd9"


YBR_CODECS = {
    "planar JPEG-LS": (uid.JPEGLSLossless, planar_jpeg_ls),
    "JPEG 2000": (uid.JPEG2000Lossless, lambda ybr: j2k(ybr, mct=False)),
    "JP2": (uid.JPEG2000Lossless, lambda ybr: j2k(ybr, mct=False, codecformat="jp2")),
    "sYCC": (uid.JPEG2000Lossless, lambda ybr: j2k(ybr, mct=False, codecformat="jp2", colorspace="SYCC")),
    "JPEG-LS": (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
    "lossless JPEG": (uid.JPEGLosslessSV1, lambda ybr: imagecodecs.jpeg8_encode(ybr, lossless=True)),
    "baseline": (
        uid.JPEGBaseline8Bit,
        lambda ybr: imagecodecs.jpeg8_encode(ybr, level=100, colorspace="YCbCr", outcolorspace="YCbCr"),
    ),
    "uncompressed": ("1.2.840.10008.1.2.1.98", np.ndarray.tobytes),
}
COLOURS = np.dstack([levels(8), levels(8)[::-1] // 2, 255 - levels(8)])


@pytest.mark.parametrize(("syntax", "encode"), YBR_CODECS.values(), ids=YBR_CODECS)
def test_ybr_gives_its_luma_in_every_codec(syntax, encode):
    ybr = pydicom.pixels.convert_color_space(COLOURS, "RGB", "YBR_FULL")

    data = packed(syntax, ybr, [encode(ybr)], PhotometricInterpretation="YBR_FULL")

    assert_allclose(read(data), COLOURS @ LUMA / 255, atol=2 / 255)


@pytest.mark.parametrize("photometric", ["YBR_RCT", "YBR_FULL", "RGB"])
def test_jpeg_2000_s_own_colour_transform_is_undone_once(photometric):
    data = packed(
        uid.JPEG2000Lossless, COLOURS, [j2k(COLOURS, mct=True)], PhotometricInterpretation=photometric
    )

    assert_allclose(read(data), COLOURS @ LUMA / 255, atol=1 / 255)


@pytest.mark.parametrize(
    "encode", [lambda a: j2k(a, mct=True), lambda a: saved(a, "JPEG", keep_rgb=True, quality=100)]
)
def test_grey_ybr_that_its_encoder_took_for_rgb(encode):
    ybr = np.dstack([levels(8), *np.full((2, *RAMP.shape), 128, np.uint8)])

    data = packed(uid.JPEG2000, ybr, [encode(ybr)], PhotometricInterpretation="YBR_FULL")

    assert_allclose(read(data), RAMP, atol=2 / 255)


@pytest.mark.parametrize("photometric", ["RGB", "YBR_FULL_422"])
def test_12_bit_colour_jpeg(photometric):
    pixels, luma = COLOURS.astype(np.uint16) * 16, COLOURS @ LUMA
    space = "RGB" if photometric == "RGB" else "YCbCr"
    stream = imagecodecs.jpeg8_encode(pixels, level=100, bitspersample=12, outcolorspace=space)

    data = packed(
        uid.JPEGExtended12Bit, pixels, [stream], PhotometricInterpretation=photometric, BitsStored=12
    )

    assert_allclose(read(data), (luma - luma.min()) / np.ptp(luma), atol=0.02)


def test_ybr_partial_runs_from_16_to_235():
    ybr = np.dstack([np.rint(16 + 219 * RAMP), *np.full((2, *RAMP.shape), 128)]).astype(np.uint8)

    assert_allclose(read(dicom_bytes(ybr, PhotometricInterpretation="YBR_PARTIAL_422")), RAMP, atol=1 / 255)


@pytest.mark.parametrize("deflated", [False, True])
def test_encapsulated_frames_that_are_plain_samples(deflated):
    pixels = noise(8, (3, 7, 9))
    pixels[1, 0, :2] = 0xFF, 0xD8  # As a JPEG begins.
    syntax = "1.2.840.10008.1.2.8.1" if deflated else "1.2.840.10008.1.2.1.98"
    streams = [zlib.compress(frame, wbits=-15) if deflated else frame.tobytes() for frame in pixels]

    data = packed(syntax, pixels, streams, WindowCenter=128, WindowWidth=256)

    assert_allclose([read(data, frame=index) for index in range(3)], pixels / 255, atol=1e-6)


def nifti(pixels):
    return nibabel.Nifti1Image(pixels.T, np.eye(4)).to_bytes()


DEEP = {
    "PNG": lambda pixels: saved(pixels, "PNG"),
    "TIFF": lambda pixels: saved(pixels.astype(np.float32), "TIFF"),
    "NIfTI": nifti,
    "DICOM": dicom_bytes,
}


@pytest.mark.parametrize("write", DEEP.values(), ids=DEEP)
@pytest.mark.parametrize("kind", ["one pixel", "a marker", "a border", "hot pixels", "dead pixels"])
def test_outliers_do_not_crush_the_anatomy(write, kind):
    rng, odd = np.random.default_rng(0), np.zeros(RAMP.shape, bool)
    pixels = levels(12) + (50000 if kind == "dead pixels" else 0)
    if kind.endswith("pixels"):
        odd[1:-1] = rng.random((46, 64)) < 0.01
        pixels[odd] = rng.integers(20000, 40000, odd.sum())
    else:
        odd[{"one pixel": np.s_[9, 9], "a marker": np.s_[5:15, 5:25], "a border": np.s_[1:-1, :20]}[kind]] = (
            True
        )
        pixels[odd] = 65535

    result = picture(write(pixels))

    assert_allclose(result.full(), np.where(odd, kind != "dead pixels", RAMP), atol=1e-3)
    assert result.facts["flags"] == "outliers clipped"


def test_a_range_that_crushes_nothing_is_kept():
    marked, small = levels(12), noise(4).astype(np.uint16)
    marked[5, 5] = 8190
    small[10:20, 10:30] = levels(12)[::5, :20]  # A small subject on a noisy background.

    for pixels in (marked, small, LETTERING * 60000):
        assert_allclose(read(saved(pixels, "PNG")), pixels / pixels.max(), atol=1e-6)


@pytest.mark.parametrize(
    ("bits", "centre", "width"), [(8, 2048, 4096), (12, 32768, 65536), (12, 128, 256), (12, 4000, 200)]
)
def test_a_stale_window_gives_way(bits, centre, width):
    result = picture(dicom_bytes(levels(bits), WindowCenter=centre, WindowWidth=width))

    assert_allclose(result.full(), RAMP, atol=2**-bits)
    assert result.facts["flags"] == "unusable window:1"


@pytest.mark.parametrize(("centre", "width"), [(2048, 100), (2048, 16000), (500, 1000)])
def test_a_narrow_or_wide_window_that_shows_the_anatomy_is_kept(centre, width):
    assert picture(dicom_bytes(levels(12), WindowCenter=centre, WindowWidth=width)).facts["voi"] == "window:1"


@pytest.mark.parametrize(("centre", "width", "voi"), [(-950, 100, "window:1"), (32768, 65536, "range")])
def test_a_ct_window_is_stale_only_if_it_shows_no_tissue(centre, width, voi):
    data = dicom_bytes(
        levels(12), Modality="CT", RescaleIntercept=-1024, WindowCenter=centre, WindowWidth=width
    )

    assert picture(data, reading=ReadSettings(ct_window="file")).facts["voi"] == voi


CAPTURE = {"SOPClassUID": uid.SecondaryCaptureImageStorage}


@pytest.mark.parametrize(
    ("pixels", "tags", "voi"),
    [
        (levels(8), {}, "range"),
        (levels(8), {"RescaleIntercept": -1024, "RescaleSlope": 1}, "range"),
        (levels(12), {}, "range"),
        (levels(12, np.int16), CAPTURE, "range"),
        (levels(12, np.int16), {"RescaleType": "US"}, "range"),
        (levels(12), {"RescaleIntercept": -1024, "RescaleType": "MGML"}, "range"),
        (levels(12), {"RescaleIntercept": -1024}, "ct"),
        (levels(8, np.int16), {"RescaleType": "HU"}, "ct"),
        (levels(12), CAPTURE | {"RescaleIntercept": -1024, "RescaleType": "US"}, "ct"),
        (levels(12, np.int16) - 1024, CAPTURE, "ct"),
    ],
)
def test_only_hounsfield_units_get_the_lung_window(pixels, tags, voi):
    assert picture(dicom_bytes(pixels, Modality="CT", **tags)).facts["voi"] == voi


@pytest.mark.parametrize("planar", ["contig", "separate"])
@pytest.mark.parametrize("photometric", ["minisblack", "rgb"])
@pytest.mark.parametrize("extras", [[0], [1], [2], [0, 0], [0, 2], [0, 0, 0]], ids=str)
def test_only_unassociated_alpha_changes_a_tiff(planar, photometric, extras):
    planes, file = [levels(8)] * (3 if photometric == "rgb" else 1), io.BytesIO()
    planes += [noise(8) if kind else 0 * noise(8) for kind in extras]
    pixels = np.stack(planes, -1 if planar == "contig" else 0)
    tifffile.imwrite(file, pixels, photometric=photometric, planarconfig=planar, extrasamples=extras)

    assert_allclose(read(file.getvalue()), RAMP * (noise(8) / 255 if 2 in extras else 1), atol=1 / 255)


@pytest.mark.parametrize(
    ("tags", "flags"),
    [
        ({"PatientOrientation": ["L", "F"]}, ""),
        ({"PatientOrientation": ["A", "FR"]}, ""),
        ({"PatientOrientation": ["L", "P"]}, ""),
        ({"PatientOrientation": ["R", "H"]}, "orientation is not upright"),
        ({"PatientOrientation": ["F", "R"]}, "orientation is not upright"),
        ({"PatientOrientation": ["R", "F"]}, "orientation is mirrored"),
        ({"PresentationIntentType": "FOR PRESENTATION"}, ""),
        ({"PresentationIntentType": "FOR PROCESSING"}, "for processing"),
        ({"SOPClassUID": uid.DigitalXRayImageStorageForProcessing}, "for processing"),
    ],
)
def test_what_will_look_unusual_is_flagged_and_left_as_it_is(tags, flags):
    data = dicom_bytes(levels(12), **tags)
    sidecar = pydicom.dcmread(io.BytesIO(data), stop_before_pixels=True).to_json().encode()

    for result in (picture(data), picture(saved(levels(12), "PNG"), sidecar=sidecar)):
        assert result.facts["flags"] == flags
        assert_array_equal(result.full(), read(dicom_bytes(levels(12))))
