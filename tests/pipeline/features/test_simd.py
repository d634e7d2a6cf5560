import numba
import numpy as np
from numpy.testing import assert_allclose

from cxrprep.pipeline.features.simd import elevation, exp2, log2


@numba.njit
def evaluate(heights, distances, exponents, positives):
    out = np.empty((3, len(heights)))
    for i in range(len(heights)):
        out[0, i] = elevation(heights[i], distances[i])
        out[1, i] = exp2(exponents[i])
        out[2, i] = log2(positives[i])
    return out


def test_the_series_match_numpy():
    rng = np.random.default_rng(0)
    heights, distances = (rng.normal(size=(2, 20_000)) * 10 ** rng.uniform(-8, 2, (2, 20_000))).astype("f4")
    heights[:4], distances[:4] = [0, 0, 1, -1], [0, 1, 0, 0]
    distances = abs(distances)
    exponents = np.linspace(-125, 125, 20_000, dtype="f4")
    positives = np.geomspace(1e-30, 1e30, 20_000).astype("f4")

    angles, powers, logarithms = evaluate(heights, distances, exponents, positives)

    assert_allclose(angles, np.arctan2(heights, distances, dtype=float), rtol=0, atol=1e-6)
    assert_allclose(powers, np.exp2(exponents, dtype=float), rtol=1e-6)
    assert_allclose(logarithms, np.log2(positives, dtype=float), rtol=2e-7, atol=2e-7)
