"""The lung segmenter: a small U-Net that OpenCV runs. ``tools/segmenter`` trains it."""

import functools
import hashlib
import threading
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cxrprep.cache.lungs import SIDE

WEIGHTS = Path(__file__).with_name("segmenter.onnx")

_LEVELS = 1024
_IN_USE = threading.Lock()  # A network keeps its input and its layers' results in itself.


@functools.cache
def weights_digest() -> str:
    """Return a hash of the weights, for the key of every feature that depends on them."""
    return hashlib.sha256(WEIGHTS.read_bytes()).hexdigest()[:16]


def network_input(plane: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the ``(2, SIDE, SIDE)`` channels for a plane of that size: each pixel's rank, and its local contrast.

    Ranks are the same under any rising tone curve. Local contrast is also much the same whatever frames the chest.
    """
    import cv2

    levels = cv2.normalize(plane, plane.copy(), 0, _LEVELS - 1, cv2.NORM_MINMAX, dtype=cv2.CV_16U)
    counts = np.bincount(levels.ravel(), minlength=_LEVELS)
    ranks = ((counts.cumsum() - counts / 2) / levels.size).astype(np.float32).take(levels)
    detail = ranks - cv2.blur(ranks, (11, 11))
    return np.stack([4 * ranks - 2, detail / (cv2.blur(np.abs(detail), (21, 21)) + np.float32(0.01))])


@functools.cache
def _network() -> Any:
    import cv2

    return cv2.dnn.readNetFromONNX(np.fromfile(WEIGHTS, np.uint8))


def segment(plane: NDArray[np.float32]) -> tuple[NDArray[np.float32], float]:
    """Return the log odds that each pixel of a ``(SIDE, SIDE)`` plane is lung, and that it is a frontal chest."""
    import cv2

    channels = network_input(plane)[np.newaxis]
    with _IN_USE:
        network = _network()
        network.setInput(channels)
        lungs, frontal = network.forward(["lungs", "frontal"])
        return np.asarray(cv2.resize(lungs[0, 0], (SIDE, SIDE)), np.float32), frontal.item()
