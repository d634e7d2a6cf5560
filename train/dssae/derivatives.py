"""Everything that happens between two matrix products. On a GPU each function is compiled to one kernel.

Arrays are (rows, units) and may be stored in half precision; they are widened to the dtype of the (units,)
vectors for the arithmetic. An *error* is the derivative of a row's loss by a layer's sums, a *tangent* a derivative
along the search direction, and a *curvature term* a row's share of the loss's second derivative along it.
A ``scale`` is the ``low`` and ``span`` that rescale a layer's codes, or nothing if they are not rescaled.
"""

import torch
from torch import Tensor

_times_slope = torch.ops.aten.sigmoid_backward
"""``(values, s)`` to ``values * s * (1 - s)`` in one pass."""


def activate(sums: Tensor, bias: Tensor, *scale: Tensor) -> Tensor:
    """Return a sigmoid layer's codes, rescaled for the next layer."""
    active = (sums + bias).sigmoid_()
    return _per_span(active.sub_(scale[0]) if scale else active, scale).to(sums.dtype)


def backward(code_errors: Tensor, codes: Tensor, sparsity_grad: Tensor, *scale: Tensor) -> Tensor:
    """Return a sigmoid layer's errors. ``sparsity_grad`` is the sparsity term's derivative by each code."""
    active = _activations(codes, scale, sparsity_grad.dtype)
    return _times_slope(_per_span(code_errors + sparsity_grad, scale), active).to(codes.dtype)


def forward_tangents(
    tangents: Tensor, bias_tangent: Tensor, codes: Tensor, errors: Tensor, *scale: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the tangents of a sigmoid layer's codes and its curvature terms, as ``s'' = s' (1 - 2 s)``."""
    active = _activations(codes, scale, bias_tangent.dtype)
    tangent = tangents + bias_tangent
    curvature_terms = torch.addcmul(errors, errors, active, value=-2).mul_(tangent).mul_(tangent).sum(dim=1)
    return _times_slope(_per_span(tangent, scale), active).to(codes.dtype), curvature_terms


def _activations(codes: Tensor, scale: tuple[Tensor, ...], dtype: torch.dtype) -> Tensor:
    return torch.addcmul(scale[0], codes, scale[1]) if scale else codes.to(dtype)


def _per_span(values: Tensor, scale: tuple[Tensor, ...]) -> Tensor:
    return values.div_(scale[1]) if scale else values


def squared_error(sums: Tensor, bias: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Return each row's ``||sigmoid(sums + bias) - target||^2`` and the errors."""
    outputs = (sums + bias).sigmoid_()
    residuals = outputs - targets
    errors = _times_slope(residuals, outputs).mul_(2)
    return residuals.square_().sum(dim=1), errors.to(sums.dtype)


def squared_error_curvature(
    tangents: Tensor, bias_tangent: Tensor, sums: Tensor, bias: Tensor, errors: Tensor
) -> Tensor:
    """Return the curvature terms of `squared_error`."""
    outputs = (sums + bias).sigmoid_()
    slopes = torch.addcmul(outputs, outputs, outputs, value=-1)
    second = torch.addcmul(errors, errors, outputs, value=-2).addcmul_(slopes, slopes, value=2)
    return (tangents + bias_tangent).square_().mul_(second).sum(dim=1)


def cross_entropy(sums: Tensor, bias: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Return each row's cross-entropy with one-hot ``targets``, and the errors."""
    logs = (sums + bias).log_softmax(dim=1)
    return -(logs * targets).sum(dim=1), (logs.exp() - targets).to(sums.dtype)


def cross_entropy_curvature(
    tangents: Tensor, bias_tangent: Tensor, sums: Tensor, bias: Tensor, errors: Tensor
) -> Tensor:
    """Return the curvature terms of `cross_entropy`: the variance of the tangents under the predicted probabilities."""
    probabilities = (sums + bias).softmax(dim=1)
    tangent = tangents + bias_tangent
    mean = (probabilities * tangent).sum(dim=1, keepdim=True)
    return (probabilities * (tangent - mean).square()).sum(dim=1)
