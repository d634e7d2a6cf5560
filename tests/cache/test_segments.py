import gzip
import json
import re
from pathlib import Path

import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal

import cxrprep
from cxrprep.cache import Recipe, open_dataset
from cxrprep.cache.blocks import checksum
from cxrprep.cache.maintenance.verification import verify
from cxrprep.cache.store import Store
from cxrprep.manifests import CacheError
from cxrprep.pipeline.build.execution import build
from tests.folders import flip_bit, shards, small_job, write_folder

RECIPE = Recipe(feature="cxr", settings={"size": 2}, revisions={"feature": 1}, shape=(2, 2), dtype="uint8")


def test_the_checksum_is_crc32c():
    assert checksum(b"123456789") == 0xE3069283  # The check value of RFC 3720's polynomial.


def test_a_key_never_changes_between_releases():
    assert RECIPE.key == "cxr-c71fccb19b44"


@pytest.mark.parametrize("feature", ["cxr", "mf", "pzm"])
def test_zarr_reads_the_same_rows(data, arrays, feature):
    folder = data.cache / "features" / data[feature].recipe.key
    group = zarr.open_group(folder, mode="r")
    found = {}
    for name, array in group.arrays():
        receipt = json.loads(gzip.decompress((folder / name / "receipt.json.gz").read_bytes()))
        found.update(zip(receipt["entries"], array[:], strict=True))
        assert_array_equal(array[1], found[receipt["entries"][1]])

    assert Recipe.from_json(group.attrs["recipe"]) == data[feature].recipe
    assert_array_equal(np.stack([found[digest] for digest in data.digests]), arrays[feature], strict=True)


def test_the_documented_dask_recipe_gives_the_dataset(data, arrays, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cxrprep.pack(data.cache, out="data.zarr")
    page = (Path(__file__).parents[2] / "docs/how-to/read-a-cache.md").read_text()
    code = next(block for block in re.findall(r"```python\n(.*?)```", page, re.S) if "dask.array" in block)
    scope = {}
    exec(code.replace("bimcv", "own"), scope)

    assert_array_equal(scope["images"].compute(), arrays["mf"])
    assert list(scope["labels"]) == data.column("label")


def test_zarr_notices_a_flipped_bit_too(data):
    shard = shards(data.cache)[0]
    flip_bit(shard, 3)

    with pytest.raises(ValueError, match="checksum"):
        zarr.open_array(shard.parent, mode="r")[0]


def test_rows_do_not_exist_until_they_are_published(tmp_path):
    store = Store(tmp_path, RECIPE)
    store.create()
    writer = store.writer()
    writer.append("a", np.zeros((2, 2), np.uint8), {})
    assert store.entries() == set()

    writer.publish({})

    assert store.entries() == {"a"}


@pytest.mark.parametrize("row", [np.zeros((2, 2), np.int8), np.zeros(4, np.uint8)])
def test_a_row_of_another_type_or_shape_is_refused(tmp_path, row):
    store = Store(tmp_path, RECIPE)
    store.create()
    writer = store.writer()

    with pytest.raises(ValueError, match="holds uint8"):
        writer.append("a", row, {})
    writer.discard()
    assert [path.name for path in store.folder.iterdir()] == ["zarr.json"]


def test_facts_that_look_like_the_receipts_own_fields_do_not_confuse_it(tmp_path):
    recipe = Recipe(feature="cxr", settings={}, revisions={}, shape=(2,), dtype="uint8")
    facts = {"flags": ',"facts":[],"modified":1}', "facts": 1, "modified": 2}
    store = Store(tmp_path, recipe)
    store.create()
    writer = store.writer()
    writer.append("entry", np.zeros(2, np.uint8), facts)
    writer.publish({"numpy": "2"})

    (segment,) = store.segments()

    assert (segment.block.entries, segment.versions, segment.touched) == (["entry"], {"numpy": "2"}, False)
    assert segment.block.facts() == [facts | {"versions": {"numpy": "2"}}]


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: flip_bit(path, 30)])
def test_damaged_read_facts_are_an_error_until_their_rows_are_built_again(tmp_path, damage):
    job = small_job(write_folder(tmp_path / "images", 3), tmp_path / "cache")
    build(job)
    damage(shards(job.cache)[0].with_name("facts.json.gz"))

    with pytest.raises(CacheError, match=r"missing or damaged.*cxrprep verify"):
        open_dataset(job.cache, "own")["cxr"].facts()
    assert len(verify(job.cache).faults) == 3
    assert build(job).computed == 3
    assert [facts["format"] for facts in open_dataset(job.cache, "own")["cxr"].facts()] == ["bmp"] * 3
