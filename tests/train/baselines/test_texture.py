import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.ndimage import gaussian_filter
from scipy.stats import entropy
from skimage.feature import graycomatrix, graycoprops

from cxrprep.train.baselines.texture import RENYI_ORDERS, Cooccurrence, WaveletEntropy


def blotches(shape):
    noise = gaussian_filter(np.random.default_rng(0).normal(size=shape), (1, 2))
    return (128 + 600 * noise).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("image", [blotches((41, 64)), np.full((9, 9), 200, np.uint8)])
def test_cooccurrence_measures_are_scikit_images(image):
    matrices = graycomatrix(image // 32, [1], np.arange(4) * np.pi / 4, levels=8, symmetric=True, normed=True)
    expected = [
        graycoprops(matrices, name)[0] for name in ("contrast", "correlation", "energy", "homogeneity")
    ]

    assert_allclose(Cooccurrence()(torch.from_numpy(image)[None])[0], np.concatenate(expected), rtol=1e-5)


def test_wavelet_entropies_are_those_of_the_haar_matrix():
    image = blotches((32, 32))
    smooth, bands = image.astype(float), []
    for side in (16, 8, 4):
        low, high = np.kron(np.eye(side), [1, 1]), np.kron(np.eye(side), [1, -1])
        bands += [low @ smooth @ high.T, high @ smooth @ low.T, high @ smooth @ high.T]
        smooth = low @ smooth @ low.T
    shares = [band.ravel() ** 2 / (band**2).sum() for band in (*bands[:6], smooth, *bands[6:])]

    shannon, collision = WaveletEntropy((1.0, 2.0))(torch.from_numpy(image)[None])[0]

    assert_allclose(shannon, [entropy(p) for p in shares], rtol=1e-5)
    assert_allclose(collision, [-np.log(p @ p) for p in shares], rtol=1e-5)


def test_a_flat_image_has_entropy_in_its_smooth_band_only_at_every_order():
    entropies = WaveletEntropy(RENYI_ORDERS)(torch.full((1, 35, 33), 7, dtype=torch.uint8))[0]

    assert_allclose(entropies, np.tile(np.log(16) * np.eye(10)[6], (len(RENYI_ORDERS), 1)), atol=1e-5)
