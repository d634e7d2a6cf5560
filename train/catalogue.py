"""Every model that a run can train. Light to import, so that the commands start quickly."""

from collections.abc import Mapping

_NETWORK = "cxrprep.train.networks.learner:NetworkLearner"

DEFAULT_MODEL = "res50-pa-vit"

MODELS: Mapping[str, str] = {
    "res50-cxr": _NETWORK,
    "res50-enh": _NETWORK,
    "res50-mid": _NETWORK,
    "res50-late": _NETWORK,
    "res50-pa-mid": _NETWORK,
    "res50-pa-late": _NETWORK,
    "res50-pa-vit": _NETWORK,
    "dense121-vit-cxr": _NETWORK,
    "dense121-vit-enh": _NETWORK,
    "dense121-pa-vit": _NETWORK,
    "dssae": "cxrprep.train.dssae.learner:DssaeLearner",
}
"""Each name's `Learner` class, which is imported on use."""
