import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices
from numpy.testing import assert_array_equal

from cxrprep.cache import open_dataset
from cxrprep.manifests.errors import CacheError
from tests.folders import flip_bit, shards

rows = st.lists(st.integers(-23, 22), max_size=6)
indices = st.one_of(
    basic_indices((23, 3, 6, 5)),
    rows,
    st.tuples(rows, st.integers(0, 2)),
    st.lists(st.booleans(), min_size=23, max_size=23).map(np.array),
    st.just(([4, 1], [2, 0])),
    st.just((3, slice(None), [1, 2])),
    st.just(np.array([[1, 2], [22, 1]], np.uint8)),
)


@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(index=indices)
def test_indexing_agrees_with_numpy(data, arrays, index):
    assert_array_equal(data["mf"][index], arrays["mf"][index], strict=True)


def test_an_array_converts_and_iterates(data, arrays):
    assert_array_equal(np.asarray(data["pzm"]), arrays["pzm"], strict=True)
    assert_array_equal(list(data["cxr"]), arrays["cxr"])


@pytest.mark.parametrize("index", [23, -24, [0, 23], 1.5, [True, False], "0"])
def test_a_bad_index_is_refused(data, index):
    with pytest.raises(IndexError):
        data["cxr"][index]


def test_a_flipped_bit_fails_its_own_row_by_name(data, arrays):
    place = data["cxr"].provenance(12)
    shard = next(path for path in shards(data.cache) if str(path) == place["file"])
    flip_bit(shard, place["row"] * 34 + 7)

    with pytest.raises(CacheError, match=r"cxr of image '012' in own is damaged.*\n.*cxrprep build --source"):
        data["cxr"][[3, 12]]
    assert_array_equal(data["cxr"][[11, 13]], arrays["cxr"][[11, 13]])


def test_shards_that_swapped_places_are_not_believed(data):
    first, second = (path for path in shards(data.cache) if path.stat().st_size > 500)
    contents = first.read_bytes(), second.read_bytes()
    first.write_bytes(contents[1])
    second.write_bytes(contents[0])

    for row in range(20):
        with pytest.raises(CacheError, match="damaged"):
            open_dataset(data.cache, "own")["cxr"][row]


def test_a_lost_shard_is_an_error_and_never_black(data):
    next(path for path in shards(data.cache) if path.stat().st_size < 500).unlink()
    array = open_dataset(data.cache, "own")["cxr"]

    with pytest.raises(CacheError, match="not in the cache"):
        array[22]
    with pytest.raises(CacheError, match=r"holds 20 of 23 images.\nFinish it with: cxrprep build"):
        array.require_complete()


def test_an_array_survives_pickling(data, arrays):
    data["mf"][0]

    assert_array_equal(pickle.loads(pickle.dumps(data))["mf"][:], arrays["mf"])


def test_a_forked_data_loader_reads_what_the_parent_has_open(data, arrays, tmp_path):
    pytest.importorskip("torch")
    script = f"""
import numpy, torch
from cxrprep.cache import open_dataset
array = open_dataset({str(data.cache)!r}, "own")["mf"]
array[:]
loader = torch.utils.data.DataLoader(array, batch_size=4, num_workers=2, multiprocessing_context="fork")
numpy.save({str(tmp_path / "out.npy")!r}, torch.cat(list(loader)))
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)

    assert_array_equal(np.load(tmp_path / "out.npy"), arrays["mf"])
