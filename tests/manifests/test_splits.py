import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import StratifiedGroupKFold

from cxrprep.manifests.errors import InputError
from cxrprep.manifests.patients import patient_groups
from cxrprep.manifests.splits import Split, check_split, grouped_folds, source_folds


def test_a_patient_is_an_id_within_a_dataset_or_a_source():
    rows = [
        ("a", "north", "1"),
        ("a", "south", "1"),  # One dataset.
        ("b", "south", "1"),  # One source.
        ("c", "east", "1"),
        ("c", "east", ""),
        ("c", "east", ""),
        ("d", "folder", "P7"),
        ("e", "table", "p7"),
    ]
    manifest = pd.DataFrame(rows, columns=["dataset", "source", "patient_id"])

    assert patient_groups(manifest).tolist() == [0, 0, 0, 1, 2, 3, 4, 4]
    assert patient_groups(manifest, [(2, 3), (5, 7)]).tolist() == [0, 0, 0, 0, 1, 2, 2, 2]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, 30), st.integers(0, 2)), max_size=120),
    st.integers(2, 5),
    st.integers(0, 9),
)
def test_folds_partition_the_rows_and_never_leak(rows, folds, seed):
    labels, groups, sources = np.array([*rows, *((0, 100 + n, 0) for n in range(10))]).T
    manifest = pd.DataFrame({"id": range(len(labels))})

    splits = grouped_folds(labels, groups, folds=folds, seed=seed, validation=True, sources=sources)

    assert sorted(np.concatenate([split.test for split in splits])) == list(manifest["id"])
    for split in splits:
        parts = (split.train, split.validation, split.test)
        assert sorted(np.concatenate(parts)) == list(manifest["id"])
        assert all(len(part) for part in parts)
        assert sum(len(set(groups[part])) for part in parts) == len(set(groups))
        check_split(split, groups, manifest)


def test_single_images_split_exactly_as_in_the_papers():
    labels = np.repeat([0, 1], 320)

    assert {tuple(np.bincount(labels[s.test])) for s in grouped_folds(labels, np.arange(640), folds=10)} == {
        (32, 32)
    }
    five = grouped_folds(labels, np.arange(640), validation=True)
    assert {(len(s.train), len(s.validation), len(s.test)) for s in five} == {(384, 128, 128)}


def test_balance_is_no_worse_than_scikit_learns():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(400), rng.geometric(0.25, 400))
    labels = np.where(rng.random(len(groups)) < 0.1, 0, rng.choice(3, 400, p=[0.6, 0.3, 0.1])[groups])

    def spread(tests):
        return np.ptp([np.bincount(labels[test]) for test in tests], axis=0).max()

    theirs = StratifiedGroupKFold(5, shuffle=True, random_state=0).split(labels, labels, groups)
    assert spread(s.test for s in grouped_folds(labels, groups)) <= max(2, spread(test for _, test in theirs))


def test_each_source_is_spread_over_the_folds():
    sources = np.repeat(["big", "small"], [90, 10])

    splits = grouped_folds(np.zeros(100), np.arange(100), sources=sources)

    assert [(sources[split.test] == "small").sum() for split in splits] == [2] * 5


def test_the_seed_alone_decides():
    def tests(seed):
        return {
            tuple(split.test) for split in grouped_folds(np.arange(60) % 2, np.arange(60) // 2, seed=seed)
        }

    assert tests(1) == tests(1)
    assert not tests(1) & tests(2)


def test_leaving_a_source_out_leaves_its_patients_out():
    north, south = source_folds(
        [0, 1, 0, 1, 0], [0, 1, 1, 2, 3], ["north", "north", "south", "south", "south"]
    )

    assert (north.name, north.test.tolist(), north.train.tolist()) == ("north", [0, 1], [3, 4])
    assert (south.name, south.test.tolist(), south.train.tolist()) == ("south", [2, 3, 4], [0])


def test_leaks_and_impossible_folds_are_refused():
    split = Split(train=np.array([0, 1]), validation=np.array([], dtype=int), test=np.array([2]))

    with pytest.raises(InputError, match="such as b and c"):
        check_split(split, [0, 1, 1], pd.DataFrame({"id": list("abc")}))
    with pytest.raises(InputError, match="cannot fill 5 folds"):
        grouped_folds([0, 1, 0], [0, 1, 1])
