"""The layers of speed above plain float32 PyTorch. None is used until it has matched the layer below it."""

import math
import statistics
import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path

import torch
from torch import Tensor

from cxrprep.manifests.errors import CxrError
from cxrprep.train.fitting import distributed
from cxrprep.train.fitting.checkpoint import TRYING
from cxrprep.train.fitting.hardware import out_of_memory

COMPILED, GRAPH, STREAMS = "torch.compile", "CUDA graph", "second stream"
"""The layers above the 16-bit types, which go by their own names."""
SIXTEEN_BITS = ("bfloat16", "float16")
NO_MEMORY = "it ran out of memory"

NOISE_FACTOR = 4
"""A result that is three times as far from the truth as the reference is, is at most this far from the reference."""
SLACK = 0.02
"""The share of a tensor's norm by which it may differ whatever the noise."""


class StepDownWarning(UserWarning):
    """A fast way to compute failed its check, and a slower one is used instead."""


class MismatchError(Exception):
    """A layer of speed gave another result than the layer below it."""


class FastPaths:
    """The layers that are in use on a device, and why any others were given up. Giving one up is final."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.used: list[str] = []
        self.given_up: dict[str, str] = {}
        self.checkpoint: Path | None = None
        """The checkpoint of the training in hand. A marker lies beside it while a GPU tries a layer."""

    def __contains__(self, layer: str) -> bool:
        return layer in self.used

    def attempt(self, layer: str, trial: Callable[[], object]) -> bool:
        """Use ``layer`` from now on if ``trial``, during which it is in use, raises nothing in any process.

        A fault in a kernel can end the process or leave its GPU unusable. The marker then stays, and the same
        command does without that layer.
        """
        if layer in self.given_up:
            return False
        marker = self._marker(layer)
        crashed = marker is not None and marker.exists()
        reason = distributed.first_given(
            f"the last try ended the job; delete {marker} to try again" * crashed
        )
        if not reason:
            self.used += [layer] * (layer not in self.used)
            reason = distributed.first_given(self._try(layer, trial, marker))
        if reason:
            self.give_up(layer, reason)
        return not reason

    def give_up(self, layer: str, reason: str) -> None:
        """Do without ``layer`` from now on, and say why."""
        self.pause(layer)
        self.given_up[layer] = reason
        if distributed.rank() == 0:
            warnings.warn(f"Going on more slowly, with no {layer}: {reason}.", StepDownWarning, stacklevel=2)

    def pause(self, layer: str) -> None:
        """Stop using ``layer`` until it passes another trial. The second stream is part of the graph."""
        stopped = (GRAPH, STREAMS) if layer == GRAPH else (layer,)
        self.used = [each for each in self.used if each not in stopped]

    def record(self, *others: str) -> dict[str, str]:
        """Return what a point of the history says of how it was computed."""
        exact = [] if set(self.used) & set(SIXTEEN_BITS) else ["float32"]
        lost = "; ".join(f"{layer}: {reason}" for layer, reason in self.given_up.items())
        return {"path": ", ".join([*exact, *self.used, *others])} | ({"given_up": lost} if lost else {})

    def _marker(self, layer: str) -> Path | None:
        if self.checkpoint is None or self.device.type != "cuda" or distributed.rank():
            return None
        return self.checkpoint.with_suffix(TRYING + layer.lower().replace(" ", "-").replace(".", "-"))

    def _try(self, layer: str, trial: Callable[[], object], marker: Path | None) -> str:
        """Return why the trial failed, or nothing."""
        if marker:
            marker.touch()
        try:
            trial()
        except BaseException as error:
            self.pause(layer)
            self._require_device(layer, error)
            _remove(marker)
            if not isinstance(error, Exception) or (layer in SIXTEEN_BITS and out_of_memory(error)):
                raise  # The user has stopped it, or float32 would need more memory still.
            return explain(error)
        _remove(marker)
        return ""

    def _require_device(self, layer: str, error: BaseException) -> None:
        try:
            if self.device.type == "cuda":
                torch.cuda.synchronize(self.device)
        except RuntimeError:
            raise CxrError(
                f"The GPU stopped working while it tried the {layer} path ({explain(error)}). "
                "Run the same command again: it will do without that."
            ) from error


def _remove(marker: Path | None) -> None:
    if marker:
        marker.unlink(missing_ok=True)


def explain(error: BaseException) -> str:
    """Return an error in one line, after any that led to it: a failed capture raises its own over the cause."""
    if isinstance(error, MismatchError):
        return str(error)
    if out_of_memory(error):
        return NO_MEMORY
    lines = str(error).strip().splitlines()
    said = f"{type(error).__name__}: {lines[0][:200].rstrip('.')}" if lines else type(error).__name__
    return f"{explain(error.__context__)}, then {said}" if error.__context__ else said


def difference(found: Tensor, reference: Tensor) -> Tensor:
    """Subtract a reference that may be on another device. Equal infinities, as in a mask, are no difference."""
    found, reference = found.float(), reference.to(found.device).float()
    return torch.where(found == reference, 0, found - reference)


def distances(found: Mapping[str, Tensor], reference: Mapping[str, Tensor]) -> dict[str, float]:
    """Return the norm of each tensor's `difference` from the reference of that name."""
    return {name: float(difference(found[name], value).norm()) for name, value in reference.items()}


def require_close(
    errors: Mapping[str, float], noise: Mapping[str, float], sizes: Mapping[str, float], reference: str
) -> None:
    """Raise `MismatchError` unless every error is within what the ``reference`` itself is uncertain by.

    All three are norms of tensors, named ``KIND of WHAT``. A small tensor's ``noise`` may be low by chance, so each
    is also allowed the share that is usual for its kind. One that is all rounding, such as the gradient of a bias
    that is normalised away, is allowed a thousandth of the usual size.
    """
    kinds = defaultdict(list)
    for name in errors:
        kinds[name.partition(" of ")[0]].append(name)
    for names in kinds.values():
        moved = [name for name in names if sizes[name] > 0]
        usual_share = statistics.median([noise[name] / sizes[name] for name in moved] or [0])
        floor = 1e-3 * statistics.median([sizes[name] for name in moved] or [0])
        for name in names:
            uncertainty = max(noise[name], usual_share * sizes[name])
            if not errors[name] <= NOISE_FACTOR * uncertainty + SLACK * sizes[name] + floor:
                by = (
                    f" by {errors[name] / sizes[name]:.0%}"
                    if sizes[name] > 0 and math.isfinite(errors[name])
                    else ""
                )
                raise MismatchError(f"{name} differs from that of {reference}{by}")
