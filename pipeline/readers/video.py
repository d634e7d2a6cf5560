"""Video, decoded in order from its bytes: seeking lands on the wrong frame in many files."""

import io
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2

from cxrprep.manifests.errors import UnreadableImageError
from cxrprep.pipeline.readers.damage import check_frame, check_size, cut_short
from cxrprep.pipeline.readers.options import ReadSettings
from cxrprep.pipeline.readers.raw_frame import RawFrame, frame_from_pixels

os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # FFmpeg would write over the progress bar.


def frame_rate(path: Path) -> float:
    """Return a video's or GIF's frames a second."""
    return _open(path).get(cv2.CAP_PROP_FPS)


def count_from_start(path: Path, limit: float) -> int:
    """Return how many frames a video or GIF decodes to, up to ``limit``. The rest of it is not read."""
    return _grab(_open(path), limit)


def count(data: bytes) -> int:
    """Return how many frames the video decodes to: headers miscount."""
    _check_length(data)
    file = io.BytesIO(data)
    total = _grab(_open(file), math.inf)
    check_frame(0, total)
    return total


def frames(data: bytes, indices: Sequence[int], reading: ReadSettings) -> Iterator[RawFrame]:
    """Yield these frames in grey."""
    _check_length(data)
    file = io.BytesIO(data)
    capture, grabbed = _open(file), 0
    for index in indices:
        grabbed += _grab(capture, index + 1 - grabbed)
        check_frame(index, grabbed)
        grey = cv2.cvtColor(capture.retrieve()[1], cv2.COLOR_BGR2GRAY)
        yield frame_from_pixels(grey, "ffmpeg", multi_frame=True)


def _grab(capture: cv2.VideoCapture, limit: float) -> int:
    """Decode up to ``limit`` further frames, and return how many there were."""
    grabbed = 0
    while grabbed < limit and capture.grab():
        grabbed += 1
    return grabbed


def _open(video: Path | io.BytesIO) -> cv2.VideoCapture:
    # A file goes by name, because OpenCV crashes where a damaged video makes it seek outside a Python file.
    file = str(video.absolute()) if isinstance(video, Path) else video
    settings = [cv2.CAP_PROP_N_THREADS, 1]
    capture = cv2.VideoCapture(file, cv2.CAP_FFMPEG, settings)  # type: ignore[arg-type]
    if not capture.isOpened():
        raise UnreadableImageError("the video is damaged, or its codec is not supported")
    check_size(int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT)), int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)))
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
    return capture


def _check_length(data: bytes) -> None:
    """Refuse a file that is shorter than its container says. FFmpeg would paint over its last, torn frame."""
    if _declared_length(data) > len(data):
        raise cut_short("the video")


def _declared_length(data: bytes) -> int:
    if data.startswith(b"RIFF"):
        return 8 + int.from_bytes(data[4:8], "little")
    if data.startswith(b"\x1a\x45\xdf\xa3"):  # Matroska: the segment's size, unless it was left open.
        at = data.index(b"\x18\x53\x80\x67") + 4
        width = 9 - data[at].bit_length()
        size = int.from_bytes(data[at : at + width]) - (1 << 7 * width)
        return 0 if size + 1 == 1 << 7 * width else at + width + size
    if data.startswith(b"\0\0\x01\xba"):  # MPEG program stream: a pack's header, then its video packet.
        at = max(data.rfind(b"\0\0\x01\xe0"), 0)
        pack = data.rfind(b"\0\0\x01\xba")
        return max(pack + 18, at + 6 + int.from_bytes(data[at + 4 : at + 6]))
    at = 0  # MP4 and QuickTime: one box after another.
    while data[at + 4 : at + 8].isalpha() and (size := int.from_bytes(data[at : at + 4])):
        at += max(int.from_bytes(data[at + 8 : at + 16]) if size == 1 else size, 8)
    return at
