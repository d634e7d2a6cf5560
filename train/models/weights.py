"""Starting weights, from the Hugging Face hub or a user's file. Reading them never runs code."""

import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from cxrprep.manifests.errors import InputError
from cxrprep.train.models.backbones import Backbone
from cxrprep.train.models.hub import locate
from cxrprep.train.models.timm_backbone import TimmBackbone
from cxrprep.train.models.timm_names import is_backbone, pretrained_config

_WRAPPERS = re.compile(r"^(module\.)?(backbone\.)?")
_OLD_SPELLING = re.compile(r"(denselayer\d+\.(?:norm|conv))\.([12])\.")
_DENSE_STEM = "features.conv0.weight"
_UNREADABLE = (pickle.UnpicklingError, SafetensorError, RuntimeError, EOFError, LookupError, ValueError)
_FAULTS_SHOWN = 5


def read_weights(path: Path, *, unwrap: bool = True) -> dict[str, Tensor]:
    """Return the tensors of a safetensors or PyTorch file. ``unwrap`` drops the prefixes that wrappers add."""
    state: Any
    try:
        if path.suffix.lower() == ".safetensors":
            state = load_file(path)
        else:
            state = torch.load(path, map_location="cpu", weights_only=True)
    except _UNREADABLE as error:
        raise InputError(
            f"{path} is damaged, or holds Python objects besides tensors, and loading those could run code. "
            "If it is a whole model, as TorchXRayVision's files are, open it with the library that made it "
            "and save the weights alone: torch.save(model.state_dict(), 'weights.pt')."
        ) from error
    if not isinstance(state, Mapping):
        raise InputError(f"{path} holds a {type(state).__name__}. Save the model's state_dict() instead.")
    return {
        _OLD_SPELLING.sub(r"\1\2.", _WRAPPERS.sub("", str(key))) if unwrap else key: value
        for key, value in state.get("state_dict", state).items()
        if isinstance(value, Tensor)
    }


def copy_weights(wanted: Mapping[str, Tensor], found: Mapping[str, Tensor], misfit: str) -> None:
    """Fill every tensor of ``wanted``, or fail with ``misfit`` and the names: never load only some quietly."""
    keys = [key for key in wanted if not key.endswith("num_batches_tracked")]
    faults = [
        f"{key} is {tuple(found[key].shape)}, not {tuple(wanted[key].shape)}"
        if key in found
        else f"{key} is missing"
        for key in keys
        if key not in found or found[key].shape != wanted[key].shape
    ]
    if faults:
        unshown = len(faults) - _FAULTS_SHOWN
        more = f"; and {unshown} more of its {len(keys)} tensors" if unshown > 0 else ""
        raise InputError(f"{misfit}: {'; '.join(faults[:_FAULTS_SHOWN])}{more}.")
    for key in keys:
        wanted[key].copy_(found[key])


def load_backbone(backbone: Backbone | TimmBackbone, weights: str) -> None:
    """Start ``backbone`` from ``imagenet`` (its own weights), a hub repository or a file, unless from ``none``."""
    path = locate(weights, backbone.name)
    if path is None:
        return
    found, misfit = read_weights(path), f"{weights} does not fit a {backbone.name} backbone"
    if isinstance(backbone, TimmBackbone):
        copy_weights(backbone.net.state_dict(), backbone.adapted(found), misfit)
        # Two sets of timm's weights for one architecture can expect different scales.
        named = weights.startswith("timm/") and is_backbone(weights)
        config = pretrained_config(weights if named else backbone.name)
        backbone.input_statistics = (config.mean, config.std)
        return
    if _DENSE_STEM in found and found[_DENSE_STEM].shape[1:2] == (1,):
        # TorchXRayVision reads one channel, scaled to (2x - 1) * 1024.
        found[_DENSE_STEM] = found[_DENSE_STEM].repeat(1, 3, 1, 1) / 3
        backbone.input_statistics = (0.5, 1 / 2048)
    copy_weights(backbone.torchvision_state(), found, misfit)
