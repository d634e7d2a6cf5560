"""Runs the two branches at once on a GPU. Most of their kernels are too small to fill it alone."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar

import torch
from torch import Tensor

_side_by_side = ContextVar("side_by_side", default=False)


@functools.cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


@contextlib.contextmanager
def second_stream(enabled: bool) -> Iterator[None]:
    """Give each branch its own stream in any CUDA graph that is captured in this context."""
    token = _side_by_side.set(enabled)
    try:
        yield
    finally:
        _side_by_side.reset(token)


def run_branches(branches: Iterable[Callable[[Tensor], Tensor]], inputs: Sequence[Tensor]) -> list[Tensor]:
    """Apply each branch to its input, on a stream each while a graph is being captured with a `second_stream`.

    Outside a graph Python launches kernels too slowly for them to overlap. The backward pass follows the
    streams of the forward pass. The branches are called in the same order either way, as dropout depends on it.
    """
    capturing = inputs[0].is_cuda and torch.cuda.is_current_stream_capturing()
    if not (len(inputs) == 2 and capturing and _side_by_side.get()):
        return [branch(x) for branch, x in zip(branches, inputs, strict=True)]
    first, second = branches
    main, side = torch.cuda.current_stream(), _side_stream(inputs[0].device)
    side.wait_stream(main)
    try:
        with torch.cuda.stream(side):
            beside = first(inputs[0])
        outputs = [beside, second(inputs[1])]
    finally:
        main.wait_stream(side)  # A capture cannot end while a stream is apart, even after an error.
    # The allocator must not hand out a tensor's memory again while the other stream still reads it.
    inputs[0].record_stream(side)
    beside.record_stream(main)
    return outputs
