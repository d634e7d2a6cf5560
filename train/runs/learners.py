"""From a model's name to its settings and its learner."""

import pkgutil
from typing import TYPE_CHECKING, Any

from cxrprep.manifests.errors import InputError
from cxrprep.train.catalogue import MODELS
from cxrprep.train.learner import Learner
from cxrprep.train.runs.config import Config
from cxrprep.train.runs.settings import make_settings

if TYPE_CHECKING:
    import torch


def learner_class(model: str) -> Any:
    """Import a model's learner, and torch with it."""
    return pkgutil.resolve_name(MODELS[model])


def make_learner(config: Config, device: "torch.device") -> Learner:
    """Return the learner of a configuration's model, with its settings."""
    cls = learner_class(config.model)
    try:
        settings = make_settings(cls.Settings, config.settings)
    except InputError as error:
        raise InputError(f"{config.model}: {error}") from error
    return cls(config.model, settings, device)
