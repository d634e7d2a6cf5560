import os
import shutil

import h5py
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import cxrprep
from cxrprep.cache import open_dataset
from cxrprep.cache.maintenance.verification import verify
from cxrprep.manifests.errors import CacheError
from tests.caches import write_dataset
from tests.folders import CXRPREP, flip_bit, run_unprivileged, shards


@pytest.fixture
def pack(data, arrays, tmp_path):
    write_dataset(data.cache, "another", {}, {"cxr": 255 - arrays["cxr"][:4]})
    cxrprep.pack(data.cache, out=tmp_path / "all.h5")
    return tmp_path / "all.h5"


def test_a_pack_stands_in_for_its_cache(data, arrays, pack):
    facts = data["mf"].facts()
    shutil.rmtree(data.cache)

    packed = open_dataset(pack, "own")

    assert_frame_equal(packed.manifest, data.manifest)
    assert packed.digests == data.digests
    assert packed["mf"].facts() == facts
    for feature, values in arrays.items():
        assert_array_equal(packed[feature], values, strict=True)


def test_plain_h5py_reads_a_pack(data, arrays, pack):
    key = data["cxr"].recipe.key
    with h5py.File(pack) as file:
        start, stop = file["datasets/own"].attrs[key]

        assert_array_equal(file[f"features/{key}/data"][start:stop], arrays["cxr"])
        assert file["datasets/own/id"].asstr()[:].tolist() == data.manifest["id"].tolist()


def test_a_read_only_pack_verifies(pack):
    pack.chmod(0o444)

    done = run_unprivileged([*CXRPREP, "verify", "--cache", str(pack)])

    assert (done.returncode, done.stdout[:20]) == (0, "73 of 73 rows are so")


def test_a_flipped_bit_in_a_pack_is_named(data, pack):
    with h5py.File(pack) as file:
        offset = file[f"features/{data['pzm'].recipe.key}/data"].id.get_offset()
    flip_bit(pack, offset + 36 * 5)

    assert [(fault.id, fault.fault) for fault in verify(pack).faults] == [("005", "damaged")]
    with pytest.raises(CacheError, match="'005' in own is damaged"):
        open_dataset(pack, "own")["pzm"][5]


def test_half_a_pack_is_refused(pack):
    os.truncate(pack, pack.stat().st_size // 2)

    with pytest.raises(CacheError, match="not a whole cxrprep pack"):
        open_dataset(pack, "own")


def test_a_pack_can_hold_some_features(data, tmp_path):
    cxrprep.pack(data.cache, ["own"], out=tmp_path / "some.h5", features=["pzm"])

    assert [recipe.feature for recipe in open_dataset(tmp_path / "some.h5", "own").recipes()] == ["pzm"]


def test_packing_replaces_no_other_file(data, tmp_path):
    (tmp_path / "notes.h5").write_text("mine")

    with pytest.raises(CacheError, match="exists and is not a sound pack"):
        cxrprep.pack(data.cache, out=tmp_path / "notes.h5")
    assert (tmp_path / "notes.h5").read_text() == "mine"


def test_damage_is_not_packed_and_the_earlier_pack_stays(data, pack):
    before = pack.read_bytes()
    flip_bit(shards(data.cache, "mf")[0], 0)

    with pytest.raises(CacheError, match="damaged"):
        cxrprep.pack(data.cache, out=pack)
    assert pack.read_bytes() == before
    assert not list(pack.parent.glob("*.partial"))
