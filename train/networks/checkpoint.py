"""Tensors and a few facts in one safetensors file, which is replaced in one step."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from cxrprep.cache.files import PARTIAL, replacing
from cxrprep.manifests.errors import InputError

FORMAT = 1


def _sweep(path: Path) -> None:
    """Delete what a kill left of an earlier writing of ``path``, which can be large."""
    for abandoned in path.parent.glob(f".{path.name}.*{PARTIAL}"):
        abandoned.unlink(missing_ok=True)


def discard(path: Path) -> None:
    """Delete a checkpoint that is no longer needed."""
    path.unlink(missing_ok=True)
    _sweep(path)


def write_tensors(path: Path, tensors: Mapping[str, Tensor], facts: Mapping[str, Any]) -> None:
    """Save ``tensors``, with ``facts`` as JSON in the header."""
    _sweep(path)
    plain = {name: tensor.contiguous().cpu() for name, tensor in tensors.items()}
    with replacing(path) as partial:
        partial.touch()
        mode = partial.stat().st_mode
        try:
            save_file(plain, partial, {"cxrprep": json.dumps({"format": FORMAT, **facts})})
        except SafetensorError as error:
            raise OSError(f"Could not write {path} ({error}).") from error
        partial.chmod(mode)  # safetensors makes a file that only its owner can read.


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Undo `write_tensors`."""
    try:
        with safe_open(path, "pt") as file:
            facts = json.loads((file.metadata() or {}).get("cxrprep", "{}"))
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, ValueError) as error:
        raise InputError(f"{path} is damaged ({error}). Delete it and train again.") from error
    if facts.get("format") != FORMAT:
        raise InputError(f"{path} was not written by this version of cxrtrain. Delete it and train again.")
    return tensors, facts


def require_same(path: Path, facts: Mapping[str, Any], identity: Mapping[str, Any]) -> None:
    """Refuse to go on from, or to overwrite, a file that another configuration wrote."""
    saved = facts.get("identity", {})
    if changed := [
        name for name, value in json.loads(json.dumps(identity)).items() if saved.get(name) != value
    ]:
        raise InputError(
            f"{path} is from training that differs in {', '.join(changed)}. "
            "Repeat the command that made it, or choose another --out."
        )
