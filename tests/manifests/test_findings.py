from collections import Counter

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from cxrprep.manifests.columns import FINDINGS
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.findings import State, finding_names, finding_targets
from cxrprep.manifests.readings import consensus
from cxrprep.manifests.splits import grouped_folds
from cxrprep.manifests.vocabulary import VOCABULARY, canonical_finding

NAN = np.nan


def test_the_vocabulary_starts_with_chexperts_and_its_names_are_fixed_points():
    assert tuple(VOCABULARY)[:14] == FINDINGS
    assert all(canonical_finding(text) == name for name, more in VOCABULARY.items() for text in (name, *more))


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ({}, [1, 0, NAN, NAN]),
        ({"uncertain": "present"}, [1, 0, 1, NAN]),
        ({"uncertain": "absent", "unstated": "absent"}, [1, 0, 0, 0]),
        ({"uncertain": {"Oedema": "present"}}, [1, 0, 1, NAN]),
        ({"uncertain": {"mass": "present"}}, [1, 0, NAN, NAN]),
    ],
)
@pytest.mark.parametrize(
    "cells", [["1", "0", "-1", ""], ["1.0", "0.0", "-1.0", ""], ["1E+00", "-0,0", "\u22121", "n/a"]]
)
def test_a_policy_says_what_uncertain_and_unstated_count_as(policy, expected, cells):
    assert_array_equal(finding_targets(pd.DataFrame({"edema": cells}), **policy)[:, 0], expected)


def test_what_a_dataset_or_a_part_does_not_label_is_never_absent():
    pool = pd.DataFrame(
        [
            ("chexpert", "train", "", "1", ""),
            ("chexpert", "train", "", "", ""),
            ("chexpert", "test", "", "", ""),
            ("nih", "train", "1", "", "0"),
        ],
        columns=["dataset", "split", "no_finding", "fracture", "finding:bullae"],
    )

    assert finding_names(pool) == ("no_finding", "fracture", "bullae")
    assert_array_equal(
        finding_targets(pool, ["fracture", "bullae", "hernia"], unstated="absent"),
        [[1, NAN, NAN], [0, NAN, NAN], [NAN, NAN, NAN], [NAN, 0, NAN]],
    )


def test_no_finding_and_a_disease_rule_each_other_out_but_a_device_does_not():
    table = pd.DataFrame(
        {"no_finding": ["1", "", ""], "edema": ["", "1", ""], "support_devices": ["", "", "1"]}
    )

    assert_array_equal(finding_targets(table), [[1, 0, NAN], [0, 1, NAN], [NAN, NAN, 1]])


def test_a_manifest_without_findings_has_no_targets():
    table = pd.DataFrame({"label": ["normal"], "mass": ["72"]})

    assert finding_targets(table).shape == (1, 0)
    with pytest.raises(InputError, match="holds '72'"):
        finding_targets(table, ["mass"])
    with pytest.raises(InputError, match="unstated must be one of mask, absent"):
        finding_targets(table, unstated="present")


def test_the_consensus_is_a_count_of_votes():
    rng = np.random.default_rng(0)
    images, readers, states = (
        rng.integers(150, size=600),
        rng.integers(4, size=600),
        rng.integers(4, size=600),
    )

    agreed = consensus(pd.DataFrame({"mass": states}), images, readers)["mass"]

    for image, state in zip(images, agreed, strict=True):
        own = images == image
        votes = [vote for reader in set(readers[own]) if (vote := states[own & (readers == reader)].max())]
        winner, count = Counter(votes).most_common(1)[0] if votes else (State.UNSTATED, 1)
        assert state == (winner if 2 * count > len(votes) else State.UNCERTAIN)


@pytest.mark.parametrize("seed", range(5))
def test_folds_keep_patients_whole_and_spread_rare_findings(seed):
    rng = np.random.default_rng(seed)
    patients = np.repeat(np.arange(600), rng.geometric(0.3, 600))
    targets = (rng.random((len(patients), 8)) < [0.5, 0.3, 0.1, 0.05, 0, 0, 0, 0]).astype(np.float32)
    targets[rng.random(targets.shape) < 0.1] = NAN
    for rare in range(4, 8):  # Five patients have each.
        targets[np.searchsorted(patients, rng.choice(600, 5, replace=False)), rare] = 1

    splits = grouped_folds(targets, patients, seed=seed, validation=True, sources=patients % 2)

    assert sorted(np.concatenate([split.test for split in splits])) == list(range(len(patients)))
    for split in splits:
        parts = (split.train, split.validation, split.test)
        assert sum(len(set(patients[part])) for part in parts) == 600
        assert [np.nansum(targets[part, 4:], axis=0).tolist() for part in parts] == [
            [3] * 4,
            [1] * 4,
            [1] * 4,
        ]
        assert np.allclose(
            np.nansum(targets[split.test, :4], axis=0) / np.nansum(targets[:, :4], axis=0), 0.2, atol=0.02
        )
