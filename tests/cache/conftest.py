import numpy as np
import pytest

from tests.caches import write_dataset


@pytest.fixture
def arrays():
    rng = np.random.default_rng(0)
    return {
        "cxr": rng.integers(0, 256, (23, 6, 5), np.uint8),
        "mf": rng.integers(0, 256, (23, 3, 6, 5), np.uint8),
        "pzm": rng.normal(size=(23, 9)).astype(np.float32),
    }


@pytest.fixture
def data(tmp_path, arrays):
    """23 rows in three segments for each feature."""
    manifest = {"id": [f"{i:03}" for i in range(23)], "label": ["normal", "covid19"] * 11 + ["normal"]}
    return write_dataset(tmp_path / "cache", "own", manifest, arrays, segment_rows=10)
