"""Telling a drawn picture, such as a mask or a page of text, from an image of anatomy."""

from pathlib import Path

from cxrprep.manifests.errors import UnreadableImageError

_MAX_BYTES = 256 << 20
"""A scan decodes no larger file."""
_SAMPLE_SIDE = 256
_FEW_LEVELS = 16
_BINS, _FULLEST_BINS, _FLAT_FRACTION = 32, 4, 0.95
"""A picture is flat if the fullest bins of its histogram hold this fraction of its pixels."""


def is_flat(path: Path) -> bool | None:
    """Whether nearly all of a picture is in a few grey levels, allowing for JPEG's noise. None if it is unreadable."""
    import numpy as np

    from cxrprep.pipeline.readers.decode import read_image

    if path.stat().st_size > _MAX_BYTES:
        return None
    try:
        image = read_image(path, voi="range")
    except UnreadableImageError:
        return None
    step = max(1, min(image.shape) // _SAMPLE_SIDE)
    values = image[::step, ::step].ravel()
    if len(np.unique(values)) <= _FEW_LEVELS:
        return True
    # A bright marker must not squeeze a dim film into few bins.
    low, high = np.quantile(values, [0.01, 0.99])
    counts, _ = np.histogram(values.clip(low, high), _BINS)
    return bool(np.sort(counts)[-_FULLEST_BINS:].sum() >= _FLAT_FRACTION * values.size)
