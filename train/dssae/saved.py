"""A small model on disk, and as a predictor. The stack and the baselines share these."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from cxrprep.cache.files import replacing
from cxrprep.manifests.errors import InputError
from cxrprep.train.learner import Indices, Rows

MODEL = "model.safetensors"
BLOCK_BYTES = 2**24


def write_state(path: Path, state: Mapping[str, Tensor], **notes: Any) -> None:
    """Replace ``path`` in one step with the tensors, and ``notes`` as JSON beside them."""
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in state.items()}
    with replacing(path) as partial:
        partial.write_bytes(save(tensors, {name: json.dumps(note) for name, note in notes.items()}))


def read_state(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Undo `write_state`."""
    try:
        with safe_open(path, "pt") as file:
            names, notes = file.keys(), file.metadata() or {}
            return {name: file.get_tensor(name) for name in names}, {
                k: json.loads(v) for k, v in notes.items()
            }
    except (OSError, SafetensorError, ValueError) as error:
        raise InputError(
            f"{path} cannot be read ({error}). Delete its folder and train the fold again."
        ) from error


def blocks(array: Rows, rows: Indices) -> Iterator[Tensor]:
    """Read some rows of a feature a few megabytes at a time."""
    size = max(1, BLOCK_BYTES // (int(np.prod(array.shape[1:])) * array.dtype.itemsize))
    for start in range(0, max(len(rows), 1), size):
        yield torch.from_numpy(array[rows[start : start + size]])


class ModulePredictor:
    """Runs a module from one cached feature to probabilities, on the CPU: these models are small."""

    def __init__(self, module: nn.Module, features: Sequence[str]) -> None:
        self.module = module.eval().requires_grad_(False)
        (self.feature,) = features

    def __call__(self, inputs: Mapping[str, Rows], rows: Indices) -> NDArray[np.float32]:
        return torch.cat([self.module(block) for block in blocks(inputs[self.feature], rows)]).float().numpy()
