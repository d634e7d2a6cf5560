import os
import shutil
import socket
from dataclasses import replace

import pytest
from numpy.testing import assert_array_equal

import cxrprep
from cxrprep.cache import leases, list_datasets, open_dataset
from cxrprep.cache.maintenance.verification import verify
from cxrprep.manifests.errors import CacheError
from cxrprep.pipeline.build.execution import build
from cxrprep.pipeline.scan.options import ScanOptions
from tests.folders import SETTINGS, expected, flip_bit, shards, small_job, write_folder


@pytest.fixture
def job(tmp_path):
    job = small_job(write_folder(tmp_path / "images", 12), tmp_path / "cache")
    build(job)
    return job


def everything(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_superseded_rows_go_while_a_reader_goes_on(job):
    for path in list(job.root.glob("normal/*"))[:3]:
        path.unlink()
    build(job)
    reader = open_dataset(job.cache, "own")
    array = reader["cxr"]
    before = everything(job.cache)

    assert [garbage.what for garbage in cxrprep.gc(job.cache, dry_run=True)] == [
        "3 superseded of 12 rows"
    ] * 3
    assert everything(job.cache) == before
    cxrprep.gc(job.cache)

    assert [shard.stat().st_size for shard in shards(job.cache)] == [9 * (256 + 4 + 16) + 4]
    assert_array_equal(array, expected(reader))
    assert array.provenance(0)["format"] == "bmp"
    assert (cxrprep.gc(job.cache), build(job).computed) == ([], 0)


def test_rows_that_another_dataset_uses_stay(job):
    build(small_job(job.root, job.cache, name="twin"))

    cxrprep.gc(job.cache, ["own"], forget=["own"])

    assert list_datasets(job.cache) == ["twin"]
    assert not verify(job.cache).faults


def test_an_earlier_version_stays_until_it_is_forgotten(job):
    first = open_dataset(job.cache, "own")["pzm"].recipe.key
    build(small_job(job.root, job.cache, settings=SETTINGS | {"order": 2}))
    assert cxrprep.gc(job.cache) == []

    cxrprep.gc(job.cache, forget=[first])

    assert [recipe.shape for recipe in open_dataset(job.cache, "own").recipes("pzm")] == [(9,)]
    assert not (job.cache / "features" / first).exists()
    with pytest.raises(CacheError, match="No dataset or version is called"):
        cxrprep.gc(job.cache, forget=[first])


def test_rows_of_moved_data_stay_while_its_build_is_unfinished(job, tmp_path):
    moved = shutil.copytree(job.root, tmp_path / "moved")
    build(small_job(moved, job.cache, part=(0, 2)))

    cxrprep.gc(job.cache)

    assert build(small_job(moved, job.cache)).computed == 0


def test_a_build_in_which_everything_failed_loses_no_rows(job):
    table = job.root.parent / "masked.csv"
    table.write_text("path,mask\n" + "".join(f"{p},absent.png\n" for p in sorted(job.root.glob("*/*"))))
    masked = small_job(job.root, job.cache, source="table", scan=ScanOptions(manifest=table))
    assert len(build(replace(masked, settings=SETTINGS | {"hide_lungs": "masks"})).failed) == 12

    cxrprep.gc(job.cache)

    assert build(job).computed == 0


def test_leftovers_and_broken_segments_go_but_the_users_files_stay(job):
    shard = shards(job.cache)[0]
    flip_bit(shard.with_name("receipt.json.gz"), 30)
    build(job)
    leftover = shard.parent.with_name(".0123.abcd.partial")
    leftover.mkdir()
    dead = job.cache / "running" / "build@elsewhere@1@00"
    dead.mkdir()
    os.utime(dead, (0, 0))
    mine = job.cache / "features" / "notes"
    mine.mkdir()

    cxrprep.gc(job.cache)

    assert [path.exists() for path in (shard.parent, leftover, dead, mine)] == [False, False, False, True]
    assert not verify(job.cache).faults


def test_gc_and_builds_keep_out_of_each_others_way(job):
    with leases.hold(job.cache, "build"):
        assert build(job).cached == 12
        with pytest.raises(CacheError, match="A build is running"):
            cxrprep.gc(job.cache)
    with leases.hold(job.cache, "gc"), pytest.raises(CacheError, match="A gc is running"):
        build(job)


def test_the_sign_of_a_killed_process_holds_nothing_up(job):
    (job.cache / "running" / f"gc@{socket.gethostname()}@{2**22 + 1}@00").mkdir()

    assert build(job).cached == 12


def test_gc_will_not_guess_what_a_damaged_dataset_uses(job):
    flip_bit(job.cache / "datasets" / "own" / "listing.json.gz", 40)

    with pytest.raises(CacheError, match=r"damaged.*Run the build of own again"):
        cxrprep.gc(job.cache)
    assert build(job).computed == 0
