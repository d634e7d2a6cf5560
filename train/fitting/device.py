"""Where the models run. A GPU is taken only once it has run a kernel."""

import os
import re
import shutil
import subprocess
import warnings

import torch

from cxrprep.manifests.cores import limit_threads
from cxrprep.manifests.errors import InputError
from cxrprep.train.fitting import distributed
from cxrprep.train.fitting.fast_paths import StepDownWarning, explain
from cxrprep.train.fitting.hardware import out_of_memory

OLDER_WHEEL = (
    "pip install --force-reinstall torch torchvision --index-url https://download.pytorch.org/whl/cu126"
)
"""PyTorch's build for CUDA 12.6 runs on cards older than Turing, and on drivers older than 580."""


def choose_device(name: str) -> torch.device:
    """Return the device for ``cpu``, ``cuda``, ``cuda:N`` or ``auto``, which is a GPU if there is one that works.

    That GPU becomes PyTorch's current one. Under torchrun it is the one with this process's number. The CPU's
    threads are kept within the job's share.
    """
    limit_threads()
    if not (parts := re.fullmatch(r"auto|cpu|cuda(?::(\d+))?", str(name))):
        raise InputError(f"device must be auto, cpu, cuda or cuda:N, got {name!r}.")
    if parts[0] == "cpu" or (name == "auto" and not torch.cuda.is_available() and not nvidia_cards()):
        return torch.device("cpu")
    asked = int(parts[1]) if parts[1] else None
    index = distributed.local_rank() if distributed.world_size() > 1 else asked
    if not (problem := gpu_problem(index)):
        return torch.device("cuda", torch.cuda.current_device())
    if name != "auto" or (distributed.world_size() > 1 and torch.cuda.is_available()):
        raise InputError(f"{problem}\nOr use --device cpu.")
    warnings.warn(f"Using the CPU, which is far slower. {problem}", StepDownWarning, stacklevel=2)
    return torch.device("cpu")


def gpu_problem(index: int | None = None) -> str:
    """Make a GPU the current one and run a kernel on it. Return what is wrong and what to do, or nothing."""
    if not torch.cuda.is_available():
        if not (cards := nvidia_cards()):
            return "PyTorch finds no CUDA GPU here."
        card, driver = cards[0]
        cause = f"is built for CUDA {torch.version.cuda}" if torch.version.cuda else "is built without CUDA"
        return (
            f"There is a GPU, {card} with driver {driver}, but torch {torch.__version__} {cause} and cannot use it. "
            f"For a driver older than 580: {OLDER_WHEEL}"
        )
    if (index or 0) >= (count := torch.cuda.device_count()):
        together = f" Start one process a GPU: --nproc-per-node {count}." * (distributed.world_size() > 1)
        return f"There is no GPU {index}: PyTorch finds {count}, numbered from 0.{together}"
    try:
        if index is not None:
            torch.cuda.set_device(index)
        if (torch.ones(2, device="cuda") + 1).tolist() != [2, 2]:
            return "The GPU adds 1 and 1 wrongly."
    except RuntimeError as error:
        if out_of_memory(error):
            return "The GPU has no free memory. See what is using it with nvidia-smi."
        return (
            f"torch {torch.__version__} cannot run on this GPU ({explain(error)}). "
            f"For a V100, P100 or GTX 10 card: {OLDER_WHEEL}"
        )
    return ""


def nvidia_cards() -> list[tuple[str, str]]:
    """Return each card's name and driver as the driver lists them, unless the job has been given no card."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1", "NoDevFiles") or not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        listed = subprocess.run(query, capture_output=True, text=True, timeout=20, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return []
    return re.findall(r"^(.+), (\S+)$", listed, re.MULTILINE)
