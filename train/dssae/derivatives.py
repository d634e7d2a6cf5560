"""Everything that happens between two matrix products. On a GPU each function is compiled to one kernel.

Arrays are (rows, units) and may be stored in half precision; they are widened to the dtype of the (units,)
vectors for the arithmetic. An *error* is the derivative of a row's loss by a layer's sums, a *change* the
derivative along the search direction, and a *bend* a row's share of the second derivative along it.
"""

import torch
from torch import Tensor

_times_slope = torch.ops.aten.sigmoid_backward
"""``(values, s)`` to ``values * s * (1 - s)`` in one pass."""


def activate(sums: Tensor, bias: Tensor, low: Tensor, span: Tensor) -> Tensor:
    """Return a sigmoid layer's codes, rescaled for the next layer."""
    return (sums + bias).sigmoid_().sub_(low).div_(span).to(sums.dtype)


def pass_back(code_errors: Tensor, codes: Tensor, push: Tensor, low: Tensor, span: Tensor) -> Tensor:
    """Return a sigmoid layer's errors. ``push`` is the sparsity term's derivative by each code."""
    active = torch.addcmul(low, codes, span)
    return _times_slope((code_errors + push).div_(span), active).to(codes.dtype)


def pass_forward(
    changes: Tensor, bias_change: Tensor, codes: Tensor, errors: Tensor, low: Tensor, span: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the changes of a sigmoid layer's codes and its bends, as ``s'' = s' (1 - 2 s)``."""
    active = torch.addcmul(low, codes, span)
    change = changes + bias_change
    bends = torch.addcmul(errors, errors, active, value=-2).mul_(change).mul_(change).sum(dim=1)
    return _times_slope(change.div_(span), active).to(codes.dtype), bends


def squared_error(sums: Tensor, bias: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Return each row's ``||sigmoid(sums + bias) - target||^2`` and the errors."""
    outputs = (sums + bias).sigmoid_()
    residuals = outputs - targets
    errors = _times_slope(residuals, outputs).mul_(2)
    return residuals.square_().sum(dim=1), errors.to(sums.dtype)


def squared_error_bends(
    changes: Tensor, bias_change: Tensor, sums: Tensor, bias: Tensor, errors: Tensor
) -> Tensor:
    """Return the bends of `squared_error`."""
    outputs = (sums + bias).sigmoid_()
    slopes = torch.addcmul(outputs, outputs, outputs, value=-1)
    second = torch.addcmul(errors, errors, outputs, value=-2).addcmul_(slopes, slopes, value=2)
    return (changes + bias_change).square_().mul_(second).sum(dim=1)


def cross_entropy(sums: Tensor, bias: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Return each row's cross-entropy with one-hot ``targets``, and the errors."""
    logs = (sums + bias).log_softmax(dim=1)
    return -(logs * targets).sum(dim=1), (logs.exp() - targets).to(sums.dtype)


def cross_entropy_bends(
    changes: Tensor, bias_change: Tensor, sums: Tensor, bias: Tensor, errors: Tensor
) -> Tensor:
    """Return the bends of `cross_entropy`: the variance of the changes under the predicted probabilities."""
    probabilities = (sums + bias).softmax(dim=1)
    change = changes + bias_change
    mean = (probabilities * change).sum(dim=1, keepdim=True)
    return (probabilities * (change - mean).square()).sum(dim=1)
