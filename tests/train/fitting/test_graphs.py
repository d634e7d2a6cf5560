import pytest
import torch

from cxrprep.train.fitting.graphs import capture_graphs

pytestmark = pytest.mark.usefixtures("gpu")


def test_a_replay_reads_the_new_input():
    slot = torch.zeros(3, device="cuda")
    (double,) = capture_graphs(slot.device, lambda: 2 * slot)

    slot.fill_(4)

    assert double().tolist() == [8, 8, 8]


def test_a_call_that_waits_for_the_device_is_refused_before_any_capture(monkeypatch):
    slot = torch.zeros(3, device="cuda")
    monkeypatch.delattr(torch.cuda, "graph")

    with pytest.raises(RuntimeError, match="synchronizing"):
        capture_graphs(slot.device, lambda: slot.sum().item())

    assert slot.sum().item() == 0


def test_a_replay_keeps_the_python_numbers_of_its_capture():
    slot, factors = torch.ones(1, device="cuda"), [2]
    (scaled,) = capture_graphs(slot.device, lambda: factors[0] * slot)

    factors[0] = 5

    assert scaled().item() == 2


def test_the_device_mixes_with_neither_the_host_nor_numpy():
    slot = torch.zeros(3, device="cuda")

    with pytest.raises(RuntimeError, match="same device"):
        slot + torch.zeros(3)
    with pytest.raises(TypeError, match="to numpy"):
        slot[1:].numpy()
