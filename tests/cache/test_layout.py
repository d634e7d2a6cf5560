"""A cache says which formats it holds, so that a release which cannot read one refuses it."""

from dataclasses import replace

import h5py
import pytest
from numpy.testing import assert_array_equal

import cxrprep
from cxrprep.cache import open_dataset
from cxrprep.cache.commands import flags
from cxrprep.cache.files import read_json_gz, write_json_gz
from cxrprep.cache.maintenance.verification import verify
from cxrprep.pipeline.build.execution import build
from tests.folders import expected, small_job, write_folder


def formats(cache):
    return sorted(int(path.name.removeprefix("CXRPREP-FORMAT-")) for path in cache.glob("CXRPREP-*"))


@pytest.fixture
def job(tmp_path):
    """A finished build, with its cache turned into format 1."""
    job = small_job(write_folder(tmp_path / "images", 6), tmp_path / "cache")
    build(job)
    (job.cache / "CXRPREP-FORMAT-2").rename(job.cache / "CXRPREP-FORMAT-1")
    for path in job.cache.glob("features/*/zarr.json"):
        path.write_text(path.read_text().replace('"format": 2', '"format": 1'))
    for path in job.cache.glob("features/*/*/facts.json.gz"):
        receipt = path.with_name("receipt.json.gz")
        write_json_gz(receipt, read_json_gz(receipt) | {"facts": read_json_gz(path)})
        path.unlink()
    path = job.cache / "datasets/own/listing.json.gz"
    listing = read_json_gz(path)
    listing["command"] = f"cxrprep build {flags(listing.pop('options'))}"
    write_json_gz(path, listing)
    for path in job.cache.glob("datasets/own/versions/*"):
        version = read_json_gz(path)
        write_json_gz(path, version | {"options": flags(version["options"])})
    return job


def test_new_caches_and_packs_say_format_2(data, tmp_path):
    cxrprep.pack(data.cache, out=tmp_path / "pack.h5")

    with h5py.File(tmp_path / "pack.h5") as file:
        assert (formats(data.cache), file.attrs["cxrprep_format"]) == ([2], 2)


def test_format_1_is_read_and_left_as_it_is_by_a_build_with_nothing_to_do(job):
    before = {path: path.read_bytes() for path in job.cache.rglob("*") if path.is_file()}

    assert (build(job).computed, verify(job.cache).faults) == (0, [])

    data = open_dataset(job.cache, "own")
    assert_array_equal(data["cxr"], expected(data))
    assert data["cxr"].provenance(0)["format"] == "bmp"
    assert {path: path.read_bytes() for path in job.cache.rglob("*") if path.is_file()} == before


@pytest.mark.parametrize("change", ["images", "name", "settings"])
def test_a_build_that_adds_to_format_1_declares_format_2(job, change):
    if change == "images":
        write_folder(job.root, 2, start=6)
    changes = {"name": {"name": "other"}, "settings": {"settings": job.settings | {"order": 2}}}

    build(replace(job, **changes.get(change, {})))

    data = open_dataset(job.cache, "own")
    assert formats(job.cache) == [1, 2]
    assert_array_equal(data["cxr"], expected(data))
    assert {facts["format"] for facts in data["cxr"].facts()} == {"bmp"}


def test_gc_declares_format_2_when_it_rewrites_a_segment(job):
    path = job.cache / "datasets/own/listing.json.gz"
    listing = read_json_gz(path)
    columns = {name: cells[1:] for name, cells in listing["columns"].items()}
    write_json_gz(path, listing | {"columns": columns, "stamps": listing["stamps"][1:]})

    cxrprep.gc(job.cache)

    assert formats(job.cache) == [1, 2]
    assert open_dataset(job.cache, "own")["cxr"].provenance(4)["format"] == "bmp"
