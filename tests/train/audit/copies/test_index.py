import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from cxrprep.cache.sketches.rows import SLOTS
from cxrprep.train.audit.copies.index import PARTNERS, candidates


def random_codes(rng, count):
    return rng.integers(0, 2**64, (count, SLOTS, 2), dtype=np.uint64)


@settings(derandomize=True, deadline=None, max_examples=10)
@given(seed=st.integers(0, 1000), count=st.integers(2, 1500))
def test_a_pair_that_shares_a_third_of_its_codes_is_the_only_candidate(seed, count):
    rng = np.random.default_rng(seed)
    codes = random_codes(rng, count)
    a, b = sorted(rng.choice(count, 2, replace=False).tolist())
    errors = np.packbits(rng.random((32, 128)) < 0.12, axis=1).view(np.uint64)
    codes[b, 1:33] = codes[a, 40:72] ^ errors
    groups = np.arange(count)

    assert candidates(codes, groups).tolist() == [[a, b]]
    groups[b] = a
    assert candidates(codes, groups).tolist() == []


def test_candidates_stay_few_when_every_image_is_alike():
    codes = random_codes(np.random.default_rng(0), 1).repeat(500, axis=0)

    assert 499 <= len(candidates(codes, np.arange(500))) <= (PARTNERS + 1) * 500


def test_unused_slots_match_nothing():
    assert candidates(np.zeros((5, SLOTS, 2), np.uint64), np.arange(5)).shape == (0, 2)
