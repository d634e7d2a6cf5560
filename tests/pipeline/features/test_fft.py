from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

from cxrprep.pipeline.features.fft import KEPT_PIXELS, aligned, plan, workspace


@pytest.mark.parametrize("length", [12, 15, 37, 38])
def test_transforms_are_unnormalised_at_any_length(length):
    values = np.random.default_rng(length).random((length, length))
    image, (rows, both) = aligned(values.shape), aligned((2, length, length // 2 + 1), "complex64")
    forward = plan(image, rows, axis=1), plan(rows, both, axis=0)
    inverse = plan(both, rows, axis=0, inverse=True), plan(rows, image, axis=1, inverse=True)
    image[:] = values

    for run in forward:
        run()
    assert_allclose(both, np.fft.rfft2(values), atol=1e-3)
    for run in inverse:
        run()
    assert_allclose(image / length**2, values, atol=1e-5)


def room(name):
    return [name]


def test_working_memory_is_kept_by_each_thread_for_itself():
    mine = workspace(room, "a", pixels=1)

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(workspace, room, "a", pixels=1).result() is not mine
    assert workspace(room, "a", pixels=1) is mine


def test_working_memory_is_bounded():
    old, recent = (workspace(room, name, pixels=KEPT_PIXELS // 2) for name in ("old", "recent"))
    huge = workspace(room, "huge", pixels=KEPT_PIXELS + 1)
    workspace(room, "new", pixels=1)

    assert workspace(room, "huge", pixels=KEPT_PIXELS + 1) is not huge
    assert workspace(room, "recent", pixels=KEPT_PIXELS // 2) is recent
    assert workspace(room, "old", pixels=KEPT_PIXELS // 2) is not old
