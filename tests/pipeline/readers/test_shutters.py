import io

import imagecodecs
import numpy as np
import pydicom
import pytest
from matplotlib.path import Path as Outline
from numpy.testing import assert_allclose, assert_array_equal
from pydicom import uid

from cxrprep.pipeline.readers.dicom_writer import dicom_bytes
from cxrprep.pipeline.readers.options import ReadSettings, View
from cxrprep.pipeline.resize import resize
from tests.pipeline.readers.pictures import RAMP, levels, picture, read, saved
from tests.pipeline.readers.test_dicom import rewritten

ROW, COL = np.mgrid[1:49, 1:65]
RECTANGLE = {
    "ShutterShape": "RECTANGULAR",
    "ShutterLeftVerticalEdge": 5,
    "ShutterRightVerticalEdge": 70,
    "ShutterUpperHorizontalEdge": 9,
    "ShutterLowerHorizontalEdge": 40,
}
CIRCLE = {"ShutterShape": "CIRCULAR", "CenterOfCircularShutter": [20, 35], "RadiusOfCircularShutter": 25}
IN_RECTANGLE = (COL >= 5) & (ROW >= 9) & (ROW <= 40)
IN_CIRCLE = np.hypot(ROW - 20, COL - 35) <= 25
SHUTTERS = {
    "rectangle": (RECTANGLE, IN_RECTANGLE),
    "circle": (CIRCLE, IN_CIRCLE),
    "tall pixels": (CIRCLE | {"PixelAspectRatio": [2, 1]}, np.hypot(2 * (ROW - 20), COL - 35) <= 25),
    "polygon": (
        {"ShutterShape": "POLYGONAL", "VerticesOfThePolygonalShutter": [3, 10, 3, 50, 43, 10]},
        (ROW >= 3) & (COL >= 10) & (ROW + COL <= 53),
    ),
    "two": (RECTANGLE | CIRCLE | {"ShutterShape": ["RECTANGULAR", "CIRCULAR"]}, IN_RECTANGLE & IN_CIRCLE),
}
each_shutter = pytest.mark.parametrize(("tags", "visible"), SHUTTERS.values(), ids=SHUTTERS)


def glaring(visible):
    """What is covered is brighter than the rest, but not by enough to be an outlier."""
    return np.where(visible, levels(11), 3000).astype(np.uint16)


def shown(visible, inverted=False):
    values = levels(11).astype(float)
    values = (values - values[visible].min()) / np.ptp(values[visible])
    return np.where(visible, 1 - values if inverted else values, 0)


@each_shutter
@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
def test_what_is_covered_is_black_and_does_not_set_the_range(tags, visible, photometric):
    data = dicom_bytes(glaring(visible), PhotometricInterpretation=photometric, **tags)
    expected = shown(visible, photometric == "MONOCHROME1")

    assert_allclose(read(data), expected, atol=1e-6)
    assert_allclose(read(data, rotate=90), np.rot90(expected, -1), atol=1e-6)
    assert_allclose(picture(data).views([View(size=16)])[0], resize(expected, (16, 16)), atol=1e-5)


@each_shutter
def test_sidecars_floats_colour_and_reduced_jpeg_2000_are_covered_alike(tags, visible):
    pixels = glaring(visible)
    sidecar = pydicom.dcmread(io.BytesIO(dicom_bytes(pixels, **tags)), stop_before_pixels=True).to_json()
    stream = imagecodecs.jpeg2k_encode(pixels, codecformat="j2k")
    packed = dicom_bytes(pixels, streams=[stream], TransferSyntaxUID=uid.JPEG2000Lossless, **tags)

    for image in (saved(pixels, "PNG"), saved(pixels.astype(np.float32), "TIFF")):
        assert_allclose(read(image, sidecar=sidecar.encode()), shown(visible), atol=1e-6)
    assert_allclose(read(packed, reading=ReadSettings(reduce_jpeg2000=12)), shown(visible), atol=1e-6)
    assert_allclose(read(dicom_bytes(np.dstack([levels(8)] * 3), **tags)), visible * RAMP, atol=1 / 255)


