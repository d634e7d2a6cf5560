"""Compiled regions against the same modules uncompiled, on the inputs that they get in a real step."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from cxrprep.train.fitting.fast_paths import difference, distances, require_close
from cxrprep.train.fitting.hardware import autocast
from cxrprep.train.networks.trainer import Trainer

OUTPUT_GRADIENT = 1 / 16
"""The deviation of the random gradient given to a region. Its sums over a batch must fit in float16."""


@dataclass(frozen=True)
class Call:
    """A region, by its name in the model, and what it was called with."""

    name: str
    region: nn.Module
    arguments: tuple[tuple[Any, ...], dict[str, Any]]


@contextlib.contextmanager
def without_dropout(network: nn.Module) -> Iterator[None]:
    """Put every module in evaluation mode but those that normalise by the batch."""
    modes = {module: module.training for module in network.modules()}
    for module in modes:
        module.training = module.training and hasattr(module, "track_running_stats")
    try:
        yield
    finally:
        for module, training in modes.items():
            module.training = training


@contextlib.contextmanager
def distinct_calls(model: nn.Module, regions: Iterable[nn.Module]) -> Iterator[dict[str, Call]]:
    """Collect one call of each kind of region on each shape of input. Calls that are alike share compiled code."""
    names = {module: name or "the network" for name, module in model.named_modules()}
    calls: dict[str, Call] = {}

    def note(region: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        form = _map_tensors(lambda x: (x.shape, x.stride(), x.dtype, x.requires_grad), (args, kwargs))
        if (key := repr((region, form))) not in calls:
            copies = _map_tensors(
                lambda x: x.detach().clone().requires_grad_(x.requires_grad), (args, kwargs)
            )
            calls[key] = Call(names[region], region, copies)

    with contextlib.ExitStack() as hooks:
        for region in regions:
            hooks.enter_context(region.register_forward_pre_hook(note, with_kwargs=True))
        yield calls


def check_region(call: Call, trainer: Trainer) -> None:
    """Raise `MismatchError` if compiling changes an output, a gradient or a statistic by more than rounding does.

    What rounding does is found without dropout, from the uncompiled region in its working type and in float32.
    """
    with trainer.computing(compiled=False):
        with without_dropout(call.region):
            rounded = _results(call, trainer.device, trainer.dtype)
            exact = _results(call, trainer.device, torch.float32)
            noise = distances(rounded, exact)
        del rounded, exact
        expected = _results(call, trainer.device, trainer.dtype)
    with trainer.computing():
        errors = distances(_results(call, trainer.device, trainer.dtype), expected)
    sizes = {name: float(value.float().norm()) for name, value in expected.items()}
    require_close(errors, dict.fromkeys(sizes, 0.0) | noise, sizes, "the uncompiled code")


def _results(call: Call, device: torch.device, dtype: torch.dtype) -> dict[str, Tensor]:
    """Run both passes of a region, leave it as it was, and return all that they gave."""
    region, inputs, outputs = call.region, list[Tensor](), list[Tensor]()

    def fresh(x: Tensor) -> Tensor:  # A copy, which the region may overwrite.
        inputs.append(x)
        return x.to(torch.float32 if dtype == torch.float32 and x.is_floating_point() else x.dtype, copy=True)

    args, kwargs = _map_tensors(fresh, call.arguments)
    before = {name: buffer.clone() for name, buffer in region.named_buffers()}
    torch.manual_seed(0)
    with autocast(device, dtype):
        _map_tensors(outputs.append, region(*args, **kwargs))
    results = {f"the value of output {n}": x.detach() for n, x in enumerate(outputs, start=1)}
    sources = {f"input {n}": x for n, x in enumerate(inputs, start=1)} | dict(region.named_parameters())
    sources = {name: x for name, x in sources.items() if x.requires_grad}
    if outputs := [x for x in outputs if x.requires_grad]:
        generator = torch.Generator().manual_seed(0)
        given = [(OUTPUT_GRADIENT * torch.randn(x.shape, generator=generator)).to(x) for x in outputs]
        gradients = torch.autograd.grad(outputs, list(sources.values()), given, materialize_grads=True)
        results |= {f"the gradient of {name}": x for name, x in zip(sources, gradients, strict=True)}
    for name, old in before.items():
        buffer = region.get_buffer(name).detach()
        results[f"the change of {name}"] = difference(buffer, old)
        buffer.copy_(old)
    return {f"{what} in {call.name}": value for what, value in results.items()}


def _map_tensors(change: Callable[[Tensor], Any], value: Any) -> Any:
    """Apply ``change`` to each tensor in nested tuples, lists and dictionaries."""
    if isinstance(value, Tensor):
        return change(value)
    if isinstance(value, dict):
        return {key: _map_tensors(change, each) for key, each in value.items()}
    if isinstance(value, tuple | list):
        changed = [_map_tensors(change, each) for each in value]
        return changed if isinstance(value, list) else tuple(changed)
    return value
