import os
import subprocess
import sys
from unittest import mock

import pytest
import torch

from cxrprep.manifests.errors import InputError
from cxrprep.train.fitting.device import choose_device
from cxrprep.train.fitting.fast_paths import StepDownWarning, explain
from cxrprep.train.fitting.hardware import cudnn_settings


@pytest.fixture
def old_driver(tmp_path, monkeypatch):
    """A card that the driver lists and PyTorch does not see."""
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'Tesla V100-SXM2-16GB, 535.104.05'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)


@pytest.mark.filterwarnings("error")
def test_a_card_that_torch_cannot_see_is_announced_unless_the_job_was_given_none(old_driver, monkeypatch):
    with pytest.warns(StepDownWarning, match=r"Using the CPU.*V100.*driver 535\.104\.05.*cu126"):
        assert choose_device("auto").type == "cpu"
    with pytest.raises(InputError, match="driver 535"):
        choose_device("cuda")

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert choose_device("auto").type == "cpu"


def test_a_card_that_the_wheel_has_no_kernels_for_is_not_taken(gpu, monkeypatch):
    error = RuntimeError("CUDA error: no kernel image is available for execution on the device")
    monkeypatch.setattr(torch, "ones", mock.Mock(side_effect=error))

    with pytest.warns(StepDownWarning, match="no kernel image.*cu126"):
        assert choose_device("auto").type == "cpu"
    with pytest.raises(InputError, match=r"no kernel image.*cu126"):
        choose_device("cuda")


def test_a_numbered_card_becomes_the_current_one(gpu, monkeypatch):
    current = [0]
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "set_device", current.append)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: current[-1])

    assert choose_device("cuda:1") == torch.device("cuda", 1)
    with pytest.raises(InputError, match="no GPU 2"):
        choose_device("cuda:2")


@pytest.mark.parametrize("name", ["mps", "gpu", "cuda:", "cuda:-1", ""])
def test_other_devices_are_refused(name):
    with pytest.raises(InputError, match="auto, cpu, cuda or cuda:N"):
        choose_device(name)


@pytest.mark.parametrize("users", ["tf32", "ieee"])
def test_float32_is_not_tf32_and_the_users_own_flags_survive(users, monkeypatch, request):
    cudnn = torch.backends.cudnn
    monkeypatch.setattr(cudnn, "deterministic", True)
    request.addfinalizer(lambda: setattr(cudnn, "allow_tf32", True))
    cudnn.conv.fp32_precision = users

    with cudnn_settings(benchmark=True):
        assert cudnn.conv.fp32_precision != "tf32"
        assert (cudnn.allow_tf32, cudnn.benchmark, cudnn.deterministic) == (False, True, True)

    assert (cudnn.conv.fp32_precision, cudnn.benchmark, cudnn.deterministic) == (users, False, True)


def test_the_cause_of_a_failed_capture_is_told_before_what_it_led_to():
    error = RuntimeError("capture was invalidated")
    error.__context__ = ValueError("the real cause")

    assert explain(error) == "ValueError: the real cause, then RuntimeError: capture was invalidated"


def test_a_process_that_fails_under_torchrun_does_not_wait_for_the_others():
    program = """
import os, time, torch
from unittest import mock
from cxrprep.train.fitting import distributed
os.environ |= {"TORCHELASTIC_RUN_ID": "1", "WORLD_SIZE": "2", "RANK": "0"}
torch.distributed.init_process_group = mock.Mock()
distributed.start(torch.device("cpu"))
torch.distributed.is_initialized = lambda: True
torch.distributed.destroy_process_group = lambda: time.sleep(3600)  # As NCCL's does, while a peer waits.
with distributed.noting_failure():
    raise OSError("the disk is full")
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=300)

    assert ran.returncode == 1
    assert b"the disk is full" in ran.stderr
