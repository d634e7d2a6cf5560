"""Calls as CUDA graphs, so that each is one launch and not hundreds."""

import functools
import gc
import warnings
from collections.abc import Callable
from typing import Any

import torch

_REHEARSALS = 2


def record(*calls: Callable[[], Any]) -> list[Callable[[], Any]]:
    """Return a function that replays each call. Where that cannot be done, warn and return the calls.

    A call must read its input from fixed tensors and never wait for the device, and each replay overwrites its
    last result. The calls are first run in turn, so that kernels are compiled and chosen. They share memory, so
    a later one may read what an earlier one left.
    """
    stream, main = torch.cuda.Stream(), torch.cuda.current_stream()
    stream.wait_stream(main)
    with torch.cuda.stream(stream):
        for call in calls * _REHEARSALS:
            call()
    main.wait_stream(stream)
    gc.collect()  # What is left of the rehearsals would tie every gradient to the stream that they ran on.
    pool = torch.cuda.graph_pool_handle()
    replays: list[Callable[[], Any]] = []
    try:
        for call in calls:
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, pool=pool, stream=stream):
                result = call()
            replays.append(functools.partial(_replay, graph, result))
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        torch.cuda.set_stream(main)  # A failed capture leaves its own stream current.
        warnings.warn(f"Training without CUDA graphs, which is slower ({error}).", stacklevel=2)
        return list(calls)
    return replays


def _replay(graph: torch.cuda.CUDAGraph, result: Any) -> Any:
    graph.replay()
    return result
