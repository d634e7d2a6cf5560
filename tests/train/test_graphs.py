import pytest
import torch

from cxrprep.train.graphs import record

pytestmark = pytest.mark.usefixtures("gpu")


def test_a_replay_reads_the_new_input():
    slot = torch.zeros(3, device="cuda")
    (double,) = record(lambda: 2 * slot)

    slot.fill_(4)

    assert double().tolist() == [8, 8, 8]


def test_a_call_that_waits_for_the_device_is_run_as_it_is():
    slot = torch.zeros(3, device="cuda")
    with pytest.warns(UserWarning, match="without CUDA graphs"):
        (total,) = record(lambda: slot.sum().item())

    slot.fill_(4)

    assert total() == 12
