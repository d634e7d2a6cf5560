"""The settings that ``--quick`` and ``--robust`` stand for. Any that the user gives win over them."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from cxrprep.cache.recipes import ROBUST
from cxrprep.manifests.settings import convert
from cxrprep.train.fitting.settings import BalanceSettings
from cxrprep.train.learner import Learner, Rows
from cxrprep.train.models.designs import DESIGNS, IMAGENET
from cxrprep.train.networks.settings import NetworkSettings
from cxrprep.train.runs.config import Config
from cxrprep.train.runs.learners import settings_class


class Budget(NamedTuple):
    """How large a quick network's input is, and on how many images it trains if it has one input."""

    size: int
    images: int
    """The most for all the folds of a repeat together."""
    fold_images: int
    """Within that, a fold takes these or `QUICK_PASSES`, whichever is more."""


QUICK_BUDGET = Budget(size=96, images=16_000, fold_images=5_000)
ROBUST_BUDGET = Budget(size=128, images=12_000, fold_images=12_000)
"""Normalised lungs are further from ImageNet than a film is, and their variants make the task harder."""
QUICK_PASSES = 3
QUICK_EPOCHS = 20
"""The most, for small data."""

_QUICK_TRAINING = {
    "optimizer": "adam",
    "learning_rate": 1e-3,
    "loss": "softmax",
    "label_smoothing": 0.1,
    "balance": "classes",
    "keep": "last",
    "zoom": 0.2,
    "crop": 0.25,
    "aspect": 0.35,
    "lighting": 0.3,
    "gamma": 0.6,
    "sharpness": 1.0,
    "noise": 0.03,
}
_ROBUST_TRAINING = {
    "padding": "border",
    "flip": False,
    "rotation": 6.0,
    "shift": 0.04,
    "zoom": 0.08,
    "crop": 0.0,
    "aspect": 0.1,
    "lighting": 0.1,
    "gamma": 0.2,
    "sharpness": 0.6,
    "noise": 0.02,
    "variant_range": 2.5,
}
_MULTI_LABEL = {"loss": "sigmoid", "balance": "none", "label_smoothing": 0.0}
"""For several findings, these take the place of any default that gives an image one class."""
_QUICK_DESIGN = {"backbone": "resnet18", "cross_blocks": 1}
_QUICK_ROBUST = {"batch_size": 16, "learning_rate": 4e-4}
_QUICK_DSSAE = {"optimizer": "adam", "epochs": 100}


def spelt_out(config: Config) -> Config:
    """Return the configuration with the settings of its shorthands, but for those that depend on the data."""
    if config.multi_label and issubclass(settings_class(config.model), NetworkSettings):
        config = _under(config, _MULTI_LABEL)
    if config.robust:
        kind = settings_class(config.model)
        config = replace(config, features={ROBUST: True, **config.features})
        config = _under(config, _ROBUST_TRAINING if issubclass(kind, NetworkSettings) else {})
        config = _under(config, {"balance": "sources"} if issubclass(kind, BalanceSettings) else {})
    return _under(config, _quick_settings(config)) if config.quick else config


def fitted_to_data(
    config: Config, learner: Learner, inputs: Mapping[str, Rows], folds: int, training: int
) -> Config:
    """Add the size and the epochs that keep a quick network to its time, with ``training`` images in each fold."""
    if not isinstance(learner.settings, NetworkSettings):
        return config
    budget = ROBUST_BUDGET if config.robust else QUICK_BUDGET
    settings = {"input_size": min(budget.size, *(inputs[name].shape[-1] for name in learner.features))}
    if "epochs" not in config.settings:
        wanted = max(QUICK_PASSES * training, budget.fold_images)
        images = min(wanted, budget.images // folds) // len(learner.features)
        if learner.settings.frozen or images >= QUICK_EPOCHS * training:
            settings |= {"epochs": QUICK_EPOCHS}
        else:
            epochs = math.ceil(images / training)
            settings |= {"epochs": epochs, "epoch_size": images // epochs}
    return _under(config, settings)


def _quick_settings(config: Config) -> Mapping[str, Any]:
    if config.model == "dssae":
        return _QUICK_DSSAE
    if not issubclass(settings_class(config.model), NetworkSettings):
        return {}
    settings = _QUICK_TRAINING | (_QUICK_ROBUST if config.robust else {})
    if config.model not in DESIGNS:
        return settings
    settings |= _QUICK_DESIGN
    chosen = settings | dict(config.settings)
    starts = {convert(name, chosen.get(name, ""), str).lower() for name in ("weights", "mf_weights")}
    if chosen["backbone"] in IMAGENET and "none" not in starts:
        settings |= {"frozen_stages": 1 if config.robust else 2}
    if chosen["backbone"] == _QUICK_DESIGN["backbone"]:
        settings |= {"stages": 3}
    return settings


def _under(config: Config, settings: Mapping[str, Any]) -> Config:
    return replace(config, settings={**settings, **config.settings})
