import io
import os
import tarfile

import numpy as np
import pytest

from cxrprep.pipeline.build.containers import payloads
from cxrprep.pipeline.build.items import Item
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
