import io
import os
import tarfile

import imagecodecs
import nibabel
import numpy as np
import pytest
from numpy.testing import assert_allclose
from pydicom import uid

from cxrprep.manifests.errors import UnreadableImageError
from cxrprep.pipeline.inputs.containers import Payload, payloads
from cxrprep.pipeline.inputs.decoding import decode_rows
from cxrprep.pipeline.inputs.items import Item
from cxrprep.pipeline.readers import dicom, nifti
from cxrprep.pipeline.readers.dicom_writer import dicom_bytes
from cxrprep.pipeline.readers.options import ReadSettings
from tests.folders import flip_bit

MEMBERS = {
    name: np.random.default_rng(i).bytes(30_000) for i, name in enumerate(["a.json", "a", "b", "b.json", "c"])
}
ITEMS = [Item("part.tar.gz", name, f"{name}.json", "", "", "", "", "") for name in "ba"]


@pytest.fixture
def archive(tmp_path):
    with tarfile.open(tmp_path / "part.tar.gz", "w:gz") as file:
        for name, data in MEMBERS.items():
            member = tarfile.TarInfo(f"./{name}")
            member.size = len(data)
            file.addfile(member, io.BytesIO(data))
    return tmp_path / "part.tar.gz"


def last_word(archive, items=ITEMS):
    return {payload.items[0].member: payload for payload in payloads(str(archive.parent), items)}


def test_members_come_in_archive_order_with_their_sidecars_from_either_side(archive):
    found = [(payload.data, payload.sidecar) for payload in payloads(str(archive.parent), ITEMS)]

    assert found == [(MEMBERS["a"], MEMBERS["a.json"]), (MEMBERS["b"], MEMBERS["b.json"])]
    assert os.listdir(archive.parent) == ["part.tar.gz"]


def test_a_missing_sidecar_fails_its_image(archive):
    found = last_word(archive, [ITEMS[0]._replace(member="c", sidecar="c.json"), ITEMS[1]])

    assert (found["c"].failure, found["a"].failure) == ("the archive holds no c.json", "")


def test_an_archive_cut_short_keeps_the_members_before_the_cut(archive):
    os.truncate(archive, 75_000)

    found = last_word(archive)

    assert (found["a"].data, "cut short" in found["b"].failure) == (MEMBERS["a"], True)


def test_a_flipped_bit_takes_back_members_that_were_already_read(archive):
    flip_bit(archive, 5_000)

    assert ["damaged" in payload.failure for payload in last_word(archive).values()] == [True, True]


def test_a_pipe_is_not_waited_on(tmp_path):
    os.mkfifo(tmp_path / "pipe")

    (payload,) = payloads(str(tmp_path), [Item("pipe", "", "", "", "", "", "", "")])

    assert payload.failure == "the file is a folder or a device"


@pytest.mark.parametrize("fault", ["blank slices", "damaged frames", "cut short"])
def test_a_volume_is_opened_once_however_many_slices_fail(fault, monkeypatch):
    volume = np.random.default_rng(0).integers(1, 4096, (12, 8, 8), np.uint16)
    good = [fault != "cut short" and index % 3 == 2 for index in range(12)]
    if fault == "damaged frames":
        streams = [imagecodecs.jpegls_encode(frame) for frame in volume]
        streams = [
            stream if sound else stream[:40] + stream[-2:]
            for stream, sound in zip(streams, good, strict=True)
        ]
        reader, data = dicom, dicom_bytes(volume, streams=streams, TransferSyntaxUID=uid.JPEGLSLossless)
    else:
        volume[np.logical_not(good)] = 0
        reader, data = nifti, nibabel.Nifti1Image(volume.T, np.eye(4)).to_bytes()
    opened, frames = [], reader.frames
    monkeypatch.setattr(reader, "frames", lambda *arguments: opened.append(1) or frames(*arguments))
    items = [Item("a", "", "", "", str(index), "", "", "2048/4096") for index in range(12)]

    pictures = decode_rows(Payload(items, data[:-9] if fault == "cut short" else data), ReadSettings())

    for pixels, sound in zip(volume, good, strict=True):
        if sound:
            assert_allclose(next(pictures).full(), pixels / 4095, atol=1e-6)
        else:
            assert isinstance(next(pictures), UnreadableImageError)
    assert len(opened) == 1
