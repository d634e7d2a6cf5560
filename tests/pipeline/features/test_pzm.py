import math
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.oracles import fine_moments, pixel_basis, relative_error
from cxrprep.manifests.errors import InputError
from cxrprep.pipeline import pseudo_zernike, read_image
from cxrprep.pipeline.features.pzm import PseudoZernike, reconstruct
from cxrprep.pipeline.features.pzm.basis import radial
from cxrprep.pipeline.phantoms import phantom
from cxrprep.pipeline.readers.options import View
from cxrprep.pipeline.resize import resize

both_mappings = pytest.mark.parametrize("mapping", ["over", "inside"])
RAMP = np.tile(np.arange(-255, 256, 2) / 256, (256, 1))


def chest(size, seed=0):
    return phantom(np.random.default_rng(seed), "pneumonia", size)


def polynomial(p, m, r):
    return list(radial(p, m, np.atleast_1d(np.asarray(r, float))))[-1]


@pytest.mark.parametrize(
    ("p", "m", "expected"), [(1, 0, -0.5), (5, 2, 0.15625), (19, 0, 0.176197052002), (19, 7, -0.226081848145)]
)
def test_radial_polynomials_at_one_half(p, m, expected):
    assert_allclose(polynomial(p, m, 0.5), expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize(("p", "m"), [(2, 0), (2, 1), (6, 6), (19, 3), (60, 11), (255, 0), (255, 100)])
def test_radial_polynomials_equal_the_factorial_sum_in_exact_arithmetic(p, m):
    f = math.factorial
    terms = [
        (-1) ** s * f(2 * p + 1 - s) // (f(s) * f(p - m - s) * f(p + m + 1 - s)) for s in range(p - m + 1)
    ]
    radii = [Fraction(n, 8) for n in range(9)]

    expected = [float(sum(term * r ** (p - s) for s, term in enumerate(terms))) for r in radii]

    assert_allclose(polynomial(p, m, radii), expected, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize(("order", "size"), [(0, 2), (19, 256), (45, 33), (255, 16)])
def test_a_constant_has_one_moment(order, size):
    moments = pseudo_zernike(np.ones((size, size)), order)

    assert_allclose(moments, math.sqrt(math.pi) * np.eye(1, (order + 1) ** 2)[0], atol=2e-6)


def test_ramps_point_right_and_up():
    expected = math.sqrt(math.pi) / 2 * np.eye(400)[[3, 1]]

    assert_allclose(pseudo_zernike([RAMP, np.rot90(RAMP)]), expected, atol=3e-4)


def test_inside_the_circle_a_constant_covers_the_square_alone():
    assert_allclose(
        pseudo_zernike(np.ones((256, 256)), mapping="inside")[0], 2 / math.sqrt(math.pi), rtol=1e-5
    )


def test_the_basis_is_orthonormal():
    functions = np.array([reconstruct(unit, 256) for unit in np.eye(16)])

    assert_allclose(pseudo_zernike(functions, 3), np.eye(16), atol=0.03)


def test_the_oracles_agree_with_the_closed_forms():
    basis = pixel_basis(256, 1)

    assert_allclose([basis[:, 0].sum(dtype=float), RAMP.ravel() @ basis[:, 3]], [1.77232, 0.88609], atol=1e-5)
    assert_allclose(fine_moments(RAMP, 1, rings=64, angles=256), [0, 0, 0, 0.88623], atol=1e-4)


@both_mappings
def test_moments_are_close_to_the_plain_pixel_sum(mapping):
    image = chest(256)

    expected = image.ravel() @ pixel_basis(256, 10, mapping)

    assert relative_error(pseudo_zernike(image, 10, mapping), expected) < 1e-2


@both_mappings
@pytest.mark.parametrize(("size", "order"), [(256, 19), (101, 30), (32, 9)])
def test_synthetic_images_are_within_2e_3_of_the_fine_integral(size, order, mapping):
    image = chest(size)

    assert relative_error(pseudo_zernike(image, order, mapping), fine_moments(image, order, mapping)) < 2e-3


@pytest.mark.parametrize(("order", "mapping"), [(19, "over"), (40, "over"), (19, "inside")])
def test_real_images_are_within_2e_3_of_the_fine_integral(shared, order, mapping):
    paths = [
        *sorted(shared.glob("data/ct2/*/*.png"))[::220],
        *sorted(shared.glob("data/cxr3/*/*.jpg"))[::200],
    ]
    images = np.array([resize(read_image(path), (256, 256)) for path in paths])

    errors = relative_error(pseudo_zernike(images, order, mapping), fine_moments(images, order, mapping))

    assert errors.max() < 2e-3


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(2, 70), st.integers(0, 24), st.sampled_from(["over", "inside"]))
def test_a_mirror_flips_signs_and_a_quarter_turn_keeps_magnitudes(size, order, mapping):
    image = np.random.default_rng(size).random((size, size))
    signs = [(-1) ** (q if q >= 0 else 1 - q) for p in range(order + 1) for q in range(-p, p + 1)]

    plain, mirrored = pseudo_zernike([image, image[:, ::-1]], order, mapping)
    upright, turned = pseudo_zernike([image, np.rot90(image)], order, mapping, magnitudes=True)

    assert_allclose(mirrored, signs * plain, atol=5e-6)
    assert_allclose(turned, upright, atol=5e-6)


def test_magnitudes_are_listed_by_order_and_repetition():
    image, feature = chest(256), PseudoZernike(magnitudes=True)
    f = pseudo_zernike(image)

    expected = [
        math.hypot(f[p * p + p + m], f[p * p + p - m] if m else 0) for p in range(20) for m in range(p + 1)
    ]

    assert feature.shape == (210,)
    assert_allclose(feature.compute(image, 0), expected, rtol=1e-6)


def test_a_finer_grid_is_closer():
    image = np.random.default_rng(0).random((256, 256))
    exact = fine_moments(image, 6)

    errors = [
        relative_error(PseudoZernike(order=6, pzm_grid=grid).compute(image, 0), exact) for grid in (0.5, 1, 3)
    ]

    assert errors[0] > 2 * errors[1] > 4 * errors[2]


def test_the_papers_preprocessing_is_asked_of_the_reader():
    assert PseudoZernike(crop=200 / 1024).view == View(size=256, crop=200 / 1024, stretch=True)


def test_leading_axes_types_and_layouts_are_free():
    images = np.random.default_rng(0).integers(0, 255, (2, 3, 20, 20), np.uint8)

    moments = pseudo_zernike(np.asfortranarray(images), np.uint8(16))

    assert (moments.shape, moments.dtype) == ((2, 3, 289), np.float32)
    assert_array_equal(moments[1, 2], pseudo_zernike(images[1, 2].tolist(), 16))
    assert pseudo_zernike(images[:0], 4, magnitudes=True).shape == (0, 3, 15)


def test_threads_do_not_disturb_each_other():
    stacks = np.random.default_rng(0).random((12, 10, 64, 64))

    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(pseudo_zernike, stacks)), pseudo_zernike(stacks))


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (np.ones((8, 9)), "Resize them"),
        (np.ones((8, 8, 3)), "grey squares"),
        (np.ones(8), "grey squares"),
        (np.diag([1, np.nan, 1]), "NaN"),
        ("chest.dcm", "read_image"),
    ],
)
def test_what_is_not_a_grey_square_is_refused(images, message):
    with pytest.raises(InputError, match=message):
        pseudo_zernike(images)


@both_mappings
@pytest.mark.parametrize("size", [32, 33])
def test_reconstruction_is_the_weighted_sum_of_the_basis(size, mapping):
    moments = np.random.default_rng(0).normal(size=64)
    pixel_area = {"over": 4, "inside": 2}[mapping] / size**2

    expected = pixel_basis(size, 7, mapping) @ moments / pixel_area

    assert_allclose(reconstruct(moments, size, mapping).ravel(), expected, atol=1e-4)


def test_reconstruction_improves_with_the_order():
    image = chest(128)
    moments, disc = pseudo_zernike(image, 40), reconstruct([1], 128) > 0

    errors = [np.std((reconstruct(moments[: (p + 1) ** 2], 128) - image)[disc]) for p in (2, 10, 19, 40)]

    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < errors[0] / 3


def test_magnitudes_cannot_be_rebuilt():
    with pytest.raises(InputError, match="magnitudes"):
        reconstruct(np.ones(210), 64)
