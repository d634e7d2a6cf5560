"""What the device is fast at, and what to do when its memory runs out."""

import contextlib
import gc
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import torch

from cxrprep.manifests.errors import CxrError

Result = TypeVar("Result")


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


@contextlib.contextmanager
def cudnn_settings(*, benchmark: bool = False) -> Iterator[None]:
    """Keep float32 convolutions from being rounded to TF32, and perhaps let cuDNN time its kernels.

    ``cudnn.flags`` would reset every other setting too. PyTorch has an old and a new way to say TF32. The old one
    sets both, but cannot be read once a user has set the new.
    """
    cudnn: Any = torch.backends.cudnn
    timed, precisions = cudnn.benchmark, (cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision)
    cudnn.benchmark, cudnn.allow_tf32 = timed or benchmark, False
    try:
        yield
    finally:
        cudnn.benchmark, cudnn.allow_tf32 = timed, "tf32" in precisions
        cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision = precisions


def inference_batch(size: int, device: torch.device) -> int:
    """Return how many images to predict at once: enough to fill a GPU, or few enough for a CPU's caches."""
    at_224 = 128 if device.type == "cuda" else max(8, torch.get_num_threads())
    return max(1, min(256, at_224 * 224**2 // size**2))


def out_of_memory(error: BaseException) -> bool:
    """Tell whether an allocation failed, on the host or on a GPU. cuBLAS and cuDNN have their own words for it."""
    on_gpu = (
        "out of memory" in str(error) or "ALLOC_FAILED" in str(error) or "ALLOCATION_FAILED" in str(error)
    )
    return _on_host(error) or (isinstance(error, RuntimeError) and on_gpu)


def _on_host(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or "DefaultCPUAllocator" in str(error)


def release_memory(device: torch.device) -> None:
    """Give a GPU back what nothing uses any more. Compiled modules refer to themselves, so they need collecting."""
    if device.type == "cuda":
        gc.collect()
        torch.cuda.empty_cache()


def halving_on_full_memory(
    work: Callable[[int], Result], batch: int, device: torch.device
) -> tuple[Result, int]:
    """Call ``work`` with a batch size, halved until it fits in memory. Return its result and that size."""
    while True:
        try:
            return work(batch), batch
        except (MemoryError, RuntimeError) as error:
            if batch == 1 or not out_of_memory(error):
                raise
        batch //= 2
        release_memory(device)


@contextlib.contextmanager
def advising_on_memory(device: torch.device, advice: str) -> Iterator[None]:
    """Turn a failed allocation into one message that ends with ``advice``."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not out_of_memory(error):
            raise
        raise CxrError(f"Ran out of memory on {'cpu' if _on_host(error) else device}. {advice}") from error
