"""The user's own network, trained by the same loop as the papers'."""

import contextlib
import copy
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from typing import Any

import torch
from torch import Tensor, nn

from cxrprep.manifests.errors import InputError
from cxrprep.manifests.settings import field_names
from cxrprep.manifests.user_code import describe_failure, name_of
from cxrprep.train.models.hub import describe_weights, locate
from cxrprep.train.models.options import ModelOptions
from cxrprep.train.models.weights import copy_weights, read_weights
from cxrprep.train.networks.network_learner import NetworkLearner
from cxrprep.train.networks.settings import NetworkSettings

_OF_DESIGNS = {*field_names(ModelOptions), "mf_weights", "warm_start", "frozen", "frozen_stages"} - {"inputs"}
"""The settings that vary one of the papers' networks."""


@dataclass(frozen=True, kw_only=True)
class OwnSettings(NetworkSettings):
    """The papers' recipe, for a network that brings its own layers and starting weights."""

    weights: str = "none"
    """A file or a hub repository with the whole network's state. ``none`` keeps what the function returned."""
    compile: str = "never"
    """A CUDA graph would freeze any choice that ``forward`` makes in Python, so it has to be asked for."""

    def __post_init__(self) -> None:
        for field in fields(self):
            if field.name in _OF_DESIGNS and getattr(self, field.name) != field.default:
                raise InputError(
                    f"{field.name} is for the papers' networks. Make that choice in your own code."
                )
        if self.weights.lower() == "imagenet":
            raise InputError("Load ImageNet weights in your own code, or give --weights FILE.")
        super().__post_init__()


class OwnLearner(NetworkLearner):
    """Trains the module that ``make(num_classes)`` returns."""

    Settings = OwnSettings
    channels_last = False  # Code that calls `view` on a feature map needs the usual layout.

    def __init__(
        self, model: str, settings: OwnSettings, device: torch.device, make: Callable[..., Any]
    ) -> None:
        super().__init__(model, settings, device)
        self._make, self._name = make, name_of(make)

    @property
    def inputs(self) -> tuple[str, ...]:
        """The feature behind each argument of ``forward``."""
        return self.settings.inputs or ("cxr",)

    def describe(self) -> dict[str, str]:
        """Name the function and the starting weights."""
        given = self.settings.weights.lower() != "none"
        weights = describe_weights(self.settings.weights, "") if given else f"as {self._name} sets them"
        return {"network": f"the user's own, from {self._name}", "weights": weights}

    def build(self, classes: int, size: int) -> nn.Module:
        """Call the user's function, and try what it returns on a few blank images."""
        with _reporting(f"{self._name}({classes})"):
            made = self._make(num_classes=classes) if _takes_keyword(self._make) else self._make(classes)
        if not isinstance(made, nn.Module):
            raise InputError(f"{self._name} must return a torch.nn.Module, but returned {_kind(made)}.")
        with _reporting(f"Copying the network of {self._name}"):
            model = copy.deepcopy(
                made
            ).cpu()  # A module made once would carry one fold's training into the next.
        with torch.no_grad():
            self._logits(model.eval(), classes, size)
        self._try_training(model.train(), classes, size)
        return model

    def start(self, model: nn.Module) -> None:
        """Load the file of starting weights, if one was given."""
        if path := locate(self.settings.weights, ""):
            misfit = f"{self.settings.weights} does not fit the network of {self._name}"
            copy_weights(model.state_dict(), read_weights(path, unwrap=False), misfit)

    def _logits(self, model: nn.Module, classes: int, size: int) -> Tensor:
        shape = (3 if classes == 2 else 2, 3, size, size)  # Unequal axes, so that a transposed result shows.
        with _reporting(
            f"Given {shape} for each of --inputs {','.join(self.inputs)}, {self._name}'s network"
        ):
            logits = model(*(torch.zeros(shape) for _ in self.inputs))
        if not isinstance(logits, Tensor) or logits.shape != (shape[0], classes):
            raise InputError(
                f"{self._name}'s network must return (images, classes) logits, here {(shape[0], classes)}, but "
                f"returned {_kind(logits)}{' in training mode' if model.training else ''}."
            )
        return logits

    def _try_training(self, model: nn.Module, classes: int, size: int) -> None:
        """Check that gradients reach the network, and leave it as it was."""
        buffers = {name: buffer.clone() for name, buffer in model.named_buffers()}
        with torch.enable_grad():
            logits = self._logits(model, classes, size)
            if not logits.requires_grad:
                raise InputError(
                    f"The logits of {self._name}'s network depend on no parameter that can be trained."
                )
            with _reporting(f"The backward pass of {self._name}'s network"):
                logits.sum().backward()
        model.zero_grad()
        for name, buffer in buffers.items():
            model.get_buffer(name).detach().copy_(buffer)


@contextlib.contextmanager
def _reporting(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise InputError(f"{what} failed with {describe_failure(error)}") from error


def _takes_keyword(make: Callable[..., Any]) -> bool:
    """Whether ``num_classes`` can be given by name, as torchvision's and timm's functions need."""
    try:
        inspect.signature(make).bind(num_classes=1)
    except TypeError:
        return False
    return True


def _kind(value: object) -> str:
    if isinstance(value, Tensor):
        return f"a tensor of shape {tuple(value.shape)}"
    return "None" if value is None else f"an object of type {type(value).__name__}"
