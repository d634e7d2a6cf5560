"""Several processes under torchrun. Without torchrun there is one process, and all of this does nothing."""

import atexit
import os
import warnings
from datetime import timedelta

import torch
import torch.distributed as dist

from cxrprep.manifests.errors import InputError


def rank() -> int:
    """Return this process's number. Only process 0 writes files."""
    return int(os.environ["RANK"]) if world_size() > 1 else 0


def world_size() -> int:
    """Return how many processes train together."""
    return int(os.environ.get("WORLD_SIZE", 1)) if dist.is_torchelastic_launched() else 1


def start(device: torch.device) -> torch.device:
    """Join the other processes, once, and return the device that is this one's."""
    if world_size() == 1:
        return device
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        if device.index >= torch.cuda.device_count():
            raise InputError(f"Start one process a GPU: --nproc-per-node {torch.cuda.device_count()}.")
        torch.cuda.set_device(device)
    if not dist.is_initialized():
        # The others wait while process 0 scores a fold, which can take long with large test sets.
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=timedelta(hours=6))
        atexit.register(stop)
        # The two layouts of a 1 x 1 kernel are the same bytes, but PyTorch compares their strides.
        warnings.filterwarnings("ignore", "Grad strides do not match bucket view strides")
    return device


def stop() -> None:
    """Leave the other processes, if this one has joined them."""
    if world_size() > 1 and dist.is_initialized():
        dist.destroy_process_group()


def barrier() -> None:
    """Wait until every process has come this far."""
    if world_size() > 1:
        dist.barrier()


def average(value: torch.Tensor) -> float:
    """Return the mean of a number over the processes."""
    if world_size() > 1:
        value = value / world_size()
        dist.all_reduce(value)
    return value.item()
