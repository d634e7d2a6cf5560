import random
from collections import Counter

import pytest

from cxrprep.manifests.sampling import in_turn


def test_the_classes_take_turns_until_each_runs_out():
    assert in_turn("aaabbc") == [0, 3, 5, 1, 4, 2]
    assert in_turn([]) == []


@pytest.mark.parametrize("seed", range(5))
def test_every_prefix_is_as_even_as_the_classes_allow(seed):
    labels = random.Random(seed).choices("abcd", weights=[8, 4, 2, 1], k=60)

    order = in_turn(labels)

    assert sorted(order) == list(range(60))
    for size in range(1, 61):
        taken = Counter(labels[position] for position in order[:size])
        most = max(taken.values())
        assert all(taken[label] >= min(most - 1, total) for label, total in Counter(labels).items())
