import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cxrprep
from cxrprep.cache import list_datasets, open_dataset
from cxrprep.manifests.errors import CacheError
from tests.caches import write_dataset


def test_ids_stay_text(tmp_path):
    ids = ["007", "1e5", "NA", "nan"]

    data = write_dataset(tmp_path, "own", {"id": ids}, {"pzm": np.eye(4, dtype=np.float32)})

    assert data.manifest["id"].tolist() == ids


def test_the_latest_version_is_the_default_and_a_setting_or_key_selects_another(tmp_path):
    over, inside = np.eye(3, dtype=np.float32), np.ones((3, 3), np.float32)
    key = write_dataset(tmp_path, "own", {}, {"pzm": over}, {"mapping": "over"})["pzm"].recipe.key

    data = write_dataset(tmp_path, "own", {}, {"pzm": inside}, {"mapping": "inside"})

    assert_array_equal(data["pzm"], inside)
    assert_array_equal(data.array("pzm", mapping="over"), over)
    assert_array_equal(data[key], over)
    with pytest.raises(CacheError, match=r"(?s)no pzm with order=5.*--features pzm --order 5 --cache"):
        data.array("pzm", order=5)


def test_a_mistyped_feature_is_answered_with_the_nearest_that_is_built(data):
    with pytest.raises(CacheError, match=r"own has no crx\. Did you mean cxr\?"):
        data["crx"]
    with pytest.raises(CacheError, match=r"own has no cxr with size=5\.\n"):
        data.array("cxr", size=5)


def test_a_pool_lays_datasets_end_to_end_with_the_versions_that_all_have(data, arrays):
    more = {"cxr": 255 - arrays["cxr"][:4]}
    write_dataset(data.cache, "other", {"site": list("abcd")}, more)

    pool = open_dataset(data.cache, "other", "own", "other")

    assert list_datasets(data.cache) == ["other", "own"]
    assert pool.manifest["dataset"].tolist() == ["other"] * 4 + ["own"] * 23
    assert pool.manifest["site"].tolist() == list("abcd") + [""] * 23
    assert_array_equal(pool["cxr"], np.concatenate([more["cxr"], arrays["cxr"]]))
    assert_array_equal(pool.take([5, 0])["cxr"], [arrays["cxr"][1], more["cxr"][0]])
    with pytest.raises(CacheError, match="same settings"):
        pool["mf"]


def test_a_cohort_opens_like_a_dataset_and_shows_the_published_counts(tmp_path):
    labels = ["normal", "pneumonia", "covid19"] * 4
    manifest = {"label": labels, "patient_id": range(12), "collection": ["covidx"] * 12}
    values = np.arange(12, dtype=np.float32)[:, None]
    write_dataset(tmp_path, "mine", manifest, {"pzm": values}, source="covidx")

    cohort = open_dataset(tmp_path, "evaluation")

    assert cohort["pzm"][:, 0].tolist() == cohort.manifest["patient_id"].astype(float).tolist()
    assert set(cohort.manifest["label"]) == set(labels)
    assert 2567 in [int(row["published"]) for row in cxrprep.status(tmp_path, ["evaluation"])[0].published]


@pytest.mark.parametrize(
    ("name", "message"), [("bimcv", "no dataset called 'bimcv'. It has: own"), ("test-2", "has none of them")]
)
def test_an_unknown_name_says_what_there_is(data, name, message):
    with pytest.raises(CacheError, match=message):
        open_dataset(data.cache, name)


def test_a_missing_cache_is_not_created(tmp_path):
    with pytest.raises(CacheError, match="no cache at"):
        open_dataset(tmp_path / "absent", "own")
    assert not (tmp_path / "absent").exists()


def test_a_later_format_is_refused(data):
    (data.cache / "CXRPREP-FORMAT-2").rename(data.cache / "CXRPREP-FORMAT-3")

    with pytest.raises(CacheError, match=r"format 3.*Upgrade"):
        open_dataset(data.cache, "own")


def test_reading_imports_nothing_of_the_build(data):
    script = f"""
import sys
from cxrprep.cache import open_dataset
open_dataset({str(data.cache)!r}, "own")["mf"][:]
print(*{{"dask", "pyfftw", "pydicom", "torch", "cxrprep.pipeline"}} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "\n"


def test_an_error_in_a_pool_names_the_rows_own_dataset_and_id(data, arrays):
    other = write_dataset(data.cache, "other", {"id": list("abcd")}, {"cxr": arrays["cxr"][:4]})
    Path(other["cxr"].provenance(0)["file"]).unlink()
    pool = open_dataset(data.cache, "own", "other").take([25, 2])

    assert (pool["cxr"].missing(), pool["cxr"].provenance(1)["id"]) == ([0], data.column("id")[2])
    with pytest.raises(CacheError, match="image 'c' in other is not in the cache"):
        pool["cxr"][0]


def test_two_states_of_one_dataset_are_not_pooled(data, arrays):
    later = write_dataset(data.cache, "own", {"id": list("abcd")}, {"cxr": arrays["cxr"][:4]})

    with pytest.raises(CacheError, match="A build changed own"):
        data.pool([data, later])
