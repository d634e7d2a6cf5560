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

_WRAPPERS = re.compile(r"^(module\.)?(backbone\.)?")
_OLD_SPELLING = re.compile(r"(denselayer\d+\.(?:norm|conv))\.([12])\.")
_DENSE_STEM = "features.conv0.weight"


def read_weights(path: Path) -> dict[str, Tensor]:
    """Return the tensors of a safetensors or PyTorch file, without the prefixes that wrappers add."""
    state: Any
    try:
        if path.suffix.lower() == ".safetensors":
            state = load_file(path)
        else:
            state = torch.load(path, map_location="cpu", weights_only=True)
    except (
        pickle.UnpicklingError,
        SafetensorError,
        RuntimeError,
        EOFError,
        LookupError,
        ValueError,
    ) as error:
        raise InputError(
            f"{path} is damaged, or holds Python objects besides tensors, and loading those could run code. "
            "If it is a whole model, as TorchXRayVision's files are, open it with the library that made it "
            "and save the weights alone: torch.save(model.state_dict(), 'weights.pt')."
        ) from error
    if not isinstance(state, Mapping):
        raise InputError(f"{path} holds a {type(state).__name__}. Save the model's state_dict() instead.")
    return {
        _OLD_SPELLING.sub(r"\1\2.", _WRAPPERS.sub("", str(key))): value
        for key, value in state.get("state_dict", state).items()
        if isinstance(value, Tensor)
    }


def copy_weights(wanted: Mapping[str, Tensor], found: Mapping[str, Tensor], misfit: str) -> None:
    """Fill every tensor of ``wanted``, or fail with ``misfit`` and the names: never load a part quietly."""
    keys = [key for key in wanted if not key.endswith("num_batches_tracked")]
    faults = [
        f"{key} is {tuple(found[key].shape)}, not {tuple(wanted[key].shape)}"
        if key in found
        else f"{key} is missing"
        for key in keys
        if key not in found or found[key].shape != wanted[key].shape
    ]
    if faults:
        more = f"; and {len(faults) - 5} more of its {len(keys)} tensors" if len(faults) > 5 else ""
        raise InputError(f"{misfit}: {'; '.join(faults[:5])}{more}.")
    for key in keys:
        wanted[key].copy_(found[key])


def load_backbone(backbone: Backbone, weights: str) -> None:
    """Start ``backbone`` from ``imagenet``, a hub repository or a file. ``none`` leaves it as it is."""
    path = locate(weights, backbone.name)
    if path is None:
        return
    found = read_weights(path)
    if _DENSE_STEM in found and found[_DENSE_STEM].shape[1:2] == (1,):
        # TorchXRayVision reads one channel, scaled to (2x - 1) * 1024.
        found[_DENSE_STEM] = found[_DENSE_STEM].repeat(1, 3, 1, 1) / 3
        backbone.input_statistics = (0.5, 1 / 2048)
    copy_weights(backbone.torchvision_state(), found, f"{weights} does not fit a {backbone.name} backbone")
