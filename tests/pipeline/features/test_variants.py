import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, stats

from benchmarks.oracles import fine_moments, relative_error
from cxrprep.manifests.errors import InputError
from cxrprep.pipeline import pseudo_zernike, read_image
from cxrprep.pipeline.features.variants import OPERATIONS, Variants, list_variants, variant_images
from cxrprep.pipeline.phantoms import phantom
from cxrprep.pipeline.resize import resize

GREY = np.full((256, 256), 0.5)


def chest(size):
    return phantom(np.random.default_rng(0), "covid19", size)


def made_by(operation, image, augment=2):
    """The amounts and the pictures of one operation, on the image and then on its mirror."""
    indices = [i for i, variant in enumerate(list_variants(augment)) if variant.operation == operation]
    variants, pictures = zip(*variant_images(image, augment, 5, indices), strict=True)
    return [variant.amount for variant in variants], np.array(pictures)


def amounts(operation, augment):
    return [v.amount for v in list_variants(augment) if v.operation == operation and not v.mirrored]


@pytest.mark.parametrize(("augment", "count"), [(0, 2), (1, 20), (7, 128), (30, 542)])
def test_there_are_two_of_nine_q_plus_one(augment, count):
    variants = list_variants(augment)

    assert len(variants) == Variants(augment=augment).shape[0] == count
    assert variants[:: count // 2] == [("original", None, False), ("original", None, True)]


@pytest.mark.parametrize(
    ("operation", "middle", "step"),
    [
        ("horizontal_shear", 0, 0.01),
        ("vertical_shear", 0, 0.01),
        ("rotation", 0, 2),
        ("gamma", 1, 0.04),
        ("scaling", 1, 0.02),
    ],
)
def test_thirty_amounts_lie_evenly_about_no_change(operation, middle, step):
    assert_allclose(amounts(operation, 30), [middle + step * n for n in range(-15, 16) if n])


def test_other_counts_span_the_same_range():
    assert [amounts("rotation", q) for q in (1, 2, 3, 4)] == [
        [30],
        [-30, 30],
        [-30, 15, 30],
        [-30, -15, 15, 30],
    ]


def test_speckle_is_uniform_with_variance_one_twentieth():
    noise = made_by("speckle", GREY / 2)[1].ravel() * 4 - 1

    assert stats.kstest(noise, stats.uniform(-(0.15**0.5), 2 * 0.15**0.5).cdf).statistic < 0.004
    assert noise.var() == pytest.approx(0.05, rel=0.01)


def test_gaussian_noise_has_variance_one_hundredth():
    noise = made_by("gaussian", GREY)[1].ravel() - 0.5

    assert stats.kstest(noise, stats.norm(0, 0.1).cdf).statistic < 0.004
    assert noise.var() == pytest.approx(0.01, rel=0.01)


def test_salt_and_pepper_each_take_one_pixel_in_forty():
    values, counts = np.unique(made_by("salt_and_pepper", GREY)[1], return_counts=True)

    assert values.tolist() == [0, 0.5, 1]
    assert_allclose(counts / counts.sum(), [0.025, 0.95, 0.025], atol=0.0015)


@pytest.mark.parametrize("operation", ["speckle", "salt_and_pepper", "gaussian"])
def test_noise_is_independent_between_pixels_variants_and_the_mirror(operation):
    pictures = made_by(operation, GREY)[1]
    shifted = [np.roll(pictures[0], 1, axis) for axis in (0, 1)]

    correlations = np.corrcoef(np.reshape([*pictures, *pictures[2:, :, ::-1], *shifted], (8, -1)))

    assert_allclose(correlations, np.eye(8), atol=0.02)


@pytest.mark.parametrize(
    ("operation", "matrix"),
    [
        ("horizontal_shear", lambda k: [[1, k], [0, 1]]),
        ("vertical_shear", lambda k: [[1, 0], [k, 1]]),
        ("rotation", lambda d: [[0.75**0.5, -np.sign(d) / 2], [np.sign(d) / 2, 0.75**0.5]]),
        ("scaling", lambda s: [[s, 0], [0, s]]),
    ],
)
def test_warps_are_bilinear_about_the_centre_and_fill_with_black(operation, matrix):
    image = chest(65)
    x, y = np.meshgrid(np.arange(-32, 33), np.arange(32, -33, -1))
    values, pictures = made_by(operation, image)

    for amount, picture in zip(values[:2], pictures, strict=False):
        from_x, from_y = np.tensordot(np.linalg.inv(matrix(amount)), [x, y], 1)
        expected = ndimage.map_coordinates(image, [32 - from_y, 32 + from_x], order=1, mode="grid-constant")
        assert_allclose(picture, expected, atol=0.02)  # OpenCV 4 rounds positions to 1/32 of a pixel.
        assert abs(picture - expected).mean() < 1e-3


@pytest.mark.parametrize("operation", ["horizontal_shear", "vertical_shear", "rotation"])
def test_the_mirrored_half_holds_the_same_warps_of_the_mirror(operation):
    image = chest(64)

    assert_allclose(made_by(operation, image)[1][2:], made_by(operation, image[:, ::-1])[1][1::-1], atol=0.02)


def test_gamma_is_a_power():
    image = np.linspace(0, 1, 256).reshape(16, 16)
    exponents, pictures = made_by("gamma", image, 30)

    assert_allclose(pictures[:30], [image**exponent for exponent in exponents[:30]], rtol=1e-5)


@pytest.mark.parametrize(("size", "longest"), [(256, 15), (64, 4)])
def test_translation_is_by_whole_pixels_uniform_and_scaled_to_the_image(size, longest):
    image, centre = np.full((size, size), 0.5), size // 2
    image[centre, centre] = 1
    pictures = made_by("translation", image, 200)[1][:200]

    shifts = np.argwhere(pictures == 1)[:, 1:] - centre

    assert_array_equal((pictures > 0).sum(axis=(1, 2)), (size - abs(shifts)).prod(axis=1))
    assert (shifts.min(), shifts.max()) == (-longest, longest)
    assert stats.chisquare(np.bincount(shifts.ravel() + longest)).pvalue > 0.001
    assert abs(np.corrcoef(shifts.T)[0, 1]) < 0.25


def test_every_picture_stays_in_range():
    image = np.random.default_rng(0).integers(0, 2, (31, 31))

    pictures = np.array([picture for _, picture in variant_images(image)])

    assert (pictures.min(), pictures.max()) == (0, 1)


@pytest.mark.parametrize("settings", [{}, {"mapping": "inside"}, {"magnitudes": True}])
def test_each_row_is_the_moments_of_its_picture(settings):
    image, feature = chest(51), Variants(augment=3, order=8, pzm_size=51, **settings)

    rows = feature.compute(image, 11)

    assert rows.shape == feature.shape
    assert_array_equal(rows[0], pseudo_zernike(image, 8, **settings))
    assert_allclose(
        rows, pseudo_zernike([p for _, p in variant_images(image, 3, 11)], 8, **settings), atol=2e-6
    )


@pytest.mark.parametrize("mapping", ["over", "inside"])
def test_every_kind_is_within_1e_2_of_the_fine_integral_on_real_ct(shared, mapping):
    image = resize(read_image(shared / "data" / "ct2" / "COVID" / "Covid (1).png"), (256, 256)).clip(0, 1)
    mirrored_half = range(10, 20)

    rows = Variants(augment=1, mapping=mapping).compute(image, 3)[mirrored_half]

    pictures = [picture for _, picture in variant_images(image, 1, 3, mirrored_half)]
    assert relative_error(rows, fine_moments(pictures, 19, mapping, 512, 2048)).max() < 1e-2


def test_the_seed_changes_the_random_variants_alone():
    image, feature = chest(256), Variants(augment=2, order=4)

    changed = (feature.compute(image, 1) != feature.compute(image, 2**64 - 1)).any(axis=1)

    assert changed.tolist() == [OPERATIONS.get(v.operation, "fixed") is None for v in list_variants(2)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((255 * GREY,), r"in \[0, 1\]"),
        ((GREY * np.nan,), "nan"),
        ((GREY[1:],), "square"),
        ((GREY, 1, 0, [20]), "0 to 19"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        list(variant_images(*arguments))
