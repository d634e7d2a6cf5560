"""Grad-CAM (Selvaraju et al. 2017), with a map for each input of any network."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cxrprep.manifests.errors import InputError
from cxrprep.train.models.classifier import Classifier

Layer = tuple[Tensor, Tensor]
"""A (B, C, H, W) map, and the gradient of the chosen logits at it."""


def has_maps(model: nn.Module) -> bool:
    """Tell whether a network has positions to explain: whether it has a convolution, if only to cut patches."""
    return any(isinstance(module, nn.Conv2d) for module in model.modules())


def grad_cam(
    model: nn.Module, images: Sequence[Tensor], shape: Sequence[int], target: Tensor | None = None
) -> Tensor:
    """Return (branches + 1, B, *shape) heat in [0, 1]: each branch's map, then their sum.

    The gradient is that of the fused logit of ``target``, by default the predicted class. The sum is taken
    before each map is divided by its own maximum; a map with no heat stays zero. After parallel attention a
    branch depends on both inputs, so its map is not that input's contribution.
    """
    layers = _layers(model, images, target)
    heat = [
        (gradient.mean(dim=(2, 3), keepdim=True) * x.detach()).sum(dim=1).relu() for x, gradient in layers
    ]
    heat = [F.interpolate(x[None], tuple(shape), mode="bilinear", align_corners=False)[0] for x in heat]
    maps = torch.stack([*heat, torch.stack(heat).sum(dim=0)])
    peak = maps.amax(dim=(2, 3), keepdim=True)
    return maps / peak.where(peak > 0, 1)


def map_side(model: nn.Module, images: Sequence[Tensor]) -> int:
    """Return the cells along a side of the coarsest map that `grad_cam` enlarges."""
    return min((x.shape[-1] for x, gradient in _layers(model, images, None) if gradient.any()), default=1)


@torch.enable_grad()
def _layers(model: nn.Module, images: Sequence[Tensor], target: Tensor | None) -> list[Layer]:
    if isinstance(model, Classifier) and model.has_stages:
        return _last_stages(model, images, target)
    return _last_traced(model, images, target)


def _chosen(logits: Tensor, target: Tensor | None) -> Tensor:
    return logits.gather(1, (logits.argmax(dim=1) if target is None else target)[:, None]).sum()


def _last_stages(model: Classifier, images: Sequence[Tensor], target: Tensor | None) -> list[Layer]:
    with torch.no_grad():
        maps = model.last_maps(*images)
    logits = model.classify([x.requires_grad_() for x in maps])
    return list(zip(maps, torch.autograd.grad(_chosen(logits, target), maps), strict=True))


def _last_traced(model: nn.Module, images: Sequence[Tensor], target: Tensor | None) -> list[Layer]:
    """Find, for each input, the last map that it feeds and that bears on the logit.

    Under a class token, that is the normalised patches that enter the last attention.
    """
    outputs: list[tuple[Tensor, str]] = []
    sides: set[int] = set()

    def record(module: nn.Module, _: Any, output: Any) -> None:
        if isinstance(output, Tensor) and output.requires_grad:
            if isinstance(module, nn.Conv2d):
                sides.add(output.shape[-1])
            if output.ndim == 4 and output.shape[2] == output.shape[3] > 1 and output.shape[3] in sides:
                outputs.append((output, "map"))
            elif isinstance(module, nn.LayerNorm | nn.RMSNorm) and math.prod(output.shape[1:-1]) >= 4:
                outputs.append((output, "tokens"))

    leaves = [x.detach().requires_grad_() for x in images]
    hooks = [module.register_forward_hook(record) for module in model.modules()]
    try:
        logit = _chosen(
            model(*(x.clone() for x in leaves)), target
        )  # The network may change its input in place.
    finally:
        for hook in hooks:
            hook.remove()
    found: dict[int, Layer] = {}
    for x, layout in reversed(outputs):
        (gradient,) = torch.autograd.grad(logit, x, retain_graph=True, materialize_grads=True)
        layer = (x, gradient) if layout == "map" else (_as_map(x), _as_map(gradient))
        if layer[1].any():
            feeds = torch.autograd.grad(x.sum(), leaves, retain_graph=True, allow_unused=True)
            found = {branch: layer for branch, fed in enumerate(feeds) if fed is not None} | found
        if len(found) == len(leaves):
            break
    if not found:
        raise InputError(
            "No gradient leads from the network's logits to a feature map, which Grad-CAM needs."
        )
    blank = torch.zeros_like(leaves[0][:, :1, :1, :1])
    return [found.get(branch, (blank, blank)) for branch in range(len(leaves))]


def _as_map(tokens: Tensor) -> Tensor:
    """Turn (B, H, W, C), or (B, tokens, C) that end with a square grid of patches, into (B, C, H, W)."""
    tokens = tokens.flatten(1, -2)
    side = math.isqrt(tokens.shape[1])
    return tokens[:, -(side**2) :].mT.unflatten(2, (side, side))
