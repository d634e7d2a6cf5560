import os
import tracemalloc

import pytest
from PIL import Image

from cxrprep.manifests.errors import InputError
from cxrprep.pipeline.scan.files import walk
from tests.pipeline.sources.trees import PIXELS, put, reasons, scan


def test_pipes_and_looping_links_are_left_out(tmp_path):
    put(tmp_path, ["a.png"])
    pipes = ["pipe", "b.png", "a.json", "t.csv", "overrides.csv"]
    for name in pipes:
        os.mkfifo(tmp_path / name)
    for name, target in {"self": "self", "c.png": "d.png", "d.png": "c.png"}.items():
        (tmp_path / name).symlink_to(target)

    found = scan("folder", tmp_path)

    assert found.manifest["path"].tolist() == ["a.png"]
    assert set(reasons(found)) == {*pipes, "self", "c.png", "d.png"}


def test_links_that_multiply_give_each_file_once(tmp_path):
    for depth in range(30):
        put(tmp_path, [f"{depth}/a.png"])
        for name in ("one", "two"):
            (tmp_path / f"{depth}/{name}").symlink_to(tmp_path / str((depth + 1) % 30))

    assert len(walk(tmp_path / "0")) == 30
    assert walk(tmp_path) == sorted(f"{depth}/a.png" for depth in range(30))


def test_a_name_that_is_not_utf8_is_reported(tmp_path):
    put(tmp_path, ["é.png", os.fsdecode(b"M\xfcller.png"), os.fsdecode(b"\xe9/a.png")])

    found = scan("folder", tmp_path)

    assert found.manifest["path"].tolist() == ["é.png"]
    assert set(reasons(found)) == {r"M\xfcller.png", r"\xe9/a.png"}
    with pytest.raises(InputError, match="not UTF-8"):
        walk(tmp_path)


def test_huge_files_are_not_read_whole(tmp_path):
    page = Image.fromarray(PIXELS)
    page.save(tmp_path / "stack.tif", save_all=True, append_images=[page])
    put(put(tmp_path, ["a.png", "IM1"]), {"a.json": "{}", "clip.mp4": b"\0\0\0\x18ftypmp42", "t.csv": ""})
    for name in ("stack.tif", "IM1", "a.json", "clip.mp4", "t.csv"):
        os.truncate(tmp_path / name, 2 << 30)

    tracemalloc.start()
    ids = scan("folder", tmp_path).manifest["id"].tolist()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert ids == ["IM1", "a.png", "clip.mp4", "stack.tif#0", "stack.tif#1"]
    assert peak < 200 << 20
