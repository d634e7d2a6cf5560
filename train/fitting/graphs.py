"""Calls as CUDA graphs, so that each is one launch and not hundreds."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch

from cxrprep.train.fitting.fast_paths import MismatchError

FIRST_SAFE_TORCH = "2.14"
"""Before this, a failed capture can leave the allocator and the random generator unusable."""


def require_graphs() -> None:
    """Raise unless this PyTorch could go on after a failed capture."""
    if torch.__version__ < FIRST_SAFE_TORCH:  # It compares as a version, not as text.
        raise MismatchError(f"it needs torch {FIRST_SAFE_TORCH} or later, and this is {torch.__version__}")


def capture_graphs(
    device: torch.device, *calls: Callable[[], Any], tidy: Callable[[], object] = lambda: None
) -> list[Callable[[], Any]]:
    """Return a function that replays each call, or raise whatever prevents that.

    A call must read its input from fixed tensors and never wait for the device, and each replay overwrites its
    last result. The calls are first run in turn, so that kernels are compiled and chosen, and then ``tidy`` frees
    what they left. They share memory, so a later one may read what an earlier one left.
    """
    require_graphs()
    with torch.cuda.device(device):
        stream, main = torch.cuda.Stream(), torch.cuda.current_stream()
        try:
            stream.wait_stream(main)
            for context in (contextlib.nullcontext, _refusing_to_wait):
                with torch.cuda.stream(stream), context():
                    for call in calls:
                        call()
            tidy()
            pool = torch.cuda.graph_pool_handle()
            return [_capture(call, pool, stream) for call in calls]
        finally:
            torch.cuda.set_stream(main)  # A failed capture leaves its own stream current.
            main.wait_stream(stream)


@contextlib.contextmanager
def _refusing_to_wait() -> Iterator[None]:
    """Make a wait for the device an error, which is harmless now and would spoil a capture."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # PyTorch calls the mode a prototype.
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode(before)


def _capture(call: Callable[[], Any], pool: Any, stream: torch.cuda.Stream) -> Callable[[], Any]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, pool=pool, stream=stream):
        result = call()
    return functools.partial(_replay, graph, result)


def _replay(graph: torch.cuda.CUDAGraph, result: Any) -> Any:
    graph.replay()
    return result
