"""Pooling and resizing as (outputs, inputs) matrices along one axis.

As matrix products they and their gradients run on tensor cores, and they export to ONNX at any size.
"""

import torch
from torch import Tensor


def bilinear_matrix(outputs: int, inputs: int, device: torch.device) -> Tensor:
    """Interpolate between pixel centres, as ``F.interpolate(align_corners=False)`` does."""
    centres = (torch.arange(outputs, device=device)[:, None] + 0.5) * (inputs / outputs) - 0.5
    return (1 - (centres.clamp(0, inputs - 1) - torch.arange(inputs, device=device)).abs()).clamp(min=0)


def _overlaps(outputs: int, inputs: int, device: torch.device) -> Tensor:
    """Return how much of each input pixel lies in each output pixel, in units of 1 / outputs."""
    starts = torch.arange(outputs, device=device)[:, None] * inputs
    pixels = torch.arange(inputs, device=device) * outputs
    return (torch.minimum(starts + inputs, pixels + outputs) - torch.maximum(starts, pixels)).clamp(min=0)


def pooling_matrix(outputs: int, inputs: int, device: torch.device) -> Tensor:
    """Average every pixel that an output touches, as ``F.adaptive_avg_pool1d`` does."""
    touched = (_overlaps(outputs, inputs, device) > 0).float()
    return touched / touched.sum(dim=1, keepdim=True)


def resize(images: Tensor, side: int) -> Tensor:
    """Resize (..., H, W) to a square by the cache's rule: area averages to shrink, bilinear to grow."""
    if images.shape[-2:] == (side, side):
        return images
    rows, cols = (
        _overlaps(side, length, images.device) / length
        if side < length
        else bilinear_matrix(side, length, images.device)
        for length in images.shape[-2:]
    )
    return rows @ (images @ cols.T)
