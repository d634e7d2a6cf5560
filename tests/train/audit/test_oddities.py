import numpy as np
import pytest
from numpy.testing import assert_allclose

from cxrprep.pipeline.phantoms import phantom
from cxrprep.pipeline.resize import resize
from cxrprep.train.audit.oddities import GRID, UPRIGHT_CHEST, Oddity, describe, find_oddities
from tests.sketches import chests


def thumbnail(image):
    return resize(np.asarray(image, np.float32), (112, 112)).astype(np.uint8)


@pytest.fixture(scope="module")
def usual():
    return np.array([thumbnail(image) for image in chests(45)])


def test_the_stored_template_is_the_mean_of_eight_phantoms():
    rng = np.random.default_rng(0)
    phantoms = np.array([phantom(rng, size=4 * GRID) * 255 for _ in range(8)]).astype(np.uint8)

    assert_allclose(UPRIGHT_CHEST, describe(phantoms)[1].mean(0)[: GRID**2], atol=0.01)


def test_usual_images_raise_no_alarm(usual):
    assert find_oddities([usual[:20], usual[20:]]) == []


@pytest.mark.parametrize(("invert", "turns"), [(False, 1), (False, 2), (False, 3), (True, 0), (True, 1)])
@pytest.mark.parametrize("every", [45, 2, 1], ids=["one", "half", "all"])
def test_the_suggestion_undoes_the_fault(usual, invert, turns, every):
    images = usual.copy()
    images[::every] = np.rot90(255 - usual[::every] if invert else usual[::every], turns, (1, 2))

    found = find_oddities([images])

    assert [(each.position, each.invert, each.rotate) for each in found] == [
        (position, invert, 90 * turns) for position in range(0, 45, every)
    ]


def test_blank_one_lung_and_foreign_images_are_told_apart(usual):
    blank = np.random.default_rng(0).integers(100, 110, (112, 112))
    blank[2:7, 2:7] = 255  # A side marker does not make it a picture.
    stripes = np.tile(np.arange(112) % 28 < 14, (112, 1)) * 200
    odd = np.array([blank, thumbnail(usual[0][:, 12:52]), stripes], np.uint8)

    found = find_oddities([odd, usual])

    assert [(each.position, each.looks) for each in found] == [
        (0, "blank"),
        (1, "not frontal"),
        (2, "unlike the rest"),
    ]


@pytest.mark.parametrize("count", [5, 45])
def test_lung_masks_say_which_chests_are_not_frontal_but_nothing_of_other_modalities(usual, count):
    has_lungs = np.arange(count) != 3

    assert find_oddities([usual[:count]], has_lungs) == [Oddity(position=3, looks="not frontal")]
    assert find_oddities([usual[:count]], ~has_lungs) == []


def test_a_turned_chest_has_no_mask_and_keeps_its_remedy(usual):
    images = np.array([np.rot90(usual[0]), *usual[1:]])

    assert find_oddities([images], np.arange(45) > 0) == [Oddity(position=0, looks="rotated", rotate=90)]


def test_among_a_few_images_only_blank_ones_are_found(usual):
    few = np.array([usual[0], 255 - usual[1], usual[2] * 0])

    assert find_oddities([few]) == [Oddity(position=2, looks="blank")]
