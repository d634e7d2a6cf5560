"""Runs the two branches at once on a GPU. Most of their kernels are too small to fill it alone."""

import functools
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn


@functools.cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


def side_by_side(branches: Iterable[nn.Module], inputs: Sequence[Tensor]) -> list[Tensor]:
    """Apply each branch to its input, on a stream each while a CUDA graph is being captured.

    Outside a graph Python launches kernels too slowly for them to overlap. The backward pass follows the
    streams of the forward pass.
    """
    if len(inputs) != 2 or not (inputs[0].is_cuda and torch.cuda.is_current_stream_capturing()):
        return [branch(x) for branch, x in zip(branches, inputs, strict=True)]
    first, second = branches
    main, side = torch.cuda.current_stream(), _side_stream(inputs[1].device)
    side.wait_stream(main)
    with torch.cuda.stream(side):
        beside = second(inputs[1])
    outputs = [first(inputs[0]), beside]
    main.wait_stream(side)
    # The allocator must not hand out a tensor's memory again while the other stream still reads it.
    inputs[1].record_stream(side)
    beside.record_stream(main)
    return outputs
