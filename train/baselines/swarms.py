"""Population searches. Each minimises ``cost``, from (members, genes) to (members,), over [-1, 1] ** genes.

They yield the best genes so far and their cost after each generation.
"""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

Genes = NDArray[np.float64]
Cost = Callable[[Genes], NDArray[np.floating]]
Search = Iterator[tuple[Genes, float]]


def biogeography(cost: Cost, shape: tuple[int, int], generations: int, rng: np.random.Generator) -> Search:
    """Biogeography-based optimisation (Simon 2008): poor habitats take genes from good ones, and some mutate."""
    members, genes = shape
    elites, mutation_rate, mutation_size = 2, 0.04, 0.1
    emigration = np.arange(members, 0, -1) / (members + 1)
    habitats = rng.uniform(-1, 1, shape)
    costs = cost(habitats)
    for _ in range(generations):
        order = np.argsort(costs, kind="stable")
        habitats, costs = habitats[order], costs[order]
        origins = rng.choice(members, shape, p=emigration / emigration.sum())
        moves = rng.random(shape) > emigration[:, None]
        changed = np.where(moves, habitats[origins, np.arange(genes)], habitats)
        changed += (rng.random(shape) < mutation_rate) * rng.normal(0, mutation_size, shape)
        habitats = np.concatenate([habitats[:elites], changed[:-elites].clip(-1, 1)])
        costs = np.concatenate([costs[:elites], cost(habitats[elites:])])
        yield habitats[costs.argmin()], float(costs.min())


def bats(cost: Cost, shape: tuple[int, int], generations: int, rng: np.random.Generator) -> Search:
    """The bat algorithm (Yang 2010): bats fly at random frequencies, or circle the best as they grow quieter."""
    members = shape[0]
    places, velocities = rng.uniform(-1, 1, shape), np.zeros(shape)
    costs, loudness, pulse_rates = cost(places), np.ones(members), np.zeros(members)
    for generation in range(1, generations + 1):
        best = places[costs.argmin()]
        velocities = (velocities + (best - places) * rng.uniform(0, 2, (members, 1))).clip(-1, 1)
        near_best = best + 0.2 * loudness.mean() * rng.uniform(-1, 1, shape)
        trials = np.where((rng.random(members) > pulse_rates)[:, None], near_best, places + velocities).clip(
            -1, 1
        )
        trial_costs = cost(trials)
        taken = (trial_costs < costs) & (rng.random(members) < loudness)
        taken[trial_costs.argmin()] |= trial_costs.min() < costs.min()
        places[taken], costs[taken] = trials[taken], trial_costs[taken]
        loudness[taken] *= 0.9
        pulse_rates[taken] = 0.5 * (1 - np.exp(-0.9 * generation))
        yield places[costs.argmin()].copy(), float(costs.min())


def whales(cost: Cost, shape: tuple[int, int], generations: int, rng: np.random.Generator) -> Search:
    """Whale optimisation (Mirjalili and Lewis 2016): close in on the best, spiral about it, or follow another."""
    members = shape[0]
    places = rng.uniform(-1, 1, shape)
    best, lowest = places[0], np.inf
    for reach in np.linspace(2, 0, generations):
        costs = cost(places)
        if costs.min() < lowest:
            best, lowest = places[costs.argmin()], float(costs.min())
        yield best, lowest
        a, c = reach * rng.uniform(-1, 1, shape), rng.uniform(0, 2, shape)
        leaders = np.where(np.abs(a) < 1, best, places[rng.integers(members, size=members)])
        turn = rng.uniform(-1, 1, (members, 1))
        spiral = best + np.abs(best - places) * np.exp(turn) * np.cos(2 * np.pi * turn)
        closing = leaders - a * np.abs(c * leaders - places)
        places = np.where(rng.random((members, 1)) < 0.5, closing, spiral).clip(-1, 1)
