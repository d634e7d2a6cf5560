import cv2
import numpy as np
import pytest

from cxrprep.manifests.errors import UnreadableImageError
from cxrprep.pipeline.readers.decode import count_frames, decode
from cxrprep.pipeline.readers.options import FrameRequest
from cxrprep.pipeline.readers.video import count_from_start, frame_rate
from tests.pipeline.readers.pictures import noise, read


@pytest.fixture(params=["mp4 mp4v", "mov mp4v", "avi MJPG", "mpeg PIM1", "mkv mp4v"])
def clip(request, tmp_path):
    """Twenty frames, in which frame n has a bright bar in the nth band of columns."""
    extension, codec = request.param.split()
    path = tmp_path / f"clip.{extension}"
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 25, (160, 64))
    for index in range(20):
        frame = noise(6, (64, 160, 3))
        frame[:32, 8 * index : 8 * index + 8] = 255
        writer.write(frame)
    writer.release()
    return path


def test_the_frames_asked_for_come_upright_and_in_order(clip, capfd):
    pictures = decode(clip.read_bytes(), [FrameRequest(frame=index) for index in (0, 7, 7, 19)])

    assert [np.argmax(picture.full()[:32].mean(axis=0)) // 8 for picture in pictures] == [0, 7, 7, 19]
    assert (frame_rate(clip), count_frames(clip)) == (25, 20)
    assert [count_from_start(clip, limit) for limit in (7, 99)] == [7, 20]
    assert capfd.readouterr().err == ""


def test_a_frame_past_the_end_is_refused(clip):
    with pytest.raises(UnreadableImageError, match="no frame 20: it has 20 frames"):
        read(clip.read_bytes(), frame=20)


def test_a_video_cut_short_is_refused(clip):
    data = clip.read_bytes()

    with pytest.raises(UnreadableImageError, match="cut short"):
        read(data[: len(data) // 2 + 11])


def test_a_video_that_cannot_be_opened_is_refused(clip):
    data = clip.read_bytes()

    with pytest.raises(UnreadableImageError):
        read(data[:12] + bytes(len(data) - 12))
