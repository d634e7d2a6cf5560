"""Where the models run."""

import torch

from cxrprep.manifests.errors import InputError


def choose_device(name: str) -> torch.device:
    """Return the device for ``cpu``, ``cuda`` or ``auto``, which is CUDA where there is a GPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError(
            "PyTorch finds no CUDA GPU here. Use --device cpu, or install a CUDA build of torch."
        )
    return torch.device(name)
