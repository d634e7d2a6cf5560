import contextlib
import warnings

import pytest
import torch

from tests.train.pretend_gpu import pretend_gpu


@pytest.fixture
def gpu():
    """A CUDA device: the real one if there is one, and otherwise a CPU that keeps its rules."""
    with contextlib.nullcontext() if torch.cuda.is_available() else pretend_gpu(), warnings.catch_warnings():
        warnings.filterwarnings("error", "Training without CUDA graphs")
        yield torch.device("cuda")
