import pytest

from cxrprep.train.networks import loop


@pytest.fixture
def checkpoint_every_epoch(monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop, "CHECKPOINT_SPACING", 0)
