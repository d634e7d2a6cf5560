"""One stage's optimisation, by either optimiser."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from cxrprep.train.dssae.arithmetic import Arithmetic
from cxrprep.train.dssae.objective import Network, Objective
from cxrprep.train.dssae.replay import replayed
from cxrprep.train.dssae.scg import scaled_conjugate_gradient
from cxrprep.train.dssae.settings import DssaeSettings


def minimise(
    network: Network, images: int, settings: DssaeSettings, generator: torch.Generator
) -> Iterator[float]:
    """Yield the loss after each epoch, and leave the result in the network's layers.

    The inputs hold the same number of rows for each of ``images`` images, image by image.
    """
    parameters = [parameter.detach() for parameter in network.parameters()]
    weights = parameters_to_vector(parameters)
    if settings.optimizer == "adam":
        losses = _adam(network, weights, images, settings, generator)
    else:
        losses = _conjugate_gradient(network, weights, settings)
    yield from islice(losses, settings.epochs)
    for parameter, values in zip(parameters, weights.split([p.numel() for p in parameters]), strict=True):
        parameter.copy_(values.view_as(parameter))


def _conjugate_gradient(network: Network, weights: Tensor, settings: DssaeSettings) -> Iterator[float]:
    arithmetic = Arithmetic.for_job(weights.device, len(network.inputs), settings.epochs)
    if arithmetic.half and settings.precision == "auto":
        # Ends early only if half precision can get no further; float32 then has the remaining iterations.
        yield from _descend(Objective(network, arithmetic), weights)
    exact = replace(arithmetic, half=False, compiled=False)
    yield from _descend(Objective(network, exact), weights)


def _descend(objective: Objective, weights: Tensor) -> Iterator[float]:
    return scaled_conjugate_gradient(replayed(objective, weights), weights)


def _adam(
    network: Network, weights: Tensor, images: int, settings: DssaeSettings, generator: torch.Generator
) -> Iterator[float]:
    """An epoch shows one random variant of each image. Mean activations are those of the mini-batch."""
    objective = Objective(network, Arithmetic())
    if network.sparsity:  # Start at the target activation, which steps of Adam's size take long to reach.
        matrix, bias = objective.layers_of(weights)[0]
        bias.fill_(network.activation).logit_().addmv_(matrix, network.inputs.mean(dim=0), alpha=-1)
    optimizer = torch.optim.Adam([weights], lr=settings.learning_rate, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, settings.epochs)
    variants = len(network.inputs) // images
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
