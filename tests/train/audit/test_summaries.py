import numpy as np
from numpy.testing import assert_allclose

from cxrprep.train.audit.summaries import pixel_summaries
from tests.sketches import sketched


def test_summaries_are_block_means_and_grey_shares(tmp_path):
    blocks = 4 * np.arange(64).reshape(8, 8)

    summaries = pixel_summaries(sketched(tmp_path, "one", [np.kron(blocks, np.ones((28, 28)))]))

    assert_allclose(summaries["thumbnail"], [blocks.ravel() / 255], atol=1e-6)
    assert_allclose(summaries["histogram"], np.full((1, 32), 1 / 32))
