"""What timm knows of a backbone by its name. timm is imported only when it is asked."""

import difflib
from typing import Any

from cxrprep.manifests.errors import InputError
from cxrprep.manifests.wording import one_of
from cxrprep.train.models.designs import IMAGENET

_ALIASES = {f"dinov2-{size}": f"vit_{size}_patch14_dinov2" for size in ("small", "base", "large", "giant")}


def timm_name(backbone: str) -> str:
    """Return ``ARCHITECTURE[.TAG]`` for that name, for its repository, or for DINOv2's usual name."""
    return _ALIASES.get(backbone, backbone.removeprefix("timm/"))


def is_backbone(name: str) -> bool:
    """Tell whether a name, whatever its tag, is one of ours or of timm's."""
    if name in IMAGENET:
        return True
    import timm

    return timm.is_model(timm_name(name))


def pretrained_config(backbone: str) -> Any:
    """Return timm's record of a backbone's weights, input size and statistics, or raise if timm has no such name."""
    import timm

    name = timm_name(backbone)
    architecture, _, tag = name.partition(".")
    if not is_backbone(backbone):
        near = difflib.get_close_matches(architecture, [*timm.list_models(), *_ALIASES], n=3)
        raise InputError(
            f"backbone must be one of {', '.join(IMAGENET)} or of timm.list_models(), got {backbone!r}."
            + (f" Did you mean {one_of(near)}?" if near else "")
        )
    try:
        return timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    except RuntimeError as error:
        known = ", ".join(timm.list_pretrained(f"{architecture}.*")) or "none"
        raise InputError(f"timm has no weights {tag!r} for {architecture}. It has: {known}.") from error


def own_repository(backbone: str) -> str:
    """Return the hub repository of a backbone's own pre-trained weights."""
    if backbone in IMAGENET:
        return IMAGENET[backbone]
    if repository := pretrained_config(backbone).hf_hub_id:
        return repository
    raise InputError(
        f"timm has no weights for {backbone} on the Hugging Face hub. Give --weights FILE, or --weights none."
    )
