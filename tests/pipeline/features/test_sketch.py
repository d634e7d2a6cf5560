import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cxrprep.cache.sketches.keypoints import LEVELS
from cxrprep.cache.sketches.rows import SKETCH
from cxrprep.pipeline.features.sketch import Sketch
from cxrprep.pipeline.phantoms import phantom


def record(plane):
    return Sketch().compute(np.ascontiguousarray(plane), 0).view(SKETCH)[0]


def test_the_thumbnail_is_the_plane_halved():
    plane = phantom(np.random.default_rng(0), size=224)

    assert_allclose(record(plane)["thumbnail"], 255 * plane.reshape(112, 2, 112, 2).mean((1, 3)), atol=0.501)


@pytest.mark.parametrize(
    "change", [np.fliplr, np.flipud, lambda plane: 1 - plane], ids=["mirrored", "flipped", "inverted"]
)
def test_keypoint_codes_ignore_mirroring_and_polarity(change):
    plane = phantom(np.random.default_rng(0), size=224)

    before, after = record(plane)["codes"][1:], record(change(plane))["codes"][1:]

    assert np.median(np.bitwise_count(before[:, np.newaxis] ^ after).sum(2).min(1)) <= 1


def test_the_codes_of_the_square_levels_ignore_a_quarter_turn():
    plane, square = phantom(np.random.default_rng(0), size=224), slice(1, 1 + sum(LEVELS[1].values()))

    before, after = record(plane)["codes"][square], record(np.rot90(plane))["codes"][square]

    assert np.median(np.bitwise_count(before[:, np.newaxis] ^ after).sum(2).min(1)) <= 1


def test_a_flat_image_has_no_codes():
    assert_array_equal(record(np.full((224, 224), 0.3, np.float32))["codes"], 0)


def test_importing_it_loads_no_heavy_library():
    code = (
        "import sys, cxrprep.pipeline.features.sketch; print({'cv2', 'pandas', 'scipy'} & set(sys.modules))"
    )

    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
