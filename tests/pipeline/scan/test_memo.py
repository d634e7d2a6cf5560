import os
from pathlib import Path

from cxrprep.pipeline.scan.memo import remembered
from cxrprep.pipeline.scan.options import ScanOptions
from tests.pipeline.sources.trees import put


def test_processes_answer_in_order(tmp_path):
    put(tmp_path, {"a": "1", "b": "22", "c": "333"})
    told = []
    options = ScanOptions(workers=2, progress=lambda *counts: told.append(counts))

    sizes = remembered("sizes", os.path.getsize, tmp_path, "cxab", options, seconds_each=10)

    assert sizes == {"c": 3, "x": None, "a": 1, "b": 2}
    assert told == [(1, 3), (2, 3), (3, 3)]


def test_a_damaged_memo_and_a_read_that_failed_are_done_again(tmp_path):
    options = ScanOptions(memo=tmp_path / "memo")
    put(tmp_path, {"a": "1"})

    def refused(path):
        raise PermissionError(path)

    assert remembered("sizes", refused, tmp_path, "a", options) == {"a": None}
    assert remembered("sizes", os.path.getsize, tmp_path, "a", options) == {"a": 1}
    assert remembered("sizes", refused, tmp_path, "a", options) == {"a": 1}
    next(options.memo.iterdir()).write_bytes(b"torn")
    assert remembered("sizes", os.path.getsize, tmp_path, "a", options) == {"a": 1}


def test_files_of_one_size_and_age_that_swap_places_are_read_again(tmp_path, monkeypatch):
    options, paths = ScanOptions(memo=tmp_path / "memo"), ["a/file", "b/file"]
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").write_text(name)

    def coarse(path, real=os.stat, **kwargs):  # A file system that keeps whole seconds.
        return os.stat_result(real(path, **kwargs), {"st_mtime_ns": 0, "st_ctime_ns": 0})

    monkeypatch.setattr(os, "stat", coarse)
    remembered("text", Path.read_text, tmp_path, paths, options)
    for old, new in ("ac", "ba", "cb"):
        (tmp_path / old).rename(tmp_path / new)

    assert remembered("text", Path.read_text, tmp_path, paths, options) == {"a/file": "b", "b/file": "a"}
