"""What the device is fast at, how it should hand out memory, and what to say when that runs out."""

import contextlib
import ctypes
import platform
from collections.abc import Iterator

import torch

from cxrprep.manifests.errors import CxrError

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4
"""Parameters of glibc's ``mallopt``."""


def working_dtype(precision: str, device: torch.device) -> torch.dtype:
    """Return the type to compute in. Weights stay float32 whatever it is."""
    if precision != "auto":
        return getattr(torch, precision)
    if device.type == "cuda":
        major, _ = torch.cuda.get_device_capability(device)
        return torch.bfloat16 if major >= 8 else torch.float16 if major == 7 else torch.float32
    native = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16")
    return torch.bfloat16 if native else torch.float32


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    """Return a context that computes in ``dtype``. It keeps no cast weights, which CUDA graphs forbid."""
    mixed = dtype != torch.float32
    return torch.autocast(device.type, dtype if mixed else None, enabled=mixed, cache_enabled=False)


def inference_batch(size: int, device: torch.device) -> int:
    """Return how many images to predict at once: enough to fill a GPU, or few enough for a CPU's caches."""
    at_224 = 128 if device.type == "cuda" else max(8, torch.get_num_threads())
    return max(1, min(256, at_224 * 224**2 // size**2))


@contextlib.contextmanager
def reusing_memory(device: torch.device) -> Iterator[None]:
    """Keep freed memory for the next step on a CPU, and hand it back at the end.

    glibc returns each large tensor's pages at once, and a fifth of a step then goes on faulting them in again.
    """
    if device.type != "cpu" or platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_MMAP_MAX, 0)
    libc.mallopt(_TRIM_THRESHOLD, -1)
    try:
        yield
    finally:
        # glibc no longer tunes its thresholds itself, so they are left where large tensors would take them.
        for parameter, value in {
            _MMAP_MAX: 65_536,
            _MMAP_THRESHOLD: 32 << 20,
            _TRIM_THRESHOLD: 64 << 20,
        }.items():
            libc.mallopt(parameter, value)
        libc.malloc_trim(0)


@contextlib.contextmanager
def explaining_memory(device: torch.device, advice: str) -> Iterator[None]:
    """Turn a failed allocation into one message that ends with ``advice``."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        on_host = isinstance(error, MemoryError) or "DefaultCPUAllocator" in str(error)
        if not on_host and "out of memory" not in str(error):
            raise
        raise CxrError(f"Ran out of memory on {'cpu' if on_host else device}. {advice}") from error
