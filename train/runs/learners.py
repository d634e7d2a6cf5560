"""From a model's name, or the user's code, to its settings and its learner."""

import functools
import pkgutil
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from cxrprep.manifests import user_code
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.settings import convert, make_settings
from cxrprep.train.catalogue import MODELS
from cxrprep.train.fitting.search import SEARCH, SearchingLearner, Values
from cxrprep.train.learner import Learner
from cxrprep.train.runs.config import Config, require_model
from cxrprep.train.runs.own_models import Code, is_code, missing_code, reporting_failures


def learner_class(model: str) -> type[Learner]:
    """Import the learner of one of our models."""
    if model not in MODELS:
        raise missing_code(model)
    return pkgutil.resolve_name(MODELS[model])


def settings_class(model: Code) -> type[Any]:
    """Return the class of the settings of one of our models, or of code that the user has named."""
    return (_own_learner(model)[0] if is_code(model) else learner_class(str(model))).Settings


def make_learner(config: Config, device: torch.device, code: Code | None = None) -> Learner:
    """Return the learner of a configuration's model, with its settings and any search among them.

    The user's own model is taken from ``code`` alone, since a configuration may have been read from a file.
    """
    require_model(config)
    values = dict(config.settings)
    if search := convert(SEARCH, values.pop(SEARCH, {}), Values):
        return SearchingLearner(
            lambda tried: make_learner(replace(config, settings=tried), device, code), values, search
        )
    cls, make = (learner_class(config.name), None) if code is None else _own_learner(code)
    with reporting_failures(config.name):
        try:
            settings = make_settings(cls.Settings, values)
        except InputError as error:
            raise InputError(f"{config.name.partition('@')[0]}: {error}") from error
        return (make or cls)(config.name, settings, device)


def _own_learner(code: Code) -> tuple[type[Learner], Callable[..., Learner] | None]:
    """Return the class that trains the user's model and, if that is a function, what gives it to the class."""
    found: Any = user_code.load(code) if isinstance(code, str) else code
    if isinstance(found, type) and issubclass(found, Learner):
        return found, None
    if isinstance(found, torch.nn.Module):
        raise InputError(
            "Each fold needs a new network. Give a function make(num_classes) that returns one, and not the "
            "network itself."
        )
    from cxrprep.train.networks.own import (
        OwnLearner,
    )  # Which other models would wait for torchvision to import.

    return OwnLearner, functools.partial(OwnLearner, make=found)
