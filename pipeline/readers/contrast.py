"""Telling when a window, or a few extreme pixels, would crush the anatomy into a few grey levels."""

from collections.abc import Callable

import numpy as np

from cxrprep.pipeline.readers.greyscale import Values

_STRAYS = 0.02
"""The share of pixels at each end that may be faults or lettering, apart from any that are saturated."""
_FEWEST_SAMPLES = 32
"""With fewer values than this, or than a tenth of the sample, nothing is known of the anatomy."""
_LEAST_RANGE = 1 / 4
"""The share of the range that the anatomy must fill."""
_LEAST_WINDOW = 1 / 8
"""The share of the grey scale that a file's own window must give it. Wide windows are common, and meant."""


def anatomy(sample: Values) -> Values:
    """Return a sorted sample without its least and greatest value, where markers and blanked borders lie.

    It is empty if hardly anything else is there, as in a mask.
    """
    if len(sample):
        inner = sample[np.searchsorted(sample, sample[0], "right") : np.searchsorted(sample, sample[-1])]
        if len(inner) >= max(len(sample) / 10, _FEWEST_SAMPLES):
            return inner
    return sample[:0]


def _bulk(values: Values) -> tuple[float, float]:
    strays = int(_STRAYS * len(values))
    return float(values[strays]), float(values[-1 - strays])


def robust_range(present: Values, body: Values) -> tuple[float, float]:
    """Return the least and greatest of ``present``, or narrower ends where outliers would crush ``body``.

    ``body`` is the picture's `anatomy`. An outlier lies further from the bulk of it than that bulk is wide.
    One end is moved if that is enough.
    """
    low, high = float(present.min()), float(present.max())
    start, stop = _bulk(body) if len(body) else (low, high)
    width = stop - start
    if not 0 < width < _LEAST_RANGE * (high - low):
        return low, high
    near = (present >= start - width) & (present <= stop + width)
    least, most = float(present.min(where=near, initial=start)), float(present.max(where=near, initial=stop))
    choices = [(low, high), (low, most), (least, high), (least, most)]
    return next(ends for ends in choices if most - least >= _LEAST_RANGE * (ends[1] - ends[0]))


def crushes(voi: Callable[[Values], Values], body: Values, share: float) -> bool:
    """Tell whether a window or table gives a few grey levels to this share of the `anatomy`.

    That share must differ widely in value: a window that blackens a plain background does its job.
    """
    if not len(body):
        return False
    start, stop = _bulk(body)
    spare = max(round((1 - share) * len(body)), 1)
    shown = np.abs(voi(body[-spare:]) - voi(body[:spare]))
    return bool(((shown < _LEAST_WINDOW) & (body[-spare:] - body[:spare] > (stop - start) / 2)).any())
