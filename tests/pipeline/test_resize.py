import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from cxrprep.pipeline.resize import resize, resize_bands, taps

sides = st.integers(1, 40)


def literal(line, size):
    if size <= len(line):
        return np.repeat(line, size).reshape(size, -1).mean(axis=1)
    return np.interp((np.arange(size) + 0.5) * len(line) / size - 0.5, np.arange(len(line)), line)


@settings(derandomize=True, deadline=None)
@given(sides, sides, sides, sides)
def test_each_axis_is_averaged_or_interpolated_on_its_own(rows, cols, new_rows, new_cols):
    image = np.random.default_rng(0).random((rows, cols))

    expected = np.apply_along_axis(literal, 1, np.apply_along_axis(literal, 0, image, new_rows), new_cols)

    assert_allclose(resize(image, (new_rows, new_cols)), expected, atol=1e-6)


@pytest.mark.parametrize(("shape", "method"), [((224, 97), cv2.INTER_AREA), ((700, 512), cv2.INTER_LINEAR)])
def test_agrees_with_opencv_where_both_axes_go_the_same_way(shape, method):
    image = np.random.default_rng(0).random((501, 333), np.float32)

    assert_allclose(resize(image, shape), cv2.resize(image, shape[::-1], interpolation=method), atol=1e-4)


def test_the_same_size_is_an_exact_copy():
    image = np.random.default_rng(0).random((9, 7), np.float32)

    resized = resize(image, (9, 7))

    assert_array_equal(resized, image)
    assert not np.shares_memory(resized, image)


def test_leading_axes_are_kept_and_integers_are_not_rounded():
    stack = np.arange(24, dtype=np.uint8).reshape(2, 3, 2, 2)

    assert_array_equal(
        resize(stack, (1, 1)), stack.mean(axis=(2, 3), keepdims=True, dtype=np.float32), strict=True
    )


@pytest.mark.parametrize("shape", [(700, 900), (40, 70_000), (5000, 30), (3, 3)])
def test_bands_give_the_same_bits_as_the_whole_image(shape):
    image = np.random.default_rng(0).random(shape, np.float32)
    sizes = (1, 17, 64, 512)

    def fill(top, band):
        band[:] = image[top : top + len(band)]

    planes = resize_bands(fill, shape, [(taps(shape[0], size, 1), taps(shape[1], size, 1)) for size in sizes])

    for size, plane in zip(sizes, planes, strict=True):
        assert_array_equal(plane, resize(image[1:-1, 1:-1], (size, size)))


@pytest.mark.parametrize(("old", "new"), [((5,), (2, 2)), ((0, 3), (2, 2)), ((3, 3), (0, 2))])
def test_an_empty_or_flat_array_is_refused(old, new):
    with pytest.raises(ValueError, match="cannot be resized"):
        resize(np.zeros(old), new)
