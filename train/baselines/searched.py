"""Classifiers whose weights or inputs are found by a population search."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from cxrprep.train.baselines import swarms
from cxrprep.train.baselines.heads import Head, Logistic, Neighbours, Sample, Svm, vote_of_nearest
from cxrprep.train.learner import History
from cxrprep.train.models.designs import require_range

WEIGHT_RANGE = 3.0
"""Searched weights lie within plus and minus this."""
RIDGE = 1e-3
MOST_JUDGED = 2000
"""Images on each side of the whales' nearest-neighbour check, whose cost grows with their square."""


@dataclass(frozen=True, kw_only=True)
class SearchSettings:
    epochs: int = 300
    """Generations."""
    population: int = 30

    def __post_init__(self) -> None:
        require_range("epochs", self.epochs, 1, 100_000)
        require_range("population", self.population, 4, 10_000)


class Searched(Head):
    def __init__(self, settings: SearchSettings) -> None:
        super().__init__()
        self.settings = settings

    def search(
        self,
        method: Callable[..., swarms.Search],
        cost: Callable[[Tensor], Tensor],
        genes: int,
        sample: Sample,
    ) -> tuple[Tensor, History]:
        """Return the best genes and each generation's cost."""
        shape, history = (self.settings.population, genes), History()
        generations = method(
            lambda members: cost(torch.from_numpy(members).float()).numpy(),
            shape,
            self.settings.epochs,
            sample.rng,
        )
        for step, found in enumerate(generations, start=1):
            history.append({"stage": "search", "step": step, "loss": found[1]})
        return torch.from_numpy(found[0]).float(), history


class BboNetwork(Searched):
    """One hidden layer on (B, orders, entropies). The search covers weights, biases and which order is read."""

    units = 10
    genes: Tensor

    def fit(self, sample: Sample) -> History:
        values, answers = torch.from_numpy(sample.values), sample.one_hot

        def cross_entropy(members: Tensor) -> Tensor:
            return -(self._logits(members, values).log_softmax(dim=1) * answers.T).sum(dim=1).mean(dim=1)

        count = 1 + (values.shape[2] + 1) * self.units + (self.units + 1) * answers.shape[1]
        genes, history = self.search(swarms.biogeography, cross_entropy, count, sample)
        self.keep(genes=genes)
        return history

    def _logits(self, members: Tensor, values: Tensor) -> Tensor:
        """Return (members, classes, B)."""
        _, orders, entropies = values.shape
        order = ((members[:, 0] + 1) / 2 * orders).long().clamp(max=orders - 1)
        end = 1 + (entropies + 1) * self.units
        first = members[:, 1:end].unflatten(1, (self.units, -1))
        second = members[:, end:].unflatten(1, (-1, self.units + 1))
        return _layer(second, _layer(first, values.permute(1, 2, 0)[order]).sigmoid())

    def forward(self, values: Tensor) -> Tensor:
        return self._logits(self.genes[None], values)[0].T.softmax(dim=1)


class BatElm(Searched):
    """An extreme learning machine on (B, 1, entropies): bats choose the hidden layer, least squares the rest."""

    units = 20
    hidden: Tensor
    output: Tensor

    def fit(self, sample: Sample) -> History:
        values, answers = torch.from_numpy(sample.values), sample.one_hot

        def solve(members: Tensor) -> tuple[Tensor, Tensor]:
            codes = self._codes(members, values)
            gram = codes @ codes.mT + RIDGE * len(values) * torch.eye(self.units)
            output = torch.linalg.solve(gram, codes @ answers)
            return output, (codes.mT @ output - answers).square().sum(dim=2).mean(dim=1)

        count = (values.shape[2] + 1) * self.units
        hidden, history = self.search(swarms.bats, lambda members: solve(members)[1], count, sample)
        self.keep(hidden=hidden, output=solve(hidden[None])[0][0])
        return history

    def _codes(self, members: Tensor, values: Tensor) -> Tensor:
        return _layer(members.unflatten(1, (self.units, -1)), values[:, 0].T).sigmoid()

    def forward(self, values: Tensor) -> Tensor:
        # With this factor the softmax agrees with the least-squares estimate, to first order, where unsure.
        return (self._codes(self.hidden[None], values)[0].T @ self.output * self.output.shape[1]).softmax(
            dim=1
        )


def _layer(genes: Tensor, inputs: Tensor) -> Tensor:
    """Apply (members, units, inputs + 1) weights and biases to (..., inputs, B)."""
    weights = WEIGHT_RANGE * genes
    return weights[..., :-1] @ inputs + weights[..., -1:]


class SelectAndVote(Searched):
    """Whales choose the descriptors on held-out patients, and three classifiers of them average their votes."""

    chosen: Tensor

    def __init__(self, settings: SearchSettings) -> None:
        super().__init__(settings)
        self.voters = nn.ModuleList([Svm(), Neighbours(), Logistic()])

    def fit(self, sample: Sample) -> History:
        values, answers = torch.from_numpy(sample.values), sample.one_hot
        chosen, history = torch.ones(values.shape[1], dtype=torch.bool), History()
        if sample.folds:
            split = sample.folds[0]
            known, held = (sample.rng.permutation(rows)[:MOST_JUDGED] for rows in (split.train, split.test))

            def cost(genes: Tensor) -> Tensor:
                selected = values[:, _selected(genes)]
                votes = vote_of_nearest(selected[held], selected[known], answers[known])
                error = 1 - (one_hot(votes.argmax(dim=1), answers.shape[1]) * answers[held]).sum(dim=1).mean()
                return 0.99 * error + 0.01 * selected.shape[1] / len(genes)

            genes, history = self.search(
                swarms.whales, lambda members: torch.stack([cost(m) for m in members]), len(chosen), sample
            )
            chosen = _selected(genes)
        self.keep(chosen=np.flatnonzero(chosen.numpy()))
        for voter in self.voters:
            cast(Head, voter).fit(replace(sample, values=values[:, chosen].numpy()))
        return history

    def forward(self, values: Tensor) -> Tensor:
        return torch.stack([voter(values[:, self.chosen.long()]) for voter in self.voters]).mean(dim=0)


def _selected(genes: Tensor) -> Tensor:
    """Positive genes, and never none."""
    return (genes > 0) | (genes == genes.max())
