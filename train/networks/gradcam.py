"""Grad-CAM (Selvaraju et al. 2017) for one or two branches."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from cxrprep.train.models.classifier import Classifier


def grad_cam(
    model: Classifier, images: Sequence[Tensor], shape: Sequence[int], target: Tensor | None = None
) -> Tensor:
    """Return (branches + 1, B, *shape) heat in [0, 1]: each branch's map, then their sum.

    The gradient is that of the fused logit of ``target``, by default the predicted class. The sum is taken
    before each map is divided by its own maximum; a map with no heat stays zero. After parallel attention a
    branch depends on both inputs, so its map is not that input's contribution.
    """
    with torch.no_grad():
        maps = model.last_maps(*images)
    with torch.enable_grad():
        logits = model.head([x.requires_grad_() for x in maps])
        chosen = logits.argmax(dim=1) if target is None else target
        gradients = torch.autograd.grad(logits.gather(1, chosen[:, None]).sum(), maps)
    heat = [
        (gradient.mean(dim=(2, 3), keepdim=True) * x.detach()).sum(dim=1).relu()
        for gradient, x in zip(gradients, maps, strict=True)
    ]
    heat.append(torch.stack(heat).sum(dim=0))
    resized = F.interpolate(torch.stack(heat), tuple(shape), mode="bilinear", align_corners=False)
    peak = resized.amax(dim=(2, 3), keepdim=True)
    return resized / peak.where(peak > 0, 1)
