"""From a model's name to its settings and its learner."""

import pkgutil
from collections.abc import Mapping
from typing import Any

from cxrprep.manifests.errors import InputError
from cxrprep.train.catalogue import MODELS
from cxrprep.train.runs.settings import make_settings


def learner_class(model: str) -> Any:
    """Import a model's learner, and torch with it."""
    return pkgutil.resolve_name(MODELS[model])


def model_settings(model: str, values: Mapping[str, Any]) -> Any:
    """Return the model's settings: its defaults, with ``values`` over them."""
    cls = learner_class(model)
    defaults = cls.default_settings(model) if hasattr(cls, "default_settings") else {}
    try:
        return make_settings(cls.Settings, {**defaults, **values})
    except InputError as error:
        raise InputError(f"{model}: {error}") from error
