"""One stage's optimisation, by either optimiser."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from cxrprep.train.dssae.checks import HALF, fastest_function
from cxrprep.train.dssae.objective import Objective, StageSpec
from cxrprep.train.dssae.precision import PrecisionPolicy
from cxrprep.train.dssae.scg import scaled_conjugate_gradient
from cxrprep.train.dssae.settings import DssaeSettings
from cxrprep.train.fitting.fast_paths import FastPaths


def minimise(
    spec: StageSpec,
    images: int,
    settings: DssaeSettings,
    generator: torch.Generator,
    paths: FastPaths | None = None,
) -> Iterator[float]:
    """Yield the loss after each epoch, and leave the result in the layers of ``spec``.

    The inputs hold the same number of rows for each of ``images`` images, image by image. ``paths`` remembers
    between stages which fast paths have failed.
    """
    parameters = [parameter.detach() for parameter in spec.parameters()]
    weights = parameters_to_vector(parameters)
    if settings.optimizer == "adam":
        losses = _adam(spec, weights, images, settings, generator)
    else:
        losses = _conjugate_gradient(spec, weights, settings, paths or FastPaths(weights.device))
    yield from islice(losses, settings.epochs)
    for parameter, values in zip(parameters, weights.split([p.numel() for p in parameters]), strict=True):
        parameter.copy_(values.view_as(parameter))


def _conjugate_gradient(
    spec: StageSpec, weights: Tensor, settings: DssaeSettings, paths: FastPaths
) -> Iterator[float]:
    policy = PrecisionPolicy.for_device(weights.device, len(spec.inputs), settings.epochs)
    exact = replace(policy, half=False, compiled=False)
    policy = policy if policy.half and settings.precision == "auto" else exact
    yield from scaled_conjugate_gradient(fastest_function(spec, policy, weights, paths), weights)
    if (
        policy.half and HALF in paths
    ):  # Half precision can get no further, so float32 has the remaining iterations.
        yield from scaled_conjugate_gradient(fastest_function(spec, exact, weights, paths), weights)


def _adam(
    spec: StageSpec, weights: Tensor, images: int, settings: DssaeSettings, generator: torch.Generator
) -> Iterator[float]:
    """An epoch shows one random variant of each image. Mean activations are those of the mini-batch."""
    objective = Objective(spec, PrecisionPolicy())
    if spec.sparsity:  # Start at the target activation, which steps of Adam's size take long to reach.
        matrix, bias = objective.layers_of(weights)[0]
        bias.fill_(spec.activation).logit_().addmv_(matrix, spec.inputs.mean(dim=0), alpha=-1)
    optimizer = torch.optim.Adam([weights], lr=settings.learning_rate, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, settings.epochs)
    variants = len(spec.inputs) // images
    while True:
        rows = torch.randperm(images, generator=generator) * variants
        rows += torch.randint(variants, (images,), generator=generator)
        losses = []
        for batch in rows.to(weights.device).tensor_split(max(1, round(images / settings.batch_size))):
            loss, weights.grad = objective.evaluate(weights, batch)
            _centred_step(optimizer, objective, weights)
            losses.append(loss)
        schedule.step()
        yield float(torch.stack(losses).mean())


def _centred_step(optimizer: torch.optim.Optimizer, objective: Objective, weights: Tensor) -> None:
    """Step as if each layer were ``W (x - mean) + c``, which is the same function of other parameters.

    Inputs in [0, 1] all have one sign, so a plain Adam step moves every weight of a unit the same way. That
    swamps the differences between images, and the stack learns nothing.
    """
    assert weights.grad is not None
    means, layers = objective.input_means(), objective.layers_of(weights)
    for mean, (matrix, bias), slopes in zip(means, layers, objective.layers_of(weights.grad), strict=True):
        slopes[0].addr_(slopes[1], mean, alpha=-1)
        bias.addmv_(matrix, mean)
    optimizer.step()
    for mean, (matrix, bias) in zip(means, layers, strict=True):
        bias.addmv_(matrix, mean, alpha=-1)
