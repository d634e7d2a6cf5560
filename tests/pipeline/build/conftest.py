import pytest

from tests.folders import small_job, write_folder


@pytest.fixture
def job(tmp_path):
    return small_job(write_folder(tmp_path / "my images", 12), tmp_path / "cache")
