import cv2
import numpy as np
import pytest

from cxrprep.manifests.errors import InputError
from cxrprep.pipeline.extract import Extractor, extractors_for
from cxrprep.pipeline.features.robust import VIEW, LungsAlone
from cxrprep.pipeline.features.robust.framing import without_frame
from cxrprep.pipeline.features.robust.marks import without_marks
from cxrprep.pipeline.features.robust.normalise import BLANK, MARGIN, normalise
from cxrprep.pipeline.phantoms import phantom
from cxrprep.pipeline.resize import resize

WEIGHT = cv2.circle(np.zeros((128, 128), np.float32), (64, 64), 50, 1, -1)


def texture(seed):
    """Noise whose amplitude falls with frequency, as a radiograph's does."""
    noise = np.random.default_rng(seed).normal(size=(128, 128)).astype(np.float32)
    image = sum(cv2.GaussianBlur(noise, (0, 0), width) * width for width in (1, 2, 4, 8, 16))
    return 0.5 + 0.08 * image / image.std()


def distance(one, other):
    return np.linalg.norm(one - other) / np.linalg.norm(one - one.mean())


@pytest.mark.parametrize("seed", range(3))
def test_nothing_beyond_the_lungs_margin_reaches_the_result(seed):
    image = texture(seed)
    near = cv2.circle(np.zeros((128, 128), np.uint8), (64, 64), 51 + MARGIN, 1, -1) > 0
    other = np.where(near, image, np.random.default_rng(seed).random(image.shape, np.float32))

    result = normalise(image, WEIGHT)

    assert np.array_equal(result, normalise(other, WEIGHT))
    assert (result[WEIGHT == 0] == np.float32(BLANK)).all()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("habit", "left"),
    [
        (lambda x: x**0.5, 0.05),
        (lambda x: 0.5 + np.tanh(4 * (x - 0.5)) / 2.1, 0.05),
        (lambda x: 2 * x - cv2.GaussianBlur(x, (0, 0), 2), 0.12),
        (lambda x: cv2.GaussianBlur(x, (0, 0), 1.2), 0.12),
    ],
    ids=["gamma", "s-curve", "sharpened", "blurred"],
)
def test_tone_and_sharpness_are_cancelled_and_the_content_is_kept(seed, habit, left):
    result = normalise(texture(seed), WEIGHT)

    assert distance(result, normalise(habit(texture(seed)), WEIGHT)) < left
    assert np.corrcoef(result[WEIGHT > 0], texture(seed)[WEIGHT > 0])[0, 1] > 0.8


@pytest.mark.parametrize("ink", [0, 1])
@pytest.mark.parametrize("seed", range(3))
def test_letters_are_painted_out_and_what_lies_between_their_strokes_stays(seed, ink):
    film = cv2.resize(texture(seed), (VIEW.size,) * 2, interpolation=cv2.INTER_CUBIC)
    letters = cv2.putText(np.zeros(film.shape, np.uint8), "AP 12", (130, 220), 0, 1.2, 255, 2) > 127
    away = cv2.dilate(letters.view(np.uint8), np.ones((7, 7))) == 0

    result = without_marks(np.where(letters, np.float32(ink), film))

    assert np.abs(result - film)[letters].mean() < 0.03
    assert np.abs(result - film)[away].mean() < 1e-4


@pytest.mark.parametrize("sharpening", [0, 3])
def test_a_film_without_marks_is_not_painted_however_sharp(sharpening):
    film = cv2.resize(texture(0), (VIEW.size,) * 2, interpolation=cv2.INTER_CUBIC)
    film += sharpening * (film - cv2.GaussianBlur(film, (0, 0), 4))

    assert np.array_equal(without_marks(film), film)


def test_a_variant_is_the_same_lungs_with_a_habit_that_its_seed_draws():
    plane = resize(phantom(np.random.default_rng(0)), (VIEW.size,) * 2)
    original = LungsAlone(plane).original
    variants = [LungsAlone(plane, seed=seed).variant for seed in range(8)]

    assert np.array_equal(variants[3], LungsAlone(plane, seed=3).variant)
    assert len({variant.tobytes() for variant in variants}) == 8
    for variant in variants:
        assert np.array_equal(variant == np.float32(BLANK), original == np.float32(BLANK))
        assert 0.005 < distance(original, variant) < 0.8


def test_frames_come_off_whatever_their_grey_and_a_picture_without_one_stays():
    framed = np.pad(np.pad(texture(0), ((9, 20), (14, 5)), constant_values=1), 7)
    framed[10:13, 30:38] = 0.3  # A label in the frame.

    assert np.array_equal(without_frame(framed), texture(0)[2:-2, 2:-2])
    assert np.array_equal(without_frame(texture(0)), texture(0))


@pytest.mark.parametrize("content", ["black", "grey", "a dot", "a line", "noise"])
def test_a_picture_without_lungs_gives_numbers_all_the_same(content):
    plane = np.full((VIEW.size,) * 2, 0.4 * (content == "grey"), np.float32)
    plane[200, 200 if content == "a dot" else slice(None)] += content.startswith("a ")
    plane += (content == "noise") * np.random.default_rng(0).random(plane.shape, np.float32)

    result = np.array([LungsAlone(plane).original, *(LungsAlone(plane, seed=n).variant for n in range(5))])

    assert ((result >= 0) & (result <= 1)).all()


def test_a_robust_build_has_the_plain_versions_too_and_outdates_none():
    plain = [each.recipe() for each in extractors_for(["cxr", "pzm", "sketch"], {})]
    *usual, cxr, pzm, variant = (
        each.recipe() for each in extractors_for(["cxr", "pzm", "sketch"], {"robust": True})
    )

    assert usual == plain
    assert (cxr.robust, pzm.robust) == (True, True)
    assert (variant, variant.feature, variant.built_as) == (cxr.variant, "cxr_variant", "cxr")
    assert not cxr.supersedes(plain[0])
    assert Extractor.from_recipe(cxr).recipe() == cxr
    with pytest.raises(InputError, match="one of the two"):
        extractors_for(["cxr"], {"robust": True, "hide_lungs": "box"})
