from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.oracles import literal_multi_feature
from cxrprep.manifests.errors import InputError
from cxrprep.pipeline import multi_feature, read_image
from cxrprep.pipeline.features.cxr import to_levels
from cxrprep.pipeline.features.mf import MultiFeature
from cxrprep.pipeline.phantoms import phantom

CLOSE = 0.1 / 255


def chest(size, seed=0):
    return phantom(np.random.default_rng(seed), "covid19", size)


@pytest.mark.parametrize("name", ["006f3a8a", "00870a9c", "0957ce54"])
def test_golden_vectors_within_one_level(shared, name):
    golden = np.load(shared / "golden" / "multi-feature" / f"{name}.npz")

    levels = to_levels(multi_feature(golden["input"] / 65535))

    assert abs(levels.astype(int) - golden["output"]).max() <= 1


def test_the_oracle_gives_a_golden_vector(shared):
    golden = np.load(shared / "golden" / "multi-feature" / "006f3a8a.npz")

    assert_allclose(255 * literal_multi_feature(golden["input"]), golden["output"], rtol=0, atol=0.501)


def test_a_real_radiograph_at_its_own_size_matches_the_oracle(shared):
    image = read_image(shared / "data" / "cxr3" / "covid19" / "16654_1_1.jpg")

    assert_allclose(multi_feature(image), literal_multi_feature(image), rtol=0, atol=CLOSE)


@pytest.mark.parametrize(
    "shape", [(224, 224), (135, 225), (127, 211), (200, 97), (48, 513), (36, 1100), (900, 40)]
)
def test_odd_prime_and_oblong_sizes_match_the_oracle(shape):
    image = chest(shape)

    found = multi_feature(image)

    assert (found.shape, found.dtype) == ((3, *shape), np.float32)
    assert_allclose(found, literal_multi_feature(image), rtol=0, atol=CLOSE)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(3, 40), st.integers(3, 40), st.integers(0, 1000))
def test_noise_of_any_small_size_matches_the_oracle(rows, cols, seed):
    image = np.random.default_rng(seed).random((rows, cols))

    found = multi_feature(image)

    assert 0 <= found.min() <= found.max() <= 1
    assert_allclose(found, literal_multi_feature(image), rtol=0, atol=CLOSE)


def test_a_framed_image_with_burnt_in_text_matches_the_oracle():
    image = np.pad(0.2 * chest(160), 48)
    image[8:20, 8:40:3] = 1

    assert_allclose(multi_feature(image), literal_multi_feature(image), rtol=0, atol=1 / 255)


@pytest.mark.parametrize(("gain", "offset"), [(4095, -1024), (1e-200, 0), (1e300, -5e299), (1, 1e5)])
def test_gain_and_offset_change_nothing(gain, offset):
    image = chest(96).astype(np.float64)

    assert_allclose(multi_feature(gain * image + offset), multi_feature(image), rtol=0, atol=CLOSE)


@pytest.mark.parametrize("move", [np.fliplr, np.flipud, np.transpose])
def test_the_result_follows_flips_and_transposition(move):
    image = chest((90, 120))

    expected = [move(channel) for channel in multi_feature(image)]

    assert_allclose(multi_feature(move(image)), expected, rtol=0, atol=CLOSE)


def test_a_bright_line_has_the_highest_phase_and_a_dark_one_the_lowest():
    image = np.zeros((128, 128))
    image[:, 32], image[:, 96] = 1, -1

    assert_allclose(multi_feature(image)[0][:, [32, 96]], np.tile([1, 0], (128, 1)), atol=1e-4)


@pytest.mark.parametrize("dtype", ["u1", "i2", ">u2", "i8", "f2", "?"])
def test_any_real_type_gives_the_same_result(dtype):
    image = (255 * chest(64) - 60).clip(0).astype(dtype)

    assert_allclose(multi_feature(image), multi_feature(image.astype(float).tolist()), rtol=0, atol=CLOSE)


@pytest.mark.parametrize("image", [np.zeros((5, 9)), np.full((8, 8), 7), 1 + 1e-7 * np.eye(6)])
def test_a_flat_image_gives_zeros(image):
    assert_array_equal(multi_feature(image), np.zeros((3, *image.shape)))


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.ones((2, 9)), "at least 3 x 3"),
        (np.ones((8, 8, 3)), "colour"),
        (np.diag([1, 2, np.nan]), "NaN"),
        (np.diag([1, 2, -np.inf]), "infinity"),
        (np.eye(4, dtype=complex), "real numbers"),
        ("chest.dcm", "read_image"),
    ],
)
def test_what_is_not_a_grey_image_is_refused(image, message):
    with pytest.raises(InputError, match=message):
        multi_feature(image)


def test_threads_do_not_disturb_each_other():
    images = [chest(96 + 16 * (seed % 2), seed) for seed in range(6)] * 6

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(multi_feature, images))

    for image, found in zip(images, together, strict=True):
        assert_array_equal(found, multi_feature(image))


def test_the_cached_feature_is_computed_at_512_and_then_averaged():
    image, feature = chest(512), MultiFeature(size=128)

    expected = 255 * multi_feature(image).reshape(3, 128, 4, 128, 4).mean(axis=(2, 4))

    assert feature.view.size == 512
    assert_allclose(feature.compute(image, 0), expected, rtol=0, atol=0.501)
