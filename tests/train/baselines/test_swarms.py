import numpy as np
import pytest

from cxrprep.train.baselines import swarms

TARGET = np.array([0.6, -0.3, 0.1, 0.8, -0.7])


def distance(genes):
    return np.square(genes - TARGET).sum(axis=-1)


@pytest.mark.parametrize("search", [swarms.biogeography, swarms.bats, swarms.whales])
def test_a_search_never_loses_its_best_and_beats_blind_guessing(search):
    rng = np.random.default_rng(0)

    found = list(search(distance, (20, 5), 150, rng))

    costs = [cost for _, cost in found]
    assert costs == sorted(costs, reverse=True)
    assert costs == pytest.approx([distance(genes) for genes, _ in found])
    assert costs[-1] < distance(rng.uniform(-1, 1, (20 * 150, 5))).min() / 5
