"""NIfTI-1 and NIfTI-2, plain or gzipped. Each slice along the third axis is a frame."""

import dataclasses
import gzip
import io
import math
from collections.abc import Iterator, Sequence
from typing import Any

import nibabel
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from cxrprep.manifests.errors import UnreadableImageError
from cxrprep.pipeline.readers.damage import check_frame, check_size, check_unpacked, cut_short
from cxrprep.pipeline.readers.formats import GZIP
from cxrprep.pipeline.readers.greyscale import Greyscale
from cxrprep.pipeline.readers.options import ReadSettings
from cxrprep.pipeline.readers.raw_frame import RawFrame, frame_from_pixels

_AIR = -900
"""NIfTI names no modality. A volume with values this low is taken to be CT, in Hounsfield units."""

_ORIENTATIONS = (((1, 4), (2, 3)), ((5, 6), (8, 7)))
"""EXIF orientations, by whether to transpose, to reverse the first axis and to reverse the second."""


def count(data: bytes) -> int:
    """Return the number of slices."""
    return _shape(_header(_open(data)))[0]


def frames(data: bytes, indices: Sequence[int], reading: ReadSettings) -> Iterator[RawFrame]:
    """Yield these slices."""
    file = _open(data)
    header = _header(file)
    shape, dtype, start = _shape(header), header.get_data_dtype(), header.get_data_offset()
    if dtype.kind == "c":
        raise UnreadableImageError("its values are complex numbers")
    size = math.prod(shape) * dtype.itemsize
    file.seek(max(start, header.single_vox_offset))
    voxels = file.read(size + 1)  # Reaching the end makes gzip check its CRC.
    if len(voxels) < size:
        raise cut_short("its pixel data")
    # The first axis varies fastest, so in C order a slice is already (rows, cols).
    volume = np.frombuffer(voxels, dtype, math.prod(shape)).reshape(shape)

    slope, intercept = header.get_slope_inter()
    slope, intercept = slope or 1.0, intercept or 0.0
    hounsfield = len(volume) > 1 and not dtype.names and float(np.nanmin(volume)) * slope + intercept <= _AIR
    orientation = _orientation(header, single=len(volume) == 1)
    for index in indices:
        check_frame(index, len(volume))
        pixels = volume[index].astype(dtype.newbyteorder("="), copy=False)
        pixels = structured_to_unstructured(pixels) if dtype.names else pixels
        raw = frame_from_pixels(pixels, "nibabel", orientation=orientation, multi_frame=len(volume) > 1)
        if not dtype.names:
            greyscale = Greyscale(slope=slope, intercept=intercept, hounsfield=hounsfield)
            raw = dataclasses.replace(raw, greyscale=greyscale)
        yield raw


def _open(data: bytes) -> io.BufferedIOBase:
    return gzip.GzipFile(fileobj=io.BytesIO(data)) if data.startswith(GZIP) else io.BytesIO(data)


def _header(file: io.BufferedIOBase) -> Any:
    block = file.read(nibabel.Nifti2Header.sizeof_hdr)
    kind = nibabel.Nifti2Header if block[4:7] == b"n+2" else nibabel.Nifti1Header
    return kind(block[: kind.sizeof_hdr], check=False)


def _plane_axes(header: Any) -> list[int]:
    """Return the two axes of a slice. A single picture may be stored with an axis of length 1 before them."""
    long = [axis for axis, length in enumerate(header.get_data_shape()[:3]) if length > 1]
    return long if len(long) == 2 else [0, 1]


def _shape(header: Any) -> tuple[int, int, int]:
    shape = (*header.get_data_shape(), 1)
    cols, rows = (shape[axis] for axis in _plane_axes(header))
    check_size(rows, cols)
    check_unpacked(header.get_data_offset() + math.prod(shape) * header.get_data_dtype().itemsize)
    return math.prod(shape) // (rows * cols), rows, cols


def _orientation(header: Any, *, single: bool) -> int:
    """Turn a slice as radiologists view it: the patient's left to the right, and head or front at the top."""
    if not (header["sform_code"] or header["qform_code"]):
        return 1
    affine = header.get_best_affine()
    directions = nibabel.aff2axcodes(affine)
    # Programs that know no orientation write the identity, and their first row is the top one.
    if None in directions or (directions == ("R", "A", "S") and (single or not affine[:3, 3].any())):
        return 1
    first, second = (directions[axis] for axis in _plane_axes(header))
    transpose = "LRPAIS".index(first) > "LRPAIS".index(second)
    return _ORIENTATIONS[transpose][first in "RAS"][second in "RAS"]
