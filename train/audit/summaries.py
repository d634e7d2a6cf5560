"""Crude summaries of each image, from which a shortcut guesses its class."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrprep.cache import Dataset
from cxrprep.cache.sketches.rows import SIDE, Sketches
from cxrprep.train.audit.lungs import mask_batches, unchecked_note
from cxrprep.train.evaluation import outside

GRID = 8
BINS = 32
_CATEGORIES = ["format", "decoder", "bits", "voi", "inverted"]
_COMMONEST = 20
"""How many values of each kind of metadata get a column of their own."""


def block_means(images: NDArray[Any], grid: int) -> NDArray[np.float32]:
    """Reduce square images (n, side, side) to (n, grid, grid), where ``grid`` divides ``side``."""
    block = images.shape[-1] // grid
    # Adding bytes as whole numbers, and one product for all the images, are each several times quicker.
    bands = images.reshape(-1, block, grid * block).sum(
        axis=1, dtype=np.promote_types(images.dtype, np.uint16)
    )
    averaging = np.eye(grid, dtype=np.float32).repeat(block, axis=0) / block**2
    return (bands.astype(np.float32, copy=False) @ averaging).reshape(-1, grid, grid)


def pixel_summaries(*datasets: Dataset) -> dict[str, NDArray[np.float32]]:
    """Return each image's 8 x 8 ``thumbnail`` (n, 64) and 32-bin grey ``histogram`` (n, 32)."""
    thumbnails, histograms = [], []
    for rows in Sketches(datasets).batches():
        pixels = rows["thumbnail"]
        thumbnails.append(block_means(pixels, GRID).reshape(len(rows), -1) / 255)
        histograms += [
            np.bincount(image.ravel() // (256 // BINS), minlength=BINS) / SIDE**2 for image in pixels
        ]
    return {
        "thumbnail": np.vstack(thumbnails, dtype=np.float32),
        "histogram": np.array(histograms, np.float32),
    }


def outside_lungs(thumbnails: NDArray[np.uint8], masks: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Return (n, 256) block means, with every pixel that touches a lung black; all of them if none was found."""
    shown = (masks == 0) & masks.any(axis=(1, 2), keepdims=True)
    return block_means(thumbnails * shown, outside.GRID).reshape(len(masks), -1) / np.float32(255)


def outside_summary(data: Dataset) -> NDArray[np.float32]:
    """Return `outside_lungs` for each image, or NaN throughout if `unchecked_note` gives a reason."""
    if unchecked_note(data):
        return np.full((len(data), outside.GRID**2), np.nan, np.float32)
    batches = zip(Sketches([data]).batches(), mask_batches(data), strict=True)
    return np.vstack([outside_lungs(rows["thumbnail"], masks) for rows, masks in batches])


def file_metadata(
    read_info: Sequence[Mapping[str, Any]], learnt: int | None = None
) -> dict[str, NDArray[np.float32]]:
    """Return the ``metadata`` (n, columns) of each file: its size, shape, format, depth, window and polarity.

    The first ``learnt`` files choose the columns, so that adding a test set changes no other guess. If the
    files' sizes were not recorded, the result is empty.
    """
    table = pd.DataFrame(read_info, columns=["rows", "cols", "bytes", *_CATEGORIES])
    sizes = table[["rows", "cols", "bytes"]].to_numpy(float)
    if np.isnan(sizes).all():
        return {}
    rows, cols, size = np.log(np.fmax(sizes, 1).T)
    columns = [rows, cols, size, size - rows - cols, rows - cols, abs(rows - cols)]
    for name in ["rows", "cols", *_CATEGORIES]:
        codes = pd.factorize(table[name], use_na_sentinel=False)[0]
        commonest = np.argsort(-np.bincount(codes[:learnt]), kind="stable")[:_COMMONEST]
        columns += [codes == code for code in commonest]
    return {"metadata": np.stack(columns, axis=1, dtype=np.float32)}


def image_summaries(datasets: Sequence[Dataset], learnt: int | None = None) -> dict[str, NDArray[np.float32]]:
    """Return the `pixel_summaries` and the `file_metadata` of datasets that have sketches, laid end to end."""
    return pixel_summaries(*datasets) | file_metadata(Sketches(datasets).facts(), learnt)