def test_a_sidecar_s_shutter_shrinks_with_its_picture():
    header = pydicom.dcmread(io.BytesIO(dicom_bytes(levels(12), **RECTANGLE)), stop_before_pixels=True)

    image = read(
        saved(levels(12)[::2, ::2] + 1, "PNG"), sidecar=header.to_json().encode(), window=(2048, 4096)
    )

    assert_array_equal(image > 0, IN_RECTANGLE[::2, ::2])


@pytest.mark.parametrize("seed", range(5))
def test_any_polygon_agrees_with_matplotlib_away_from_its_edge(seed):
    rng = np.random.default_rng(seed)
    angles, radii = np.arange(7) * 2 * np.pi / 7, rng.uniform(10, 45, 7)
    corners = np.rint([24 + radii * np.sin(angles), 32 + radii * np.cos(angles)]).astype(int).T
    tags = {"ShutterShape": "POLYGONAL", "VerticesOfThePolygonalShutter": corners.ravel().tolist()}

    visible = (read(dicom_bytes(levels(11) + 9, **tags), window=(2048, 4096)) > 0).ravel()

    points = np.column_stack([ROW.ravel(), COL.ravel()])
    nudges = [(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)]
    inside = np.array([Outline(corners).contains_points(points + nudge) for nudge in nudges])
    assert visible[inside.all(axis=0)].all()
    assert not visible[~inside.any(axis=0)].any()


@pytest.mark.parametrize("origin", [(1, 1), (30, 50), (-4, -2)])
@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_a_bitmap_covers_what_pydicom_unpacks(origin, syntax):
    bits = np.random.default_rng(0).integers(0, 2, (27, 21), np.uint8)
    packed = pydicom.pixels.pack_bits(bits)
    overlay = [
        (0x10, "US", 27),
        (0x11, "US", 21),
        (0x50, "SS", [*origin]),
        (0x100, "US", 1),
        (0x3000, "OW", packed),
    ]
    plain = dicom_bytes(
        levels(11), ShutterShape="BITMAP", ShutterOverlayGroup=0x6002, TransferSyntaxUID=syntax
    )
    data = rewritten(plain, lambda file: [file.add_new(0x60020000 | tag, *rest) for tag, *rest in overlay])
    header = pydicom.dcmread(io.BytesIO(data), stop_before_pixels=True)
    covered = np.zeros((200, 200), bool)
    covered[49 + origin[0] :, 49 + origin[1] :][:27, :21] = header.overlay_array(0x6002)
    expected = shown(~covered[50:98, 50:114])

    assert_allclose(read(data), expected, atol=1e-6)
    assert_allclose(read(saved(levels(11), "PNG"), sidecar=header.to_json().encode()), expected, atol=1e-6)


def test_the_presentation_value_is_what_shows():
    image = read(dicom_bytes(levels(12), ShutterPresentationValue=0x3333, **CIRCLE))

    assert_allclose(image[~IN_CIRCLE], 0.2)


def test_an_enhanced_image_has_its_shutter_in_its_groups():
    shutter, group = pydicom.Dataset(), pydicom.Dataset()
    shutter.update(CIRCLE)
    group.FrameDisplayShutterSequence = [shutter]

    image = read(dicom_bytes(glaring(IN_CIRCLE), SharedFunctionalGroupsSequence=[group]))

    assert_allclose(image, shown(IN_CIRCLE), atol=1e-6)


@pytest.mark.parametrize(
    "tags",
    [
        dict.fromkeys(RECTANGLE, 0) | {"ShutterShape": "RECTANGULAR"},
        RECTANGLE | {"ShutterLeftVerticalEdge": None},
        CIRCLE | {"RadiusOfCircularShutter": 0},
        {"ShutterShape": "POLYGONAL", "VerticesOfThePolygonalShutter": [1, 2, 3]},
        {"ShutterShape": "BITMAP", "ShutterOverlayGroup": 0x6000},
        {"ShutterShape": "STAR"},
    ],
)
def test_an_incomplete_shutter_covers_nothing_and_is_flagged(tags):
    result = picture(dicom_bytes(levels(12), **tags))

    assert_allclose(result.full(), RAMP, atol=1e-3)
    assert result.facts["flags"] == "unusable shutter"
