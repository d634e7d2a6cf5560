import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cxrprep.pipeline.phantoms import LABELS, phantom


@pytest.mark.parametrize("seed", range(20))
def test_the_label_shows_only_inside_the_lungs_and_the_central_box(seed):
    normal, *ill = (phantom(np.random.default_rng(seed), label, 100, masks=True) for label in LABELS)

    assert not normal.lesion.any()
    assert normal.lungs.sum() == normal.lungs[10:90, 8:92].sum() > 1500
    for image, lungs, lesion in ill:
        assert_array_equal(image[~lungs], normal.image[~lungs])
        assert (image.min(), image.max()) == (normal.image.min(), normal.image.max())
        assert lesion.sum() == lesion[lungs].sum() > 150
        assert (image - normal.image)[lesion].mean() > 0.1


def test_the_marker_changes_one_corner_outside_the_box():
    plain, marked = (phantom(np.random.default_rng(0), size=(100, 200), marker=on) for on in (False, True))

    assert marked.shape == (100, 200)
    assert marked.dtype == np.float32
    assert (plain != marked).sum() == (plain != marked)[:10, :16].sum() > 30


def test_an_unknown_label_is_refused():
    with pytest.raises(ValueError, match="normal, pneumonia, covid19"):
        phantom(np.random.default_rng(0), "flu")
