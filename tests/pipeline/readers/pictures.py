"""Small pictures and shorthands for the readers' tests."""

import io

import numpy as np
from PIL import Image

from cxrprep.pipeline.readers.decode import decode
from cxrprep.pipeline.readers.options import FrameRequest, ReadSettings

RAMP = np.arange(48 * 64).reshape(48, 64) / (48 * 64 - 1)
"""From 0 to 1, and changed by every flip and turn."""


def levels(bits, dtype=None):
    return np.rint(RAMP * (2**bits - 1)).astype(dtype or (np.uint8 if bits <= 8 else np.uint16))


def noise(bits, shape=(48, 64)):
    return np.random.default_rng(0).integers(0, 2**bits, shape, np.uint8 if bits <= 8 else np.uint16)


def picture(data, *, sidecar=None, reading=None, **request):
    return next(decode(data, [FrameRequest(**request)], sidecar=sidecar, reading=reading or ReadSettings()))


def read(data, **options):
    return picture(data, **options).full()


def saved(image, file_format, **options):
    file = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(file, file_format, **options)
    return file.getvalue()
