"""The fastest way to compute a stage's objective that agrees with the way below it, found at the stage's start."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from cxrprep.train.dssae.objective import Objective, StageSpec
from cxrprep.train.dssae.precision import PrecisionPolicy
from cxrprep.train.dssae.replay import GraphedFunction
from cxrprep.train.dssae.scg import SmoothFunction
from cxrprep.train.fitting.fast_paths import COMPILED, GRAPH, FastPaths, distances, require_close

HALF = "float16"
TRIAL_STEP = 0.01
"""The deviation by which the weights are moved for a trial, so that a graph that is frozen at its start shows."""


def fastest_function(
    spec: StageSpec, policy: PrecisionPolicy, weights: Tensor, paths: FastPaths
) -> SmoothFunction:
    """Return the objective with each layer of speed that ``policy`` and the device offer, and that passes.

    Each must give the loss, the gradient and a curvature of the last that passed. Right float16 gradients are within
    0.3% of float32's, and 2% is allowed.
    """
    passed = replace(policy, half=False, compiled=False)
    offered = {HALF: policy.half, COMPILED: policy.compiled, GRAPH: weights.is_cuda}
    if not any(offered[layer] and layer not in paths.given_up for layer in offered):
        return Objective(spec, passed)
    shift = torch.randn(len(weights), generator=torch.Generator().manual_seed(0)).to(weights)
    point = weights + TRIAL_STEP * shift
    expected = _results(Objective(spec, passed), point)
    accepted: list[SmoothFunction] = []

    def passes(layer: str, make: Callable[[], SmoothFunction], below: str) -> bool:
        def trial() -> None:
            function = make()
            found = _results(function, point)
            sizes = {name: float(value.norm()) for name, value in expected.items()}
            require_close(distances(found, expected), dict.fromkeys(sizes, 0.0), sizes, below)
            expected.update(found)
            accepted.append(function)

        accepted.clear()  # Only one objective's activations need fit at a time.
        return offered[layer] and paths.attempt(layer, trial)

    if passes(HALF, lambda: Objective(spec, replace(passed, half=True)), "float32"):
        passed = replace(passed, half=True)
    if passes(COMPILED, lambda: Objective(spec, replace(passed, compiled=True)), "the uncompiled code"):
        passed = replace(passed, compiled=True)
    if passes(GRAPH, lambda: GraphedFunction(Objective(spec, passed), weights), "a plain call"):
        return accepted[0]
    return Objective(spec, passed)


def _results(function: SmoothFunction, point: Tensor) -> dict[str, Tensor]:
    loss, gradient = function.evaluate(point)
    results = {"the loss": loss.clone(), "the gradient": gradient.clone()}
    return results | {"the curvature": function.curvature(gradient / gradient.norm()).clone()}
