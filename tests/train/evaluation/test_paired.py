import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from cxrprep.train.evaluation.paired import holm, paired_t

A, B = np.array([0.91, 0.93, 0.90, 0.95, 0.92]), np.array([0.89, 0.92, 0.91, 0.90, 0.90])


def test_the_paired_t_test_is_scipys():
    assert_allclose(paired_t(A - B), stats.ttest_rel(A, B))


def test_nadeau_bengio_shrinks_t_by_a_third_for_five_folds():
    t, p = paired_t(A - B, overlap=1 / 4)

    assert t == pytest.approx(stats.ttest_rel(A, B).statistic * 2 / 3)
    assert p == pytest.approx(2 * stats.t.sf(t, 4))


@pytest.mark.parametrize("differences", [A - A, (A + 0.01) - A, A[:1]])
def test_differences_that_do_not_vary_have_no_test(differences):
    assert np.isnan(paired_t(differences)).all()


def test_holm_steps_down_and_skips_undefined_tests():
    assert_allclose(holm([0.04, np.nan, 0.005, 0.03, 0.6]), [0.09, np.nan, 0.02, 0.09, 0.6])
