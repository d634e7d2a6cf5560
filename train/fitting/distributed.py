"""Several processes under torchrun. Without torchrun there is one process, and all of this does nothing."""

import atexit
import contextlib
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from datetime import timedelta

import torch
import torch.distributed as dist

_failed = threading.Event()


def rank() -> int:
    """Return this process's number. Only process 0 writes files."""
    return int(os.environ["RANK"]) if world_size() > 1 else 0


def local_rank() -> int:
    """Return this process's number on its own machine, which is also that of its GPU."""
    return int(os.environ["LOCAL_RANK"]) if world_size() > 1 else 0


def world_size() -> int:
    """Return how many processes train together."""
    return int(os.environ.get("WORLD_SIZE", 1)) if dist.is_torchelastic_launched() else 1


def start(device: torch.device) -> torch.device:
    """Join the other processes, once, and return the device that is this one's."""
    if world_size() == 1:
        return device
    if device.type == "cuda":
        device = torch.device("cuda", local_rank())
        torch.cuda.set_device(device)
    if not dist.is_initialized():
        # The others wait while process 0 scores a fold, which can take long with large test sets.
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=timedelta(hours=6))
        atexit.register(_leave)
        # The two layouts of a 1 x 1 kernel are the same bytes, but PyTorch compares their strides.
        warnings.filterwarnings("ignore", "Grad strides do not match bucket view strides")
    return device


@contextlib.contextmanager
def noting_failure() -> Iterator[None]:
    """Wrap work that the processes do together, so that one that fails in it does not wait for the rest at exit."""
    _failed.clear()
    try:
        yield
    except BaseException:
        _failed.set()
        raise


def _leave() -> None:
    """Part from the others at exit, by when any error has been printed.

    After an error they are waiting for this process in a collective, and NCCL's own shutdown would wait for them.
    torchrun stops them all as soon as one has ended with a failure.
    """
    if _failed.is_set():
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(OSError, ValueError):
                stream.flush()
        os._exit(1)
    if dist.is_initialized():
        dist.destroy_process_group()


def first_given(text: str) -> str:
    """Return the first process's ``text`` that is not empty, in every process."""
    texts = [text] * world_size()
    if world_size() > 1:
        dist.all_gather_object(texts, text)
    return next(filter(None, texts), "")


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
