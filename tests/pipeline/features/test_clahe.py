import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import rankdata

from cxrprep.pipeline.features.clahe import Clahe


def test_one_tile_with_no_limit_is_plain_histogram_equalisation():
    plane = np.random.default_rng(0).beta(2, 5, (64, 64)).astype(np.float32)

    levels = Clahe(size=64, tiles=1, clip_limit=0).compute(plane, 0)

    assert_allclose(levels.ravel() / 255, rankdata(plane) / plane.size, atol=0.02)


def test_an_image_of_one_grey_stays_as_it_is():
    assert_array_equal(Clahe(size=16).compute(np.full((16, 16), 0.2, np.float32), 0), np.full((16, 16), 51))
