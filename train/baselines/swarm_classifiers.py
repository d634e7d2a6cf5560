"""Classifiers whose weights or inputs are found by a population search."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from cxrprep.manifests.settings import require_range
from cxrprep.train.baselines import swarms
from cxrprep.train.baselines.classifiers import Head, Logistic, Neighbours, Svm, TrainingSet, vote_of_nearest
from cxrprep.train.fitting.settings import BalanceSettings
from cxrprep.train.learner import History

WEIGHT_RANGE = 3.0
"""SwarmHead weights lie within plus and minus this."""
RIDGE = 1e-3
"""The penalty, per image, that keeps the extreme learning machine's least squares well posed."""
SIZE_COST = 0.01
"""How much the share of descriptors chosen counts in the whales' cost. The rest is the error rate."""
MAX_SELECTION_IMAGES = 2000
"""Images on each side of the whales' nearest-neighbour check, whose cost grows with their square."""


@dataclass(frozen=True, kw_only=True)
class SwarmSettings(BalanceSettings):
    """The length and the width of a population search."""

    epochs: int = 300
    """Generations."""
    population: int = 30

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range("epochs", self.epochs, 1, 100_000)
        require_range("population", self.population, 4, 10_000)


class SwarmHead(Head):
    """A classifier that is fitted by one of the `swarms`."""

    def __init__(self, settings: SwarmSettings) -> None:
        super().__init__()
        self.settings = settings

    def search(
        self, method: swarms.Swarm, cost: Callable[[Tensor], Tensor], genes: int, rng: np.random.Generator
    ) -> tuple[Tensor, History]:
        """Return the best genes and each generation's cost."""

        def array_cost(candidates: swarms.Genes) -> np.ndarray:
            return cost(torch.from_numpy(candidates).float()).numpy()

        history: History = []
        generations = method(array_cost, (self.settings.population, genes), self.settings.epochs, rng)
        for step, found in enumerate(generations, start=1):
            history.append({"stage": "search", "step": step, "loss": found[1]})
        return torch.from_numpy(found[0]).float(), history


class BboNetwork(SwarmHead):
    """One hidden layer on (B, orders, entropies). The search covers weights, biases and which order is read."""

    units = 10
    genes: Tensor

    def fit(self, training: TrainingSet) -> History:
        """Search for the genes of lowest cross-entropy."""
        values, targets = torch.from_numpy(training.values), training.one_hot

        def cross_entropy(candidates: Tensor) -> Tensor:
            return -(self._logits(candidates, values).log_softmax(dim=1) * targets.T).sum(dim=1).mean(dim=1)

        count = 1 + (values.shape[2] + 1) * self.units + (self.units + 1) * targets.shape[1]
        genes, history = self.search(swarms.biogeography, cross_entropy, count, training.rng)
        self.set_buffers(genes=genes)
        return history

    def _logits(self, candidates: Tensor, values: Tensor) -> Tensor:
        """Return (candidates, classes, B)."""
        _, orders, entropies = values.shape
        order = ((candidates[:, 0] + 1) / 2 * orders).long().clamp(max=orders - 1)
        end = 1 + (entropies + 1) * self.units
        first = candidates[:, 1:end].unflatten(1, (self.units, -1))
        second = candidates[:, end:].unflatten(1, (-1, self.units + 1))
        return _layer(second, _layer(first, values.permute(1, 2, 0)[order]).sigmoid())

    def forward(self, values: Tensor) -> Tensor:
        """Return each class's probability, (B, classes)."""
        return self._logits(self.genes[None], values)[0].T.softmax(dim=1)


class BatElm(SwarmHead):
    """An extreme learning machine on (B, 1, entropies): bats choose the hidden layer, least squares the rest."""

    units = 20
    hidden: Tensor
    output: Tensor

    def fit(self, training: TrainingSet) -> History:
        """Search for the hidden layer of lowest squared error."""
        values, targets = torch.from_numpy(training.values), training.one_hot

        def solve(candidates: Tensor) -> tuple[Tensor, Tensor]:
            codes = self._codes(candidates, values)
            gram = codes @ codes.mT + RIDGE * len(values) * torch.eye(self.units)
            output = torch.linalg.solve(gram, codes @ targets)
            return output, (codes.mT @ output - targets).square().sum(dim=2).mean(dim=1)

        count = (values.shape[2] + 1) * self.units
        hidden, history = self.search(
            swarms.bats, lambda candidates: solve(candidates)[1], count, training.rng
        )
        self.set_buffers(hidden=hidden, output=solve(hidden[None])[0][0])
        return history

    def _codes(self, candidates: Tensor, values: Tensor) -> Tensor:
        return _layer(candidates.unflatten(1, (self.units, -1)), values[:, 0].T).sigmoid()

    def forward(self, values: Tensor) -> Tensor:
        """Return each class's probability, (B, classes)."""
        estimates = self._codes(self.hidden[None], values)[0].T @ self.output
        # With this factor the softmax agrees with the least-squares estimate, to first order, where unsure.
        return (estimates * self.output.shape[1]).softmax(dim=1)


def _layer(genes: Tensor, inputs: Tensor) -> Tensor:
    """Apply (candidates, units, inputs + 1) weights and biases to (..., inputs, B)."""
    weights = WEIGHT_RANGE * genes
    return weights[..., :-1] @ inputs + weights[..., -1:]


class SelectAndVote(SwarmHead):
    """Whales choose the descriptors on held-out patients, and three classifiers of them average their votes."""

    chosen: Tensor

    def __init__(self, settings: SwarmSettings) -> None:
        super().__init__(settings)
        self.voters = nn.ModuleList([Svm(), Neighbours(), Logistic()])

    def fit(self, training: TrainingSet) -> History:
        """Choose the descriptors, or take all if there are no inner folds, and fit the voters on them."""
        values, targets = torch.from_numpy(training.values), training.one_hot
        chosen, history = torch.ones(values.shape[1], dtype=torch.bool), History()
        if training.folds:
            split = training.folds[0]
            known, held = (
                training.rng.permutation(rows)[:MAX_SELECTION_IMAGES] for rows in (split.train, split.test)
            )

            def cost(genes: Tensor) -> Tensor:
                selected = values[:, _selected(genes)]
                votes = vote_of_nearest(selected[held], selected[known], targets[known])
                error = 1 - (one_hot(votes.argmax(dim=1), targets.shape[1]) * targets[held]).sum(dim=1).mean()
                return (1 - SIZE_COST) * error + SIZE_COST * selected.shape[1] / len(genes)

            def costs(candidates: Tensor) -> Tensor:
                return torch.stack([cost(genes) for genes in candidates])

            genes, history = self.search(swarms.whales, costs, len(chosen), training.rng)
            chosen = _selected(genes)
        self.set_buffers(chosen=np.flatnonzero(chosen.numpy()))
        for voter in self.voters:
            cast(Head, voter).fit(replace(training, values=values[:, chosen].numpy()))
        return history

    def forward(self, values: Tensor) -> Tensor:
        """Return each class's probability, (B, classes)."""
        return torch.stack([voter(values[:, self.chosen.long()]) for voter in self.voters]).mean(dim=0)


def _selected(genes: Tensor) -> Tensor:
    """Positive genes, and never none."""
    return (genes > 0) | (genes == genes.max())
