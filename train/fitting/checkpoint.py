"""Tensors and their metadata in one safetensors file, which is replaced in one step."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from cxrprep.cache.files import PARTIAL, atomic_write, final_name
from cxrprep.manifests.errors import InputError

FORMAT = 1
CHECKPOINT = "checkpoint.safetensors"
"""The file in a fold's folder from which interrupted training goes on."""
TRYING = ".trying-"
"""Begins the suffix of the empty file that lies beside a checkpoint while a GPU tries a fast path."""


def _delete_partial_files(path: Path) -> None:
    """Delete what a kill left of an earlier writing of ``path``, which can be large."""
    for abandoned in path.parent.glob(f".{path.name}.*{PARTIAL}"):
        if final_name(abandoned.name) == path.name:
            abandoned.unlink(missing_ok=True)


def discard(path: Path) -> None:
    """Delete a checkpoint that is no longer needed, and what lies beside it."""
    for each in (path, *path.parent.glob(f"{path.stem}{TRYING}*")):
        each.unlink(missing_ok=True)
    _delete_partial_files(path)


def write_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: Mapping[str, Any]) -> None:
    """Save ``tensors``, with ``metadata`` as JSON in the header."""
    _delete_partial_files(path)
    # Copies, as safetensors refuses tensors that share memory, such as those of a layer that two branches use.
    plain = {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    with atomic_write(path) as partial:
        partial.touch()
        mode = partial.stat().st_mode
        try:
            save_file(plain, partial, {"cxrprep": json.dumps({"format": FORMAT, **metadata})})
        except SafetensorError as error:
            raise OSError(f"Could not write {path} ({error}).") from error
        partial.chmod(mode)  # safetensors makes a file that only its owner can read.


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Undo `write_tensors`."""
    try:
        with safe_open(path, "pt") as file:
            metadata = json.loads((file.metadata() or {}).get("cxrprep", "{}"))
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, ValueError) as error:
        raise InputError(f"{path} is damaged ({error}). Delete it and train again.") from error
    if metadata.get("format") != FORMAT:
        raise InputError(f"{path} was not written by this version of cxrtrain. Delete it and train again.")
    return tensors, metadata


def require_same(path: Path, metadata: Mapping[str, Any], resume_key: Mapping[str, Any]) -> None:
    """Refuse to go on from, or to overwrite, a file that another configuration wrote."""
    saved = metadata.get("identity", {})
    wanted = json.loads(json.dumps(resume_key))  # As it would be saved: tuples become lists.
    if changed := [name for name, value in wanted.items() if saved.get(name) != value]:
        raise InputError(
            f"{path} is from training that differs in {', '.join(changed)}. "
            "Repeat the command that made it, or choose another --out."
        )
