import pickle
import shutil

import dask.array
import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import cxrprep
from cxrprep.cache import open_dataset
from cxrprep.cache.maintenance import zarr_writer
from tests.caches import write_dataset
from tests.folders import flip_bit, shards, small_job, write_folder

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def pack(data, tmp_path, monkeypatch):
    monkeypatch.setattr(zarr_writer, "_CHUNK_BYTES", 150)  # Five rows of cxr.
    cxrprep.pack(str(data.cache), "own", out=str(tmp_path / "all.zarr"))
    return tmp_path / "all.zarr"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_zarr_and_dask_read_it_directly(data, arrays, pack):
    top = zarr.open_group(pack, mode="r")

    assert (list(top), sorted(top["own"].array_keys())) == (["own"], ["cxr", "mf", "pzm"])
    for feature, values in arrays.items():
        assert_array_equal(top[f"own/{feature}"][:], values, strict=True)
        assert_array_equal(dask.array.from_zarr(pack, f"own/{feature}").compute(), values, strict=True)
    assert {name: list(cells[:]) for name, cells in top["own/manifest"].arrays()} == data.manifest.to_dict(
        "list"
    )


def test_it_stands_in_for_its_cache(data, arrays, pack, tmp_path):
    facts = data["mf"].facts()
    shutil.rmtree(data.cache)

    packed = pickle.loads(pickle.dumps(open_dataset(pack, "own")))

    assert_frame_equal(packed.manifest, data.manifest)
    assert (packed.digests, packed["mf"].facts()) == (data.digests, facts)
    for feature, values in arrays.items():
        assert_array_equal(pickle.loads(pickle.dumps(packed[feature])), values, strict=True)
    assert [feature.done for feature in cxrprep.status(pack)[0].features] == [23] * 3
    assert (cxrprep.verify(pack).rows, cxrprep.verify(pack).faults) == (69, [])
    assert [path.name for path in cxrprep.show(pack, out=tmp_path / "sheets")] == ["own-sheet-001.png"]
    cxrprep.pack(pack, out=pack, features="pzm")
    assert_array_equal(open_dataset(pack, "own")["pzm"], arrays["pzm"])
    assert "cxr" not in open_dataset(pack, "own")


def test_black_images_are_stored_and_a_lost_chunk_is_never_black(data, tmp_path):
    write_dataset(
        data.cache, "dark", {"a/b": ["x", "y"], "..": ["1", "2"]}, {"cxr": np.zeros((2, 6, 5), np.uint8)}
    )
    cxrprep.pack(data.cache, out=(pack := tmp_path / "dark.zarr"))
    assert not open_dataset(pack, "dark")["cxr"][:].any()
    assert list(zarr.open_array(pack / "dark/manifest/a%2Fb", mode="r")[:]) == ["x", "y"]

    (pack / "dark/cxr/c.0.0.0").unlink()

    with pytest.raises(cxrprep.CacheError, match=r"(?s)is not in the cache.*cxrprep pack dark own"):
        open_dataset(pack, "dark")["cxr"][1]
    assert [fault.id for fault in cxrprep.verify(pack).faults] == ["dark-0", "dark-1"]
    assert cxrprep.status(pack, "dark")[0].features[0].done == 0


@pytest.mark.parametrize(("offset", "rows"), [(30 * 2, [7]), (30 * 5, [5, 6, 7, 8, 9])])
def test_a_flipped_bit_in_a_row_or_in_zarrs_own_checksum_is_named(pack, offset, rows):
    flip_bit(pack / "own/cxr/c.1.0.0", offset)

    assert [int(fault.id) for fault in cxrprep.verify(pack).faults] == rows


def test_swapped_chunks_are_an_error(pack):
    shutil.copy(pack / "own/cxr/c.0.0.0", pack / "own/cxr/c.1.0.0")

    with pytest.raises(cxrprep.CacheError, match="'005' in own is damaged"):
        open_dataset(pack, "own")["cxr"][5]


def test_a_features_name_gives_its_latest_version_and_never_a_control(data, arrays, tmp_path):
    write_dataset(data.cache, "own", data.manifest, {"cxr": arrays["cxr"] // 2}, {"size": 1})
    write_dataset(
        data.cache,
        "own",
        data.manifest,
        {"cxr": arrays["cxr"] // 3, "clahe": arrays["cxr"]},
        {"hide_lungs": "box"},
    )
    cxrprep.pack(data.cache, out=(pack := tmp_path / "all.zarr"))

    group = zarr.open_group(pack, mode="r")["own"]

    for name, divisor in {"cxr": 2, "cxr-hidden-box": 3, data["cxr"].recipe.key: 1}.items():
        assert_array_equal(group[name][:], arrays["cxr"] // divisor)
    assert "clahe" not in group
    assert "clahe" not in open_dataset(pack, "own")


def test_a_failure_leaves_the_earlier_pack_and_nothing_else(data, pack):
    before = contents(pack)
    flip_bit(shards(data.cache, "mf")[0], 0)

    for out in (pack, pack.with_name("new.zarr")):
        with pytest.raises(cxrprep.CacheError, match="damaged"):
            cxrprep.pack(data.cache, out=out)

    assert contents(pack) == before
    assert sorted(path.name for path in pack.parent.iterdir()) == ["all.zarr", "cache"]


@pytest.mark.parametrize("theirs", ["a file", "an array in ours", "a group"])
def test_nothing_of_the_users_is_replaced(data, pack, theirs):
    if theirs == "a file":
        (pack / "own/cxr/notes.txt").write_text("mine")
    else:
        group = zarr.open_group(pack, mode="w" if theirs == "a group" else "r+")
        group.create_array(
            "own/mine", data=np.ones(3), chunk_key_encoding={"name": "default", "separator": "."}
        )
    before = contents(pack)

    with pytest.raises(cxrprep.CacheError, match="not part of a pack"):
        cxrprep.pack(data.cache, out=pack)
    assert contents(pack) == before


def test_it_is_neither_scanned_nor_built_into_nor_collected(pack, tmp_path):
    root = write_folder(tmp_path / "images", 2)
    pack = pack.rename(root / "normal" / pack.name)

    found = cxrprep.scan("folder", root)

    assert (len(found.manifest), len(found.left_out)) == (2, 0)
    with pytest.raises(cxrprep.CacheError, match="not built into"):
        cxrprep.build(small_job(root, pack))
    with pytest.raises(cxrprep.CacheError, match="is a pack"):
        cxrprep.gc(pack)
