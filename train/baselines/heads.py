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

from cxrprep.cache.shortcuts import fit_logistic
from cxrprep.manifests.splits import Split
from cxrprep.train.learner import History

NEIGHBOURS = 5


@dataclass(frozen=True, kw_only=True)
class Sample:
    """A fold's training images. Labels count from 0 without gaps."""

    values: NDArray[np.float32]
    labels: NDArray[np.int64]
    folds: list[Split]
    """Grouped folds within the sample; none if it has too few patients."""
    rng: np.random.Generator

    @property
    def one_hot(self) -> Tensor:
        return one_hot(torch.from_numpy(self.labels)).float()


class Fitted(nn.Module):
    """A module whose tensors get their shapes from the data."""

    def keep(self, **arrays: Any) -> None:
        for name, array in arrays.items():
            self.register_buffer(name, torch.as_tensor(array).float().contiguous().clone())


class Head(Fitted):
    """Descriptors to probabilities."""

    def fit(self, sample: Sample) -> History:
        raise NotImplementedError


class Logistic(Head):
    """Multinomial logistic regression, whose penalty is chosen on the sample's folds."""

    weight: Tensor
    bias: Tensor

    def fit(self, sample: Sample) -> History:
        def decide(c: float, split: Split) -> NDArray[Any]:
            weight, bias = _logistic(sample.values[split.train], sample.labels[split.train], c)
            return sample.values[split.test] @ weight.T + bias

        c, _ = _best_penalty((0.01, 0.001, 0.1, 1.0), decide, sample)
        weight, bias = _logistic(sample.values, sample.labels, c)
        self.keep(weight=weight, bias=bias)
        return []

    def forward(self, values: Tensor) -> Tensor:
        return linear(values, self.weight, self.bias).softmax(dim=1)


class Svm(Head):
    """One RBF machine a class, with gamma = 1/features and C chosen on the sample's folds.

    Probabilities come from Platt's method on the held-out decisions of those folds.
    """

    support: Tensor
    weight: Tensor
    bias: Tensor

    def fit(self, sample: Sample) -> History:
        def decide(c: float, split: Split) -> NDArray[Any]:
            self._fit_machines(sample.values[split.train], sample.labels[split.train], c)
            return self._decide(torch.from_numpy(sample.values[split.test])).numpy()

        c, decisions = _best_penalty((1.0, 10.0, 100.0), decide, sample)
        self._fit_machines(sample.values, sample.labels, c)
        if decisions is not None:
            scale, shift = (torch.from_numpy(x).float() for x in _logistic(decisions, sample.labels, 1.0))
            self.keep(weight=scale @ self.weight, bias=scale @ self.bias + shift)
        return []

    def _fit_machines(self, values: NDArray[np.float32], labels: NDArray[np.int64], c: float) -> None:
        classes = labels.max() + 1
        weight, bias = np.zeros((classes, len(values))), np.zeros(classes)
        for label in [1] if classes == 2 else range(classes):
            machine = SVC(C=c, gamma="auto").fit(values, labels == label)
            weight[label, machine.support_], bias[label] = machine.dual_coef_[0], machine.intercept_[0]
        used = weight.any(axis=0)
        self.keep(support=values[used], weight=weight[:, used], bias=bias)

    def _decide(self, values: Tensor) -> Tensor:
        kernel = (-squared_distances(values, self.support) / self.support.shape[1]).exp()
        return linear(kernel, self.weight, self.bias)

    def forward(self, values: Tensor) -> Tensor:
        return self._decide(values).softmax(dim=1)


class Neighbours(Head):
    """The share of each class among the five nearest training images."""

    known: Tensor
    answers: Tensor

    def fit(self, sample: Sample) -> History:
        self.keep(known=sample.values, answers=sample.one_hot)
        return []

    def forward(self, values: Tensor) -> Tensor:
        return vote_of_nearest(values, self.known, self.answers)


def vote_of_nearest(values: Tensor, known: Tensor, answers: Tensor) -> Tensor:
    """Return the mean of the ``answers`` of each row's nearest ``known`` rows."""
    nearest = squared_distances(values, known).topk(min(NEIGHBOURS, known.shape[0]), largest=False).indices
    return answers[nearest].mean(dim=1)


def squared_distances(rows: Tensor, others: Tensor) -> Tensor:
    return rows.square().sum(dim=1, keepdim=True) - 2 * rows @ others.T + others.square().sum(dim=1)


def _logistic(values: NDArray[Any], labels: NDArray[np.int64], c: float) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return weights and biases with a row for every class; scikit-learn leaves out the first of two."""
    model = fit_logistic(values, labels, c)
    missing = len(model.classes_) - len(model.coef_)
    return np.pad(model.coef_, ((missing, 0), (0, 0))), np.pad(model.intercept_, (missing, 0))


def _best_penalty(
    choices: tuple[float, ...], decide: Callable[[float, Split], NDArray[Any]], sample: Sample
) -> tuple[float, NDArray[Any] | None]:
    """Return the first C of highest held-out accuracy, and its held-out decisions."""
    if not sample.folds:
        return choices[0], None
    order = np.argsort(np.concatenate([split.test for split in sample.folds]))
    decisions = {c: np.concatenate([decide(c, split) for split in sample.folds])[order] for c in choices}
    return max(decisions.items(), key=lambda item: np.mean(item[1].argmax(axis=1) == sample.labels))
