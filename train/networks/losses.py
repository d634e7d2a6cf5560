"""Losses, learning-rate schedules and the validation score."""

from collections.abc import Callable, Mapping

import numpy as np
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

Loss = Callable[[Tensor, Tensor], Tensor]
"""From logits and 0/1 targets, both (B, classes), to one number. A negative target is a masked finding."""


def sigmoid_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Return binary cross-entropy, averaged over the batch and summed over the classes."""
    known = (targets >= 0).to(targets.dtype)
    return F.binary_cross_entropy_with_logits(logits, targets * known, known, reduction="sum") / len(logits)


def balanced_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Return `sigmoid_loss` with positives weighted by negatives / positives in the batch (Ye et al. 2020).

    A label with no positive in the batch adds nothing.
    """
    known = (targets >= 0).to(targets.dtype)
    positives = (targets * known).sum(dim=0)
    weight = (known.sum(dim=0) - positives) / positives.clamp(min=1)
    losses = F.binary_cross_entropy_with_logits(
        logits, targets * known, known, pos_weight=weight, reduction="none"
    )
    return (losses.mean(dim=0) * (positives > 0)).sum()


LOSSES: Mapping[str, Loss] = {"sigmoid": sigmoid_loss, "balanced": balanced_loss, "softmax": F.cross_entropy}


def smoothed(loss: Loss, share: float) -> Loss:
    """Return ``loss`` with this share of each target spread evenly over the classes (Szegedy et al. 2016)."""
    if not share:
        return loss
    return lambda logits, targets: loss(
        logits, targets.where(targets < 0, (1 - share) * targets + share / targets.shape[1])
    )


def warmup_cosine(done: NDArray[np.float64], warmup: float) -> NDArray[np.float64]:
    """Return the share of the full rate when a share ``done`` of the training has passed."""
    falling = (1 + np.cos(np.pi * (done - warmup) / (1 - warmup))) / 2
    return np.where(done < warmup, done / (warmup or 1), falling)


def validation_auc(scores: Tensor, targets: Tensor) -> dict[str, float]:
    """Return the mean one-vs-rest AUC over the columns that have both a 0 and a 1, or nothing if none has."""
    from sklearn.metrics import roc_auc_score  # Prediction would wait a second for it.

    columns = zip(targets.numpy().T, scores.numpy().T, strict=True)
    areas = [roc_auc_score(own[own >= 0], each[own >= 0]) for own, each in columns if 0 in own and 1 in own]
    return {"validation_auc": float(np.mean(areas))} if areas else {}
