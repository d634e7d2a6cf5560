"""Population searches. Each minimises ``cost``, from (candidates, genes) to (candidates,), over [-1, 1] ** genes.

They yield the best genes so far and their cost after each generation.
"""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

Genes = NDArray[np.float64]
Cost = Callable[[Genes], NDArray[np.floating]]
Search = Iterator[tuple[Genes, float]]
Swarm = Callable[[Cost, tuple[int, int], int, np.random.Generator], Search]


def biogeography(cost: Cost, shape: tuple[int, int], generations: int, rng: np.random.Generator) -> Search:
    """Biogeography-based optimisation (Simon 2008): poor habitats take genes from good ones, and some mutate."""
    candidates, genes = shape
    elites, mutation_rate, mutation_size = 2, 0.04, 0.1
    emigration = np.arange(candidates, 0, -1) / (candidates + 1)
    habitats = rng.uniform(-1, 1, shape)
    costs = cost(habitats)
    for _ in range(generations):
        order = np.argsort(costs, kind="stable")
        habitats, costs = habitats[order], costs[order]
        origins = rng.choice(candidates, shape, p=emigration / emigration.sum())
        moves = rng.random(shape) > emigration[:, None]
        changed = np.where(moves, habitats[origins, np.arange(genes)], habitats)
        changed += (rng.random(shape) < mutation_rate) * rng.normal(0, mutation_size, shape)
        habitats = np.concatenate([habitats[:elites], changed[:-elites].clip(-1, 1)])
        costs = np.concatenate([costs[:elites], cost(habitats[elites:])])
        yield habitats[costs.argmin()], float(costs.min())


def bats(cost: Cost, shape: tuple[int, int], generations: int, rng: np.random.Generator) -> Search:
    """The bat algorithm (Yang 2010): bats fly at random frequencies, or circle the best as they grow quieter."""
    candidates = shape[0]
    places, velocities = rng.uniform(-1, 1, shape), np.zeros(shape)
    costs, loudness, pulse_rates = cost(places), np.ones(candidates), np.zeros(candidates)
    for generation in range(1, generations + 1):
        best = places[costs.argmin()]
        velocities = (velocities + (best - places) * rng.uniform(0, 2, (candidates, 1))).clip(-1, 1)
        near_best = best + 0.2 * loudness.mean() * rng.uniform(-1, 1, shape)
        circling = rng.random(candidates) > pulse_rates
        trials = np.where(circling[:, None], near_best, places + velocities).clip(-1, 1)
        trial_costs = cost(trials)
        taken = (trial_costs < costs) & (rng.random(candidates) < loudness)
        taken[trial_costs.argmin()] |= trial_costs.min() < costs.min()
        places[taken], costs[taken] = trials[taken], trial_costs[taken]
        loudness[taken] *= 0.9
        pulse_rates[taken] = 0.5 * (1 - np.exp(-0.9 * generation))
        yield places[costs.argmin()].copy(), float(costs.min())


def whales(cost: Cost, shape: tuple[int, int], generations: int, rng: np.random.Generator) -> Search:
    """Whale optimisation (Mirjalili and Lewis 2016): close in on the best, spiral about it, or follow another."""
    candidates = shape[0]
    places = rng.uniform(-1, 1, shape)
    best, lowest = places[0], np.inf
    for reach in np.linspace(2, 0, generations):
        costs = cost(places)
        if costs.min() < lowest:
            best, lowest = places[costs.argmin()], float(costs.min())
        yield best, lowest
        a, c = reach * rng.uniform(-1, 1, shape), rng.uniform(0, 2, shape)
        leaders = np.where(np.abs(a) < 1, best, places[rng.integers(candidates, size=candidates)])
        turn = rng.uniform(-1, 1, (candidates, 1))
        spiral = best + np.abs(best - places) * np.exp(turn) * np.cos(2 * np.pi * turn)
        closing = leaders - a * np.abs(c * leaders - places)
        places = np.where(rng.random((candidates, 1)) < 0.5, closing, spiral).clip(-1, 1)
