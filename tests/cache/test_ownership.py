import contextlib
import errno
import os
import random
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import cxrprep
from cxrprep.cache import layout, list_datasets, open_dataset, outputs, ownership
from cxrprep.cache.files import read_json_gz, write_json_gz
from cxrprep.manifests.errors import InputError
from cxrprep.pipeline.build.execution import build
from cxrprep.pipeline.build.preview import preview
from cxrprep.pipeline.show import show
from tests.folders import flip_bit, shards, small_job, write_folder, write_image

MARKED = [kind for kind in outputs.KINDS if kind.marker]
EXCLUSIVE = [kind for kind in MARKED if kind.exclusive]
each_kind = pytest.mark.parametrize("kind", MARKED, ids=lambda kind: kind.marker)


def put(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def is_output(folder):
    return ownership.is_output(folder, os.listdir(folder))


@pytest.fixture
def job(tmp_path):
    return small_job(write_folder(tmp_path / "images", 6), tmp_path / "cache")


@pytest.fixture
def shared(tmp_path):
    """A build whose cache lies among the user's files, where the first release would put one."""
    job = small_job(write_folder(tmp_path / "datasets" / "own", 6), tmp_path)
    (tmp_path / outputs.CACHE.marker).touch()
    build(job)
    return job


@each_kind
@pytest.mark.parametrize(
    "name",
    [
        "notes.txt",
        ".git/HEAD",
        "model.json",
        "audit.html",
        "tables.md",
        "a-sheet-001.png",
        "001-a.npz",
        "cxr.safetensors",
    ],
)
def test_a_folder_with_a_file_of_the_users_is_never_taken_whatever_its_name(tmp_path, kind, name):
    mine = put(tmp_path / name)

    refused = pytest.raises(InputError, match=f"left as it is. Give {kind.option} a new or empty folder")
    with refused if kind.exclusive else contextlib.nullcontext():
        ownership.claim(tmp_path, kind)

    assert contents(tmp_path) == {mine: b"mine"}
    assert not ownership.own_entries(tmp_path, os.listdir(tmp_path))


@each_kind
def test_many_jobs_take_a_folder_of_litter_together_and_no_other_kind_gets_it(tmp_path, kind):
    put(tmp_path / ".DS_Store")
    (tmp_path / "lost+found").mkdir()
    line = threading.Barrier(8)

    def claim_and_write(number):
        line.wait()
        ownership.claim(tmp_path, kind)
        put(tmp_path / str(number))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(claim_and_write, range(8)))

    assert [path.name for path in tmp_path.glob("CXRPREP-*")] == [kind.marker]
    for other in EXCLUSIVE:
        if other is not kind:
            with pytest.raises(InputError, match=f"holds {kind.name}"):
                ownership.claim(tmp_path, other)


def test_a_build_and_its_dry_run_refuse_the_folder_that_holds_the_images(job, tmp_path):
    before = contents(tmp_path)
    for start in (build, preview):
        with pytest.raises(InputError, match="holds other files, such as images"):
            start(replace(job, cache=tmp_path))

    assert layout.memo_folder(tmp_path, "scans") is None
    assert contents(tmp_path) == before


def test_a_cache_among_images_hides_only_its_own_entries(shared, job):
    build(job)

    assert is_output(job.cache)
    assert not is_output(shared.cache)
    assert not is_output(shared.root)
    assert ownership.own_entries(shared.root, os.listdir(shared.root)) == {
        "listing.json.gz",
        "outcomes",
        "versions",
    }
    assert build(shared).cached == 6


@pytest.mark.parametrize("seed", range(4))
def test_gc_leaves_exactly_the_users_files_wherever_they_lie(shared, tmp_path, seed):
    rng = random.Random(seed)
    mine = {path: data for path, data in contents(tmp_path).items() if path.suffix == ".bmp"}
    names = ["notes.json.gz", ".scan.png.partial", ".scan.png.0123456789ab.partial", "a@b@1@c", "more/x.png"]
    folders = sorted(
        path for path in tmp_path.rglob("*") if path.is_dir() and path.name not in ("normal", "covid19")
    )
    for folder in folders:
        mine |= {put(folder / name): b"mine" for name in rng.sample(names, rng.randrange(3))}
    elsewhere = put(tmp_path / "elsewhere" / "zarr.json")
    link = shards(tmp_path)[0].with_name("damaged.json.gz")
    link.symlink_to(elsewhere)

    cxrprep.gc(tmp_path)
    assert open_dataset(tmp_path, "own")["pzm"].missing() == []
    cxrprep.gc(tmp_path, forget=["own"])

    assert list_datasets(tmp_path) == []
    assert contents(tmp_path) == mine | {
        elsewhere: b"mine",
        link: b"mine",
        tmp_path / outputs.CACHE.marker: b"",
    }
    assert cxrprep.gc(tmp_path) == []


def test_a_build_keeps_the_users_files_among_its_records(shared):
    mine = [put(shared.root / folder / "notes.json.gz") for folder in ("versions", "outcomes")]

    assert build(replace(shared, settings={"size": 8})).cached == 6
    assert all(path.read_text() == "mine" for path in mine)


def test_a_trial_replaces_neither_a_real_name_trial_nor_a_damaged_dataset(job):
    build(job)
    flip_bit(job.cache / "datasets" / "own" / "listing.json.gz", 40)
    assert build(replace(job, limit=2)).dataset == "own-trial"
    assert build(replace(job, limit=4)).dataset == "own-trial"
    build(replace(job, name="own-trial"))

    with pytest.raises(InputError, match="Give it another --name"):
        build(replace(job, limit=2))

    assert len(open_dataset(job.cache, "own-trial")) == 6


def test_sheets_without_a_marker_are_known_by_their_contents(job, tmp_path):
    build(job)
    out = tmp_path / "sheets"
    (sheet,) = show(job.cache, out=out)
    (out / outputs.SHEETS.marker).unlink()
    assert is_output(out)

    write_image(out / "ward-sheet-001.png", 0)
    assert list(show(job.cache, out=out)) == [sheet]
    assert ownership.own_entries(out, os.listdir(out)) == {sheet.name}
    assert not is_output(out)


def test_the_users_picture_under_a_sheets_name_is_not_replaced(job, tmp_path):
    build(job)
    (sheet,) = show(job.cache, out=tmp_path / "sheets")
    write_image(sheet, 0)
    before = sheet.read_bytes()

    with pytest.raises(InputError, match="was not written by cxrprep"):
        list(show(job.cache, out=sheet.parent))

    assert sheet.read_bytes() == before


@pytest.mark.parametrize("number", [errno.EINVAL, errno.ENOTSUP, errno.EIO])
def test_a_file_system_that_cannot_sync_folders_is_no_error_but_a_failing_one_is(
    tmp_path, monkeypatch, number
):
    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(number, os.strerror(number))

    monkeypatch.setattr(os, "fsync", fsync)
    if number == errno.EIO:
        with pytest.raises(OSError, match="Input/output"):
            write_json_gz(tmp_path / "a", [1])
    else:
        write_json_gz(tmp_path / "a", [1])
        assert read_json_gz(tmp_path / "a") == [1]
