"""Recognise a file by its content, and decode the pictures that are asked of it."""

import contextlib
import importlib
import itertools
import os
import re
import threading
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, cast

from cxrprep.manifests.errors import UnreadableImageError
from cxrprep.pipeline.readers.options import Reading, Request

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from cxrprep.pipeline.readers.picture import Picture
    from cxrprep.pipeline.readers.stored import Stored

HEAD = 1024
"""How many of a file's first bytes `looks_like_image` needs."""

FORMATS: Sequence[tuple[str, str, bytes]] = (
    ("dicom", "dicom", rb".{128}DICM"),  # First, because the preamble may hold a TIFF header.
    ("png", "png", rb"\x89PNG\r\n\x1a\n"),
    ("jpeg", "jpeg", rb"\xff\xd8\xff"),
    ("jpeg2000", "jpeg2000", rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  "),
    ("tiff", "tiff", rb"II[*+]\0|MM\0[*+]"),
    ("bmp", "pillow", rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0"),
    ("webp", "pillow", rb"RIFF....WEBP"),
    ("gif", "pillow", rb"GIF8[79]a"),
    ("nifti", "nifti", rb".{344}n\+1\0|.{4}n\+2\0"),
    ("video", "video", rb"RIFF....AVI |\0\0\x01[\xba\xb3]|\x1a\x45\xdf\xa3"),
    ("video", "video", rb"\0...(ftyp(?!hei[cx]|avif|mif1|M4A )|moov|wide)|....mdat"),
    (
        "dicom",
        "dicom",
        rb"(\x02\0[\0-\x10]\0|\x08\0[\0-\x70]\0|\0\x08\0[\0-\x70])([A-Z]{2}|.\0\0\0)",
    ),  # Bare.
)
"""Each format's name, its `Reader` module in this package, and the pattern that its files begin with."""


class Reader(Protocol):
    """A module that reads a format. It is imported on first use, and so is its decoding library."""

    def count(self, data: bytes) -> int:
        """Return the number of frames."""

    def frames(self, data: bytes, indices: Sequence[int], reading: Reading) -> "Iterator[Stored]":
        """Yield the frames with these indices, which ascend."""


def identify(head: bytes) -> tuple[str, str] | None:
    """Return the name and the reader of the format that begins with these bytes."""
    if head.startswith(b"\x1f\x8b"):
        import zlib

        with contextlib.suppress(zlib.error):
            inner = zlib.decompressobj(wbits=31).decompress(head[: 64 * HEAD], HEAD)
            if not inner.startswith(b"\x1f\x8b") and identify(inner) == ("nifti", "nifti"):
                return "nifti", "nifti"
        return None
    return next(((name, reader) for name, reader, start in FORMATS if re.match(start, head, re.DOTALL)), None)


def looks_like_image(head: bytes) -> bool:
    """Tell from a file's first `HEAD` bytes whether it is in a format that `decode` reads."""
    return identify(head) is not None


def frame_count(data: bytes) -> int:
    """Return how many frames a file has: 1 for a still. A video is decoded to count them."""
    name, reader = _reader(data)
    with decoding(name):
        return reader.count(data)


def decode(
    data: bytes,
    requests: Sequence[Request],
    *,
    sidecar: bytes | None = None,
    reading: Reading = Reading(),  # noqa: B008
) -> "Iterator[Picture]":
    """Yield one picture for each request, whose frames must ascend, reading the file once.

    ``sidecar`` is DICOM JSON that describes the stored values of a file which has no such header of its own.
    Raises `UnreadableImageError` at the first request that cannot be met; the later ones may be asked again.
    """
    from cxrprep.pipeline.readers.picture import develop

    groups = [(frame, list(group)) for frame, group in itertools.groupby(requests, lambda r: r.frame or 0)]
    indices = [frame for frame, _ in groups]
    if indices != sorted(indices):
        raise ValueError(f"frames must be asked for in ascending order, got {indices}")
    name, reader = _reader(data)
    frames = reader.frames(data, indices, reading)
    for _, group in groups:
        with decoding(name):
            stored = next(frames)
        if sidecar is not None and name != "dicom":
            from cxrprep.pipeline.readers.sidecar import apply_sidecar

            stored = apply_sidecar(stored, sidecar)
        for request in group:
            yield develop(stored, request, reading, name)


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
    """
    path = Path(path)
    data = path.read_bytes()
    description = sidecar_beside(path, data) if sidecar is None else Path(sidecar).read_bytes()
    request, reading = Request(frame=frame, window=window), Reading(voi=voi, ct_window=ct_window)
    try:
        return next(decode(data, [request], sidecar=description, reading=reading)).full()
    except UnreadableImageError as error:
        raise UnreadableImageError(f"Cannot read {path}: {error}.") from error


def sidecar_beside(path: Path, data: bytes) -> bytes | None:
    """Return the ``.json`` file of the same name beside a PNG, if it is DICOM JSON."""
    if identify(data) != ("png", "png") or not path.with_suffix(".json").is_file():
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
        names = ", ".join(dict.fromkeys(name for name, _, _ in FORMATS))
        raise UnreadableImageError(f"its content is not in a known image format ({names})")
    return found[0], cast(Reader, importlib.import_module(f"cxrprep.pipeline.readers.{found[1]}"))


class _Quiet:
    """Ignores warnings while any thread decodes. Threads that each used `catch_warnings` would undo each other."""

    def __init__(self) -> None:
        self._lock, self._threads, self._restore = threading.Lock(), 0, contextlib.ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._threads:
                self._restore.enter_context(warnings.catch_warnings(action="ignore"))
            self._threads += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._threads -= 1
            if not self._threads:
                self._restore.close()


_quiet = _Quiet()


@contextlib.contextmanager
def decoding(name: str) -> Iterator[None]:
    """Turn whatever a library raises on a damaged file into one error."""
    try:
        with _quiet:  # pydicom's warnings quote the header.
            yield
    except (UnreadableImageError, ImportError, MemoryError):
        raise
    except Exception as error:
        # A library's own words may quote the header too, so only the kind of error is passed on.
        raise UnreadableImageError(
            f"its {name} data is damaged or cut short ({type(error).__name__}); "
            "copy or download the file again"
        ) from None
