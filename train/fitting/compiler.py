"""torch.compile, switched on only once it has been checked."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import nn

RECOMPILE_LIMIT = 64
"""All compiled modules of one class count against one limit, and the default of 8 is too few for a backbone."""
REGION_PARAMETERS = 32
"""The most parameter tensors in a region of an unknown network: a residual block or two, or a transformer layer."""


def compiling(enabled: bool) -> AbstractContextManager[Any]:
    """Return a context in which whatever was given to torch.compile runs compiled, or else as it was written."""
    if enabled:
        return torch.compiler.config.patch(recompile_limit=RECOMPILE_LIMIT)  # type: ignore[attr-defined]
    return torch.compiler.set_stance("force_eager")


def compile_region(region: nn.Module) -> None:
    """Compile a module at its next call. It draws the same random numbers as before, so that it can be checked."""
    region.compile(dynamic=False, options={"fallback_random": True})


def small_regions(module: nn.Module) -> Iterator[nn.Module]:
    """Yield the largest parts of any network in which rounding cannot grow large enough to hide a fault."""
    callable_alone = not isinstance(
        module, nn.ModuleList | nn.ModuleDict | nn.ParameterList | nn.ParameterDict
    )
    if callable_alone and len(list(module.parameters())) <= REGION_PARAMETERS:
        yield module
    else:
        for child in module.children():
            yield from small_regions(child)
