"""MF, the moments and their augmentation on one core, each beside the plain way to get it."""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np
import pyfftw
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from benchmarks.oracles import fine_moments, literal_multi_feature, pixel_basis, relative_error
from benchmarks.timing import Result, median_seconds
from cxrprep.pipeline import multi_feature, pseudo_zernike
from cxrprep.pipeline.features.variants import Variants
from cxrprep.pipeline.phantoms import phantom


def run(quick: bool) -> Iterator[Result]:
    rng = np.random.default_rng(0)
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1):
            image = phantom(rng, "covid19", 512)
            result = _enhancement(image, 3 if quick else 9)
            floor = f"the definition's 19 real FFTs alone take {19e3 * _transform_seconds(image):.1f} ms"
            yield replace(result, target="20x", note=f"{result.note}; {floor}")
            for shape in [(224, 224)] if quick else [(224, 224), (1021, 1031), (3000, 2500)]:
                yield _enhancement(phantom(rng, "covid19", shape), 1)
            images = np.array([phantom(rng, "pneumonia", 256) for _ in range(16)])
            yield _moments(np.tile(images, (8 if quick else 32, 1, 1)))
            yield _variants(images[0])
    finally:
        cv2.setNumThreads(threads)


def _enhancement(image: NDArray[np.float32], repeats: int) -> Result:
    found = {}
    seconds, literal = median_seconds(
        lambda: found.update(ours=multi_feature(image)),
        lambda: found.update(literal=literal_multi_feature(image)),
        repeats=repeats,
    )
    return Result(
        work="MF, {} x {}".format(*image.shape),
        seconds=seconds,
        baseline="literal float64",
        baseline_seconds=literal,
        note=f"off by at most {255 * abs(found['ours'] - found['literal']).max():.3f} levels",
    )


def _transform_seconds(image: NDArray[np.float32]) -> float:
    """Time one real 2-D transform by FFTW's best measured plan, with its data in cache."""
    transform = pyfftw.builders.rfft2(image, planner_effort="FFTW_MEASURE")
    pyfftw.forget_wisdom()
    return median_seconds(transform.execute)[0]


def _moments(images: NDArray[np.float32]) -> Result:
    basis, flat = pixel_basis(256, 19), images.reshape(len(images), -1)
    seconds, dense = median_seconds(lambda: pseudo_zernike(images), lambda: flat @ basis, repeats=5)
    exact = fine_moments(images[:3])
    ours, theirs = (
        relative_error(found, exact).max() for found in (pseudo_zernike(images[:3]), flat[:3] @ basis)
    )
    return Result(
        work=f"PZM, order 19, 256 x 256, an image in a batch of {len(images)}",
        seconds=seconds / len(images),
        baseline="dense float32 product",
        baseline_seconds=dense / len(images),
        target="2x",
        note=f"{ours:.1e} from the fine integral; the product is {theirs:.1e} from it",
    )


def _variants(image: NDArray[np.float32]) -> Result:
    feature = Variants()
    (seconds,) = median_seconds(lambda: feature.compute(image, 0), repeats=5)
    return Result(
        work="Moments of one image's 542 variants",
        seconds=seconds,
        target="640 images in 3 minutes on two cores",
        note=f"{1e3 * seconds / 542:.2f} ms a variant; 640 images take {640 * seconds:.0f} s of one core",
    )
