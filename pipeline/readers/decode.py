"""Recognise a file by its content, and decode the pictures that are asked of it."""

import dataclasses
import functools
import importlib
import itertools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, cast

from cxrprep.manifests.errors import UnreadableImageError
from cxrprep.pipeline.readers.damage import attempt, decoding
from cxrprep.pipeline.readers.formats import FORMATS, HEAD, format_name, identify
from cxrprep.pipeline.readers.options import FrameRequest, ReadSettings

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from cxrprep.pipeline.readers.picture import Picture
    from cxrprep.pipeline.readers.raw_frame import RawFrame


_READ_TO_COUNT = 64 << 20
"""Bytes. Up to this size a file is checked as its frames are counted. A larger one waits for the build."""


class Reader(Protocol):
    """A module that reads a format. It is imported on first use, and so is its decoding library."""

    def count(self, data: bytes) -> int:
        """Return the number of frames."""

    def frames(
        self, data: bytes, indices: Sequence[int], reading: ReadSettings
    ) -> "Iterator[RawFrame | UnreadableImageError]":
        """Yield the frames with these indices, which ascend.

        A fault of one frame alone is yielded in its place. One that is raised fails all the frames that are left.
        """


def frame_count(data: bytes) -> int:
    """Return how many frames a file has: 1 for a still. A video is decoded to count them."""
    name, reader = _reader(data)
    with decoding(name):
        return reader.count(data)


def count_frames(path: Path, limit: float = math.inf) -> int:
    """Return how many frames a file has, without holding a large file in memory.

    Parameters
    ----------
    path
        A file in any of the `FORMATS`.
    limit
        A large video or GIF is decoded no further than this many frames.

    Returns
    -------
    int
        1 for a still.

    Raises
    ------
    UnreadableImageError
        If the file is damaged or in no known format.
    """
    with path.open("rb") as file:
        name = format_name(file.read(HEAD)) if path.stat().st_size > _READ_TO_COUNT else ""
        file.seek(0)
        if name in ("video", "gif"):
            from cxrprep.pipeline.readers.video import count_from_start

            return count_from_start(path, limit)
        if name == "tiff":
            from cxrprep.pipeline.readers.tiff import full_pages

            with decoding(name):
                return len(full_pages(file))
        return frame_count(file.read(_READ_TO_COUNT))  # The header is enough for the other formats.


def decode(
    data: bytes,
    requests: Sequence[FrameRequest],
    *,
    sidecar: bytes | None = None,
    reading: ReadSettings = ReadSettings(),  # noqa: B008
) -> "Iterator[Picture]":
    """Yield one picture for each request, whose frames must ascend, reading the file once.

    Parameters
    ----------
    data
        The whole file.
    requests
        The frames that are wanted, with any overrides.
    sidecar
        DICOM JSON that describes the stored values of a file which has no such header of its own.
    reading
        How to choose the window, and how far JPEG 2000 may be reduced.

    Yields
    ------
    Picture
        Ready to be resized.

    Raises
    ------
    UnreadableImageError
        At the first request that cannot be met.
    """
    for picture in decode_each(data, requests, sidecar=sidecar, reading=reading):
        if isinstance(picture, Exception):
            raise picture
        yield picture


def decode_each(
    data: bytes, requests: Sequence[FrameRequest], *, sidecar: bytes | None, reading: ReadSettings
) -> "Iterator[Picture | UnreadableImageError]":
    """Do as `decode`, but where one picture fails alone, yield the error and go on."""
    from cxrprep.pipeline.readers.picture import apply_greyscale

    groups = [(frame, list(group)) for frame, group in itertools.groupby(requests, lambda r: r.frame or 0)]
    indices = [frame for frame, _ in groups]
    if indices != sorted(indices):
        raise ValueError(f"Frames must be asked for in ascending order; got {indices}.")
    name, reader = _reader(data)
    frames = reader.frames(data, indices, reading)
    for _, group in groups:
        with decoding(name):
            raw = next(frames)
        if isinstance(raw, UnreadableImageError):
            yield from [raw] * len(group)
            continue
        if sidecar is not None and name != "dicom":
            from cxrprep.pipeline.readers.sidecar import apply_sidecar

            raw = apply_sidecar(raw, sidecar)
        for request in group:
            picture = attempt(name, apply_greyscale, raw, request, reading, name)
            if raw.reduction:
                again = functools.partial(_decode_again, data, request, sidecar, reading)
                picture = attempt(name, _settled, picture, raw, again)
            yield picture


