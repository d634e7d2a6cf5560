"""TIFF of any depth. Each full-size page is a frame."""

import dataclasses
import io
from collections.abc import Iterator, Sequence

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile, TiffPage

from cxrprep.manifests.errors import UnreadableImageError
from cxrprep.pipeline.readers.options import Reading
from cxrprep.pipeline.readers.stored import Stored, check_frame, check_size, cut_short, plain


def count(data: bytes) -> int:
    return len(_pages(data))


def frames(data: bytes, indices: Sequence[int], reading: Reading) -> Iterator[Stored]:
    pages = _pages(data)
    for index in indices:
        check_frame(index, len(pages))
        yield _read(pages[index], len(data), more=len(pages) > 1)


def _pages(data: bytes) -> list[TiffPage]:
    pages = [page.aspage() for page in TiffFile(io.BytesIO(data)).pages]
    if not pages:
        raise cut_short("its list of pages")
    return [page for page in pages if not (page.is_reduced or page.is_mask)] or pages


def _read(page: TiffPage, length: int, *, more: bool) -> Stored:
    check_size(page.imagelength, page.imagewidth)
    grey = page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.PALETTE)
    jpeg = page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
    if (
        not (grey or jpeg or page.photometric == PHOTOMETRIC.RGB)
        or page.samplesperpixel > 4
        or page.is_volumetric
    ):
        raise UnreadableImageError("it is neither a grey, a palette nor an RGB TIFF; save it as one of those")
    # tifffile reads a strip that is missing as black.
    strips = list(zip(page.dataoffsets, page.databytecounts, strict=True))
    if len(strips) < np.prod(page.chunked) or not all(
        size and 0 < at <= length - size for at, size in strips
    ):
        raise cut_short("its pixel data")

    pixels = page.asarray(maxworkers=1)
    if page.axes.startswith("S"):
        pixels = np.moveaxis(pixels, 0, -1)
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        palette = page.colormap.T
        pixels = (palette >> 8 if palette.max() > 255 else palette).astype(np.uint8).take(pixels, axis=0)
    white = 2**page.bitspersample - 1 if 1 < page.bitspersample < 8 and pixels.ndim == 2 else None
    stored = plain(
        pixels, "tifffile", white=white, orientation=page.tags.valueof("Orientation", 1), more=more
    )
    inverted = page.photometric == PHOTOMETRIC.MINISWHITE
    return dataclasses.replace(stored, greyscale=dataclasses.replace(stored.greyscale, inverted=inverted))
