"""TIFF of any depth. Each full-size page is a frame."""

import dataclasses
import io
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from cxrprep.manifests.errors import UnreadableImageError
from cxrprep.pipeline.readers.damage import attempt, check_frame, check_size, cut_short
from cxrprep.pipeline.readers.options import ReadSettings
from cxrprep.pipeline.readers.raw_frame import RawFrame, apply_palette, frame_from_pixels


def count(data: bytes) -> int:
    """Return the number of full-size pages."""
    return len(full_pages(io.BytesIO(data)))


def frames(
    data: bytes, indices: Sequence[int], reading: ReadSettings
) -> Iterator[RawFrame | UnreadableImageError]:
    """Yield these pages, or the error of one that fails alone."""
    pages = full_pages(io.BytesIO(data))
    for index in indices:
        check_frame(index, len(pages))
        yield attempt("tiff", _read, pages[index], len(data), len(pages) > 1)


def full_pages(file: BinaryIO) -> list[TiffPage]:
    """Return the pages that are neither thumbnails nor masks, without reading their pixels."""
    pages = [page.aspage() for page in TiffFile(file).pages]
    if not pages:
        raise cut_short("its list of pages")
    return [page for page in pages if not (page.is_reduced or page.is_mask)] or pages


def _read(page: TiffPage, length: int, multi_frame: bool) -> RawFrame:
    check_size(page.imagelength, page.imagewidth * max(page.samplesperpixel // 4, 1))
    grey = page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.PALETTE)
    jpeg = page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
    if not (grey or jpeg or page.photometric == PHOTOMETRIC.RGB) or page.is_volumetric:
        raise UnreadableImageError("it is neither a grey, a palette nor an RGB TIFF; save it as one of those")
    # tifffile reads a strip that is missing as black.
    strips = list(zip(page.dataoffsets, page.databytecounts, strict=True))
    within_file = all(size and 0 < at <= length - size for at, size in strips)
    if len(strips) < np.prod(page.chunked) or not within_file:
        raise cut_short("its pixel data")

    pixels = page.asarray(maxworkers=1)
    if page.axes.startswith("S"):
        pixels = np.moveaxis(pixels, 0, -1)
    alpha = []
    if pixels.ndim == 3:
        # Other extra samples are not part of the picture, and associated alpha is already multiplied in.
        colours = 1 if grey else 3
        extras = enumerate(page.extrasamples, colours)
        alpha = [pixels[..., sample] for sample, kind in extras if kind == EXTRASAMPLE.UNASSALPHA]
        pixels = pixels[..., 0] if grey else pixels[..., :colours]
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        pixels = apply_palette(pixels, page.colormap.T)
    if alpha:
        pixels = np.dstack([pixels, alpha[0]])
    white = 2**page.bitspersample - 1 if 1 < page.bitspersample < 8 and pixels.ndim == 2 else None
    turn = page.tags.valueof("Orientation", 1)
    raw = frame_from_pixels(pixels, "tifffile", white=white, orientation=turn, multi_frame=multi_frame)
    inverted = page.photometric == PHOTOMETRIC.MINISWHITE
    return dataclasses.replace(raw, greyscale=dataclasses.replace(raw.greyscale, inverted=inverted))