def _settled(picture: "Picture | Exception", raw: "RawFrame", again: "Callable[[int], Picture]") -> "Picture":
    """Return the picture of a reduced frame, decoded ``again`` if its greyscale transforms turn out to need that."""
    # A range needs every pixel. So does padding that a sidecar states, and the verdict on a fault.
    if isinstance(picture, Exception) or picture.facts["voi"] == "range" or raw.greyscale.padding:
        return again(0)
    reduction = picture.reduction
    if reduction and reduction.brightens(picture.grey_values()):
        return again(reduction.side + 1)
    return dataclasses.replace(picture, decode_finer=again)


def _decode_again(
    data: bytes, request: FrameRequest, sidecar: bytes | None, reading: ReadSettings, side: int
) -> "Picture":
    finer = dataclasses.replace(reading, reduce_jpeg2000=side)
    return next(decode(data, [request], sidecar=sidecar, reading=finer))


def read_image(
    path: str | os.PathLike[str],
    *,
    frame: int = 0,
    sidecar: str | os.PathLike[str] | None = None,
    voi: str = "auto",
    window: tuple[float, float] | None = None,
    ct_window: str = "file",
) -> "NDArray[np.float32]":
    """Return an image as float32 ``(rows, cols)`` in [0, 1], at full size, upright and with bone bright.

    Parameters
    ----------
    path
        A DICOM, PNG, JPEG, JPEG 2000, TIFF, BMP, WebP, GIF, NIfTI or video file. Its name does not matter.
    frame
        Which frame or slice, from 0.
    sidecar
        DICOM JSON that describes the pixels. By default, the ``.json`` file of the same name beside a PNG
        is used if it is DICOM JSON, as BIMCV's are.
    voi
        ``auto`` (first table, else first window, else the range), ``table:N``, ``window:N`` or ``range``.
    window
        Centre and width, in place of the file's own.
    ct_window
        ``file`` reads CT like any other image. A build's default is ``lung``.

    Returns
    -------
    (rows, cols) float32 array
        After the Modality LUT, the VOI transform, the polarity and any shutter.

    Raises
    ------
    UnreadableImageError
        If the file is damaged, is in no known format or lacks the frame.
    InputError
        If ``frame``, ``voi`` or a window is not valid.

    References
    ----------
    DICOM PS3.3, section C.11, "Look Up Tables and Presentation States".

    Examples
    --------
    >>> image = read_image("chest.dcm")
    >>> image.ndim, image.dtype.name
    (2, 'float32')
    """
    path = Path(path)
    data = path.read_bytes()
    sidecar_data = sidecar_beside(path, data) if sidecar is None else Path(sidecar).read_bytes()
    request = FrameRequest(frame=frame, window=window)
    reading = ReadSettings(voi=voi, ct_window=ct_window, reduce_jpeg2000=0)
    try:
        return next(decode(data, [request], sidecar=sidecar_data, reading=reading)).full()
    except UnreadableImageError as error:
        raise UnreadableImageError(f"Cannot read {path}: {error}.") from error


def sidecar_beside(path: Path, data: bytes) -> bytes | None:
    """Return the ``.json`` file of the same name beside a PNG, if it is DICOM JSON."""
    if format_name(data) != "png" or not path.with_suffix(".json").is_file():
        return None
    from cxrprep.pipeline.readers.sidecar import looks_like_sidecar

    beside = path.with_suffix(".json").read_bytes()
    return beside if looks_like_sidecar(beside) else None


def _reader(data: bytes) -> tuple[str, Reader]:
    if not data:
        raise UnreadableImageError("the file is empty")
    if (found := identify(data)) is None:
        if data.startswith(b"version https://git-lfs"):
            raise UnreadableImageError("it is a Git LFS pointer; fetch the image with: git lfs pull")
        names = ", ".join(dict.fromkeys(kind.name for kind in FORMATS))
        raise UnreadableImageError(f"its content is not in a known image format ({names})")
    return found.name, cast(Reader, importlib.import_module(f"cxrprep.pipeline.readers.{found.reader}"))
