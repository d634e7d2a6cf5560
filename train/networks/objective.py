"""Losses, learning-rate schedules and the validation score."""

from collections.abc import Callable, Mapping

import numpy as np
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

Loss = Callable[[Tensor, Tensor], Tensor]
"""From logits and 0/1 targets, both (B, classes), to one number."""


def sigmoid_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Return binary cross-entropy, averaged over the batch and summed over the classes."""
    return F.binary_cross_entropy_with_logits(logits, targets, reduction="sum") / len(logits)


def balanced_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Return `sigmoid_loss` with positives weighted by negatives / positives in the batch (Ye et al. 2020).

    A label with no positive in the batch adds nothing.
    """
    positives = targets.sum(dim=0)
    weight = (len(targets) - positives) / positives.clamp(min=1)
    losses = F.binary_cross_entropy_with_logits(logits, targets, pos_weight=weight, reduction="none")
    return (losses.mean(dim=0) * (positives > 0)).sum()


LOSSES: Mapping[str, Loss] = {"sigmoid": sigmoid_loss, "softmax": F.cross_entropy}


def warmup_cosine(done: NDArray[np.float64], warmup: float) -> NDArray[np.float64]:
    """Return the share of the full rate when a share ``done`` of the run has passed."""
    falling = (1 + np.cos(np.pi * (done - warmup) / (1 - warmup))) / 2
    return np.where(done < warmup, done / (warmup or 1), falling)


def validation_auc(scores: Tensor, targets: Tensor) -> dict[str, float]:
    """Return the mean one-vs-rest AUC over the columns that have both answers, or nothing if none has."""
    from sklearn.metrics import roc_auc_score  # Prediction would wait a second for it.

    mixed = (targets.amin(dim=0) < targets.amax(dim=0)).nonzero().flatten()
    areas = [roc_auc_score(targets[:, column].numpy(), scores[:, column].numpy()) for column in mixed]
    return {"validation_auc": float(np.mean(areas))} if areas else {}
