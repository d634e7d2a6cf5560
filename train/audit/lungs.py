"""What the cached lung masks say of some datasets."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from cxrprep.cache import Dataset
from cxrprep.cache.recipes import LUNGS_FEATURE
from cxrprep.cache.sketches.rows import BATCH
from cxrprep.train.audit.copies import has_sketches

MOSTLY = 0.5
"""A dataset is of frontal chests if lungs were found in more than this share of its images."""

_SAMPLE = 200


def has_masks(data: Dataset) -> bool:
    """Tell whether every image's lung mask is cached."""
    return LUNGS_FEATURE in data and not data[LUNGS_FEATURE].missing()


def mask_batches(data: Dataset) -> Iterator[NDArray[np.uint8]]:
    """Yield the masks in the same batches as the sketches."""
    for start in range(0, len(data), BATCH):
        yield data[LUNGS_FEATURE][start : start + BATCH]


def frontal_chests(data: Dataset) -> NDArray[np.bool_]:
    """Return whether lungs were found in each image."""
    return np.concatenate([masks.any(axis=(1, 2)) for masks in mask_batches(data)])


def is_of_chests(data: Dataset) -> bool:
    """Tell, from images at even steps, whether a dataset with masks is `MOSTLY` of frontal chests."""
    sample = np.linspace(0, len(data) - 1, min(len(data), _SAMPLE)).astype(int)
    return bool(len(data)) and data[LUNGS_FEATURE][sample].any(axis=(1, 2)).mean() > MOSTLY


def unchecked_note(data: Dataset) -> str:
    """Return a sentence on why nothing is guessed from outside a dataset's lungs, or nothing if it is."""
    if not has_masks(data):
        cause = f"{data.name} has no lung masks. Add them with: {data.build_command(LUNGS_FEATURE)}"
    elif not has_sketches(data):
        cause = f"{data.name} was built with --no-sketch."
    elif not is_of_chests(data):
        cause = f"most images of {data.name} are not frontal chest radiographs."
    else:
        return ""
    return f"What can be told from outside the lungs was not checked: {cause}"
