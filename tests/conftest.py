from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of real images, tables and golden vectors, which is not part of the repository."""
    if not (SHARED / "data").is_dir():
        pytest.skip("the real sample data is not beside this checkout")
    return SHARED


@pytest.fixture(autouse=True)
def _no_user_folders(monkeypatch):
    monkeypatch.delenv("CXRPREP_CACHE", raising=False)
    monkeypatch.delenv("CXRPREP_DATA", raising=False)
    monkeypatch.setenv("CXRPREP_KEY", "tests")
