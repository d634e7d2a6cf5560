"""Which frames of a video, stack or volume become rows."""

from pathlib import Path

from cxrprep.manifests.errors import UnreadableImageError
from cxrprep.pipeline.readers.formats import HEAD, format_name

FRAMES_A_SECOND = 3
FRAMES_A_VIDEO = 30
MAX_FRAMES = 100_000


def frames_to_keep(path: Path) -> list[int] | None:
    """Return the frames of a file that is not DICOM: none for a still, and None if it is in no known format."""
    from cxrprep.pipeline.readers.decode import count_frames

    with path.open("rb") as stream:
        name = format_name(stream.read(HEAD))
    if name in ("video", "gif"):
        frames = video_frames(path)
        return [] if name == "gif" and frames == [0] else frames
    return all_frames(count_frames(path)) if name else None


def all_frames(count: int) -> list[int]:
    """Return every frame's number, or none for a still or a count that cannot be true."""
    return list(range(count)) if 1 < count <= MAX_FRAMES else []


def video_frames(path: Path) -> list[int]:
    """Return the frames to keep by the rule of Born et al. (2021): three a second, and at most thirty."""
    from cxrprep.pipeline.readers.decode import count_frames
    from cxrprep.pipeline.readers.video import frame_rate

    try:
        step = max(1, int(frame_rate(path) / FRAMES_A_SECOND))
        return list(range(0, count_frames(path, FRAMES_A_VIDEO * step), step)[:FRAMES_A_VIDEO])
    except UnreadableImageError:
        return []  # The file keeps one row, which the build fails with the reason.
