import platform

import psutil
import pytest
import torch

from cxrprep.train.networks.hardware import reusing_memory


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is told")
def test_freed_memory_is_kept_within_the_block_and_handed_back_after_it():
    def held_after_a_tensor():
        torch.ones(2**28, dtype=torch.uint8)
        return psutil.Process().memory_info().rss

    with reusing_memory(torch.device("cpu")):
        within = held_after_a_tensor()

    assert within - held_after_a_tensor() > 2**27
