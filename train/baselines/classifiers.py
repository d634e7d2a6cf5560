"""Classifiers of standardised descriptors. Each is fitted once and then is only tensors, so nothing is pickled."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.svm import SVC
from torch import Tensor, nn
from torch.nn.functional import linear, one_hot

from cxrprep.manifests.splits import Split
from cxrprep.train.fitting.logistic import fit_logistic
from cxrprep.train.learner import History

NEIGHBOURS = 5


@dataclass(frozen=True, kw_only=True)
class TrainingSet:
    """A fold's training images. Labels count from 0 without gaps."""

    values: NDArray[np.float32]
    labels: NDArray[np.int64]
    folds: list[Split]
    """Grouped folds within them; none if there are too few patients."""
    rng: np.random.Generator

    @property
    def one_hot(self) -> Tensor:
        """The labels as 0 and 1, (images, classes)."""
        return one_hot(torch.from_numpy(self.labels)).float()


class FittedModule(nn.Module):
    """A module whose tensors get their shapes from the data."""

    def set_buffers(self, **arrays: Any) -> None:
        """Store arrays as float32 buffers, which are saved with the weights."""
        for name, array in arrays.items():
            self.register_buffer(name, torch.as_tensor(array).float().contiguous().clone())


class Head(FittedModule):
    """Descriptors to probabilities."""

    def fit(self, training: TrainingSet) -> History:
        """Set the buffers from the training images, and return the losses of any search."""
        raise NotImplementedError


class Logistic(Head):
    """Multinomial logistic regression, whose penalty is chosen on the inner folds."""

    weight: Tensor
    bias: Tensor

    def fit(self, training: TrainingSet) -> History:
        """Choose the penalty, then fit on all the images."""

        def decide(c: float, split: Split) -> NDArray[Any]:
            weight, bias = _logistic(training.values[split.train], training.labels[split.train], c)
            return training.values[split.test] @ weight.T + bias

        c, _ = _best_penalty((0.01, 0.001, 0.1, 1.0), decide, training)
        weight, bias = _logistic(training.values, training.labels, c)
        self.set_buffers(weight=weight, bias=bias)
        return []

    def forward(self, values: Tensor) -> Tensor:
        """Return each class's probability, (B, classes)."""
        return linear(values, self.weight, self.bias).softmax(dim=1)


class Svm(Head):
    """One RBF machine a class, with gamma = 1/features and C chosen on the inner folds.

    Probabilities come from Platt's method on the held-out decisions of those folds.
    """

    support: Tensor
    weight: Tensor
    bias: Tensor

    def fit(self, training: TrainingSet) -> History:
        """Choose C, fit on all the images, and fold Platt's scaling into the weights."""

        def decide(c: float, split: Split) -> NDArray[Any]:
            self._fit_machines(training.values[split.train], training.labels[split.train], c)
            return self._decide(torch.from_numpy(training.values[split.test])).numpy()

        c, decisions = _best_penalty((1.0, 10.0, 100.0), decide, training)
        self._fit_machines(training.values, training.labels, c)
        if decisions is not None:
            scale, shift = (torch.from_numpy(x).float() for x in _logistic(decisions, training.labels, 1.0))
            self.set_buffers(weight=scale @ self.weight, bias=scale @ self.bias + shift)
        return []

    def _fit_machines(self, values: NDArray[np.float32], labels: NDArray[np.int64], c: float) -> None:
        classes = labels.max() + 1
        weight, bias = np.zeros((classes, len(values))), np.zeros(classes)
        for label in [1] if classes == 2 else range(classes):
            machine = SVC(C=c, gamma="auto").fit(values, labels == label)
            weight[label, machine.support_], bias[label] = machine.dual_coef_[0], machine.intercept_[0]
        used = weight.any(axis=0)
        self.set_buffers(support=values[used], weight=weight[:, used], bias=bias)

    def _decide(self, values: Tensor) -> Tensor:
        kernel = (-squared_distances(values, self.support) / self.support.shape[1]).exp()
        return linear(kernel, self.weight, self.bias)

    def forward(self, values: Tensor) -> Tensor:
        """Return each class's probability, (B, classes)."""
        return self._decide(values).softmax(dim=1)


class Neighbours(Head):
    """The share of each class among the five nearest training images."""

    known: Tensor
    answers: Tensor

    def fit(self, training: TrainingSet) -> History:
        """Store the images' descriptors and labels."""
        self.set_buffers(known=training.values, answers=training.one_hot)
        return []

    def forward(self, values: Tensor) -> Tensor:
        """Return each class's probability, (B, classes)."""
        return vote_of_nearest(values, self.known, self.answers)


def vote_of_nearest(values: Tensor, known: Tensor, targets: Tensor) -> Tensor:
    """Return the mean of the ``targets`` of each row's nearest ``known`` rows."""
    nearest = squared_distances(values, known).topk(min(NEIGHBOURS, known.shape[0]), largest=False).indices
    return targets[nearest].mean(dim=1)


def squared_distances(rows: Tensor, others: Tensor) -> Tensor:
    """Return the squared Euclidean distance from each of ``rows`` to each of ``others``."""
    return rows.square().sum(dim=1, keepdim=True) - 2 * rows @ others.T + others.square().sum(dim=1)


def _logistic(values: NDArray[Any], labels: NDArray[np.int64], c: float) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return weights and biases with a row for every class; scikit-learn leaves out the first of two."""
    model = fit_logistic(values, labels, c)
    missing = len(model.classes_) - len(model.coef_)
    return np.pad(model.coef_, ((missing, 0), (0, 0))), np.pad(model.intercept_, (missing, 0))


def _best_penalty(
    choices: tuple[float, ...], decide: Callable[[float, Split], NDArray[Any]], training: TrainingSet
) -> tuple[float, NDArray[Any] | None]:
    """Return the first C of highest held-out accuracy, and its held-out decisions."""
    if not training.folds:
        return choices[0], None
    order = np.argsort(np.concatenate([split.test for split in training.folds]))
    decisions = {c: np.concatenate([decide(c, split) for split in training.folds])[order] for c in choices}
    return max(decisions.items(), key=lambda item: np.mean(item[1].argmax(axis=1) == training.labels))
