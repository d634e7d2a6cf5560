import hashlib
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import cxrprep
from cxrprep.cache import open_dataset
from cxrprep.pipeline import extract, lung_mask, read_image
from cxrprep.pipeline.extract import Extractor
from cxrprep.pipeline.features import lungs
from cxrprep.pipeline.features.lungs.segmenter import WEIGHTS
from cxrprep.pipeline.phantoms import phantom
from cxrprep.pipeline.readers.options import View


def dice(one, other):
    return 2 * (one & other).sum() / (one.sum() + other.sum())


@pytest.fixture(scope="module")
def chest():
    return phantom(np.random.default_rng(1000), "pneumonia", 224, masks=True)


def test_a_synthetic_chests_lungs_are_covered_at_any_size_and_range(chest):
    mask = lung_mask(chest.image)
    stretched = lung_mask((4000 * chest.image).astype(np.uint16).repeat(3, axis=1))

    assert mask.dtype == bool
    assert dice(mask, chest.lungs) > 0.75  # A phantom's own mask leaves out what is behind the heart.
    assert dice(stretched[:, 1::3], mask) > 0.99


@pytest.mark.parametrize("gamma", [0.4, 2.5])
def test_tone_does_not_move_the_outline(chest, gamma):
    assert dice(lung_mask(0.4 + 0.1 * chest.image**gamma), lung_mask(chest.image)) > 0.98


def test_other_pictures_have_no_lungs(chest):
    noise = np.random.default_rng(0).random((90, 120))

    for picture in (noise, np.ones((1, 1)), np.zeros((50, 50)), np.rot90(chest.image), np.eye(64)):
        assert_array_equal(lung_mask(picture), np.zeros(picture.shape, bool))


@pytest.mark.parametrize(("image", "cause"), [(np.ones((8, 8, 3)), "one grey"), ([[np.nan, 1]], "finite")])
def test_what_is_no_grey_picture_is_refused(image, cause):
    with pytest.raises(ValueError, match=cause):
        lung_mask(image)


def test_threads_do_not_mix_their_images(chest):
    images = [np.roll(chest.image, shift, axis=1) for shift in range(-12, 12, 2)]

    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(lung_mask, images)), list(map(lung_mask, images)))


def test_the_weights_are_small_and_need_no_torch():
    script = "import sys, cxrprep.pipeline as p; p.lung_mask([[0, 1]]); print('torch' in sys.modules)"

    assert WEIGHTS.stat().st_size < 10**6
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


def test_the_weights_are_in_the_keys_that_depend_on_them_and_in_no_other(monkeypatch):
    versions = [("lungs", {}), ("mf", {"hide_lungs": "auto"}), ("mf", {"hide_lungs": "box"}), ("mf", {})]
    before = [Extractor.of(*version).recipe() for version in versions]
    monkeypatch.setattr(extract, "weights_digest", lambda: "other")

    after = [Extractor.of(*version).recipe() for version in versions]

    assert [old.key != new.key for old, new in zip(before, after, strict=True)] == [True, True, False, False]
    assert hashlib.sha256(WEIGHTS.read_bytes()).hexdigest().startswith(before[0].segmenter)


def test_a_cropped_view_gets_the_same_crop_of_the_mask():
    mask = np.zeros((112, 112), np.uint8)
    mask[28:56, 56:84] = 255

    assert_allclose(lungs.lungs_in(View(size=2, crop=0.25), mask), [[0, 1], [0, 0]], atol=1e-6)


def test_a_build_prefers_the_users_mask_and_hides_what_it_cached(chest, tmp_path):
    square = np.zeros((224, 224), np.uint8)
    square[40:80, 100:200] = 255
    film = np.rint(1 + 254 * chest.image).astype(np.uint8)
    noise = np.random.default_rng(0).integers(1, 256, film.shape, np.uint8)
    for name, picture in {"a": film, "b": film, "c": film, "d": noise, "m": square}.items():
        Image.fromarray(picture).save(tmp_path / f"{name}.png")
    (tmp_path / "broken.png").write_bytes(b"not a picture")
    table = {
        "path": [f"{name}.png" for name in "abcd"],
        "label": "normal",
        "mask": ["", "m.png", "broken.png", ""],
    }
    pd.DataFrame(table).to_csv(tmp_path / "labels.csv", index=False)
    options = {"manifest": tmp_path / "labels.csv", "cache": tmp_path / "cache", "name": "ward", "workers": 1}

    summary = cxrprep.build("table", features="cxr,lungs", hide_lungs="auto", **options)

    data = open_dataset(tmp_path / "cache", "ward")
    masks, hidden = data["lungs"][:], data.array("cxr", hide_lungs="auto")[:] == 0
    assert dice(masks[0] >= 128, lung_mask(film)[::2, ::2]) > 0.97
    assert hidden[0][lung_mask(film)].all()
    assert dice(hidden[0], lung_mask(film)) > 0.9
    assert_array_equal(masks[1], square[::2, ::2])
    assert_array_equal(hidden[1], square > 0)
    assert_array_equal(masks[2], masks[0])
    assert list(summary.flagged) == ["unusable lung mask, so the built-in one was taken"]
    assert not masks[3].any()
    assert hidden[3][23:201, 18:206].all()


def _framed(image):
    return np.pad(image, 50, constant_values=1), lambda mask: mask[50:-50, 50:-50]


def _lettered(image):
    levels = cv2.putText((255 * image).astype(np.uint8), "AP SUPINE 12", (10, 120), 0, 1, 255, 2)
    return levels, lambda mask: mask


def _tilted(image):
    def turn(picture, degrees):
        return cv2.warpAffine(picture, cv2.getRotationMatrix2D((160, 160), degrees, 1), (320, 320))

    return turn(np.pad(image, 32), 20), lambda mask: turn(mask.view(np.uint8), -20)[32:-32, 32:-32] > 0


@pytest.mark.parametrize("habit", [_framed, _lettered, _tilted])
def test_other_hospitals_films_keep_their_masks_under_a_habit(shared, habit):
    scores = []
    for path in sorted((shared / "data/cxr3/normal").iterdir())[::16]:
        image = cv2.resize(read_image(path), (256, 256), interpolation=cv2.INTER_AREA)
        changed, undo = habit(image)
        scores.append(dice(undo(lung_mask(changed)), lung_mask(image)))

    assert np.median(scores) > 0.94
