"""Decoding JPEG 2000 only as far as each feature needs."""

import dataclasses
import io

import imagecodecs
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from pydicom import uid

from cxrprep.cache import open_dataset
from cxrprep.pipeline import read_image
from cxrprep.pipeline.build.execution import build
from cxrprep.pipeline.build.job import Job
from cxrprep.pipeline.extract import Extractor
from cxrprep.pipeline.inputs.from_files import features_from_files
from cxrprep.pipeline.phantoms import phantom
from cxrprep.pipeline.readers.dicom_writer import dicom_bytes
from cxrprep.pipeline.readers.options import ReadSettings, View
from cxrprep.pipeline.resize import reduced_taps
from tests.pipeline.readers.pictures import picture

WINDOW = {"WindowCenter": 2048, "WindowWidth": 4096}
CHEST = np.rint(4095 * phantom(np.random.default_rng(0), "normal", (520, 511))).astype(np.uint16)
WHOLE, REDUCED = ReadSettings(reduce_jpeg2000=0), ReadSettings(reduce_jpeg2000=32)


def dicom(pixels=CHEST, depth=12, **tags):
    stream = imagecodecs.jpeg2k_encode(pixels, codecformat="j2k", bitspersample=depth, resolutions=5)
    return dicom_bytes(
        pixels, streams=[stream], TransferSyntaxUID=uid.JPEG2000Lossless, BitsStored=12, **tags
    )


def own(image):
    return image[:2, :2]


@pytest.mark.parametrize("seed", range(8))
def test_a_ramp_is_resized_to_the_same_place_from_any_level(seed):
    rng = np.random.default_rng(seed)
    length, halvings, size = int(rng.integers(200, 900)), 1 + seed % 3, int(rng.integers(8, 300))
    margin = int(rng.integers(16, 60))
    first, weights = reduced_taps(length, halvings, size, margin)

    places = (weights * (first + np.arange(len(weights))[:, None])).sum(axis=0) * 2**halvings + 0.5

    centres = margin + (np.arange(size) + 0.5) * (length - 2 * margin) / size
    assert_allclose(places, centres, atol=0.1 * 2**halvings)  # A sample is a step, and not a slope.
    assert abs((places - centres).mean()) < 0.1
    assert_allclose(reduced_taps(length, halvings, size).weights.sum(axis=0), 1, atol=1e-6)


@pytest.mark.parametrize("turn", [0, 90])
@pytest.mark.parametrize("options", [{}, {"tile_size": (128, 128)}], ids=str)
def test_a_reduced_file_gives_the_picture_of_the_whole(options, turn):
    file = io.BytesIO()
    Image.fromarray((CHEST >> 4).astype(np.uint8)).save(file, "JPEG2000", irreversible=True, **options)
    views = [View(size=48), View(size=32, crop=0.2)]

    whole, reduced = (
        picture(file.getvalue(), reading=ReadSettings(reduce_jpeg2000=side), rotate=turn) for side in (0, 100)
    )

    assert reduced.facts == whole.facts | {"decoder": "pillow at 1/4"}
    for ours, expected in zip(reduced.views(views), whole.views(views), strict=True):
        assert np.abs(ours - expected).mean() < 0.75 / 255


@pytest.mark.parametrize(
    "data",
    [
        dicom(),
        dicom(WindowCenter=-9000, WindowWidth=10),
        dicom(PixelPaddingValue=0, **WINDOW),
        dicom(depth=16, **WINDOW),
        imagecodecs.jpeg2k_encode(CHEST, bitspersample=12),
        imagecodecs.jpeg2k_encode((CHEST >> 4).astype(np.uint8), reversible=True),
        dicom(WindowCenter=2048, WindowWidth=300),
    ],
    ids=[
        "no window",
        "unusable window",
        "padding",
        "spare bits",
        "a deep file",
        "lossless bytes",
        "narrow window",
    ],
)
def test_what_averaging_would_change_is_decoded_whole(data):
    assert_array_equal(picture(data, reading=REDUCED).full(), picture(data, reading=WHOLE).full())


def test_read_image_is_full_size(tmp_path):
    pixels = np.tile(CHEST, (2, 3))
    (tmp_path / "a.dcm").write_bytes(dicom(pixels, **WINDOW))

    assert picture((tmp_path / "a.dcm").read_bytes()).facts["decoder"] == "pillow at 1/2"
    assert_allclose(read_image(tmp_path / "a.dcm"), pixels / 4095, atol=1e-6)


def test_each_feature_gets_its_own_level_in_any_company_and_in_prediction(tmp_path):
    (root := tmp_path / "images").mkdir()
    (root / "a.dcm").write_bytes(dicom(**WINDOW))
    settings = {"reduce_jpeg2000": 32, "size": 100, "cxr.size": 30, "pzm_size": 40, "crop": 0.2, "order": 3}
    settings["stretch"] = False
    levels = {"cxr": "pillow at 1/8", "pzm": "pillow at 1/2", "own": "pillow at 1/2", "mf": "openjpeg"}

    def built(name, *features):
        cache = tmp_path / name
        build(Job(source="folder", root=root, cache=cache, features=features, settings=settings, workers=1))
        return open_dataset(cache, "folder")

    together = built("all", "mf", "cxr", own, "pzm")

    assert {name: together[name].facts()[0]["decoder"] for name in levels} == levels
    for name, feature in (("cxr", "cxr"), ("pzm", "pzm"), ("own", own)):
        assert_array_equal(built(name, feature)[name][0], together[name][0])
        (predicted,) = features_from_files([together[name].recipe], [root / "a.dcm"], features=[own])
        assert_array_equal(predicted.arrays[name], together[name][0])


@pytest.mark.parametrize(("border", "decoder"), [(3600, "openjpeg"), (4095, "pillow at 1/4")])
def test_the_ringing_of_a_blanked_border_does_not_scale_the_moments(tmp_path, border, decoder):
    pixels = CHEST // 2
    pixels[:, :52], pixels[:, -50:] = border, 0
    (tmp_path / "a.dcm").write_bytes(dicom(pixels, **WINDOW))

    def moments(side):
        settings = {"reduce_jpeg2000": side, "pzm_size": 48, "order": 3}
        cache = tmp_path / f"cache{side}"
        build(
            Job(source="folder", root=tmp_path, cache=cache, features=["pzm"], settings=settings, workers=1)
        )
        return open_dataset(cache, "folder")["pzm"]

    whole, reduced = moments(0), moments(32)

    assert reduced.facts()[0]["decoder"] == decoder
    assert np.linalg.norm(reduced[0] - whole[0]) < 0.01 * np.linalg.norm(whole[0])


def test_a_default_build_takes_the_place_of_the_first_readers_default():
    today, whole, coarse = (
        Extractor.of("cxr", settings).recipe()
        for settings in ({}, {"reduce_jpeg2000": 0}, {"reduce_jpeg2000": 64})
    )
    released = dataclasses.replace(whole, revisions={**whole.revisions, "reading": 1})

    assert [each.differs_only_in_reader(released) for each in (today, whole, coarse)] == [True, True, False]
    assert not today.differs_only_in_reader(whole)
    assert Extractor.from_recipe(released).reading == WHOLE
