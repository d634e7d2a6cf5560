import contextlib
import warnings

import pytest
import torch

from cxrprep.train.fitting.fast_paths import StepDownWarning
from tests.train.pretend_gpu import pretend_gpu


@pytest.fixture(autouse=True)
def _seeded():
    """A test's random weights do not depend on which tests ran before it."""
    torch.manual_seed(0)


@pytest.fixture
def gpu():
    """A CUDA device: the real one if there is one, and otherwise a CPU that keeps its rules."""
    with contextlib.nullcontext() if torch.cuda.is_available() else pretend_gpu(), warnings.catch_warnings():
        warnings.filterwarnings("error", category=StepDownWarning)
        yield torch.device("cuda")
