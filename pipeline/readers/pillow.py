"""BMP, WebP and GIF, and the step from any Pillow image to stored values."""

import io
import struct
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from PIL import BmpImagePlugin, ExifTags, GifImagePlugin, Image, ImageFile, WebPImagePlugin

from cxrprep.pipeline.readers.damage import check_frame, check_size
from cxrprep.pipeline.readers.options import ReadSettings
from cxrprep.pipeline.readers.raw_frame import RawFrame, frame_from_pixels


def count(data: bytes) -> int:
    """Return the number of frames."""
    image = _open(data)
    total = getattr(image, "n_frames", 1)
    if total > 1:
        next(frames_of(image, [total - 1]))  # A file that is cut short counts its torn frame.
    return total


def frames(data: bytes, indices: Sequence[int], reading: ReadSettings) -> Iterator[RawFrame]:
    """Yield these frames."""
    yield from frames_of(_open(data), indices)


def frames_of(image: ImageFile.ImageFile, indices: Sequence[int]) -> Iterator[RawFrame]:
    """Yield frames of an opened image."""
    check_size(image.height, image.width)
    total = getattr(image, "n_frames", 1)
    for index in indices:
        check_frame(index, total)
        image.seek(index)
        yield _current_frame(image, multi_frame=total > 1)


def _current_frame(image: Image.Image, *, multi_frame: bool) -> RawFrame:
    image.load()
    turn = orientation(image.info.get("exif", b""))
    if image.mode not in ("1", "L", "LA", "RGB", "RGBA", "I;16"):
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    return frame_from_pixels(np.asarray(image), "pillow", orientation=turn, multi_frame=multi_frame)


def orientation(exif: bytes) -> int:
    """Return the orientation in an EXIF block. Like a viewer, take the picture as stored if it is garbled."""
    tags = Image.Exif()
    try:
        tags.load(exif)
    except (SyntaxError, struct.error):
        return 1
    return tags.get(ExifTags.Base.Orientation, 1)


def _open(data: bytes) -> ImageFile.ImageFile:
    # Image.open would apply Pillow's own size limit, which is lower than ours and can only be set globally.
    plugins: dict[bytes, Callable[[io.BytesIO], ImageFile.ImageFile]] = {
        b"B": BmpImagePlugin.BmpImageFile,
        b"G": GifImagePlugin.GifImageFile,
        b"R": WebPImagePlugin.WebPImageFile,
    }
    return plugins[data[:1]](io.BytesIO(data))
