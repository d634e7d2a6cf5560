"""PNG of every depth and colour type."""

import io
from collections.abc import Iterator, Sequence

from PIL import PngImagePlugin

from cxrprep.pipeline.readers.options import Reading
from cxrprep.pipeline.readers.pillow import frames_of
from cxrprep.pipeline.readers.stored import Stored


def count(data: bytes) -> int:
    return PngImagePlugin.PngImageFile(io.BytesIO(data)).n_frames


def frames(data: bytes, indices: Sequence[int], reading: Reading) -> Iterator[Stored]:
    yield from frames_of(PngImagePlugin.PngImageFile(io.BytesIO(data)), indices)
