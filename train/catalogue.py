"""Every model that a run can train. Light to import, so that the commands start quickly."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cxrprep.manifests.settings import convert
from cxrprep.train.models.designs import DESIGNS

_PLAIN = "cxrprep.train.baselines.baseline_learner"
_CONVOLUTIONAL = "cxrprep.train.baselines.convolutional"

DEFAULT_MODEL = "res50-pa-vit"

MODELS: Mapping[str, str] = {
    **dict.fromkeys(DESIGNS, "cxrprep.train.networks.network_learner:NetworkLearner"),
    "dssae": "cxrprep.train.dssae.dssae_learner:DssaeLearner",
    "moments-logistic": f"{_PLAIN}:BaselineLearner",
    "moments-svm": f"{_PLAIN}:BaselineLearner",
    "pixels-logistic": f"{_PLAIN}:BaselineLearner",
    "glcm-svm": f"{_PLAIN}:BaselineLearner",
    "we-bbo": f"{_PLAIN}:SwarmLearner",
    "3sbbo": f"{_PLAIN}:SwarmLearner",
    "elm-ba": f"{_PLAIN}:SwarmLearner",
    "resnet18": f"{_CONVOLUTIONAL}:ResNetLearner",
    "googlenet-cod": f"{_CONVOLUTIONAL}:GoogLeNetLearner",
    "decovnet": "cxrprep.train.baselines.decovnet:DeCovNetLearner",
    "fsvc": f"{_CONVOLUTIONAL}:FsvcLearner",
}
"""Each name's `Learner` class, which is imported on use."""

NETWORKS = (*DESIGNS, "resnet18", "googlenet-cod", "decovnet")
"""Those that have Grad-CAM."""


def model_title(model: str, settings: Mapping[str, Any]) -> str:
    """Return a name for what a model and its settings train.

    Examples
    --------
    >>> model_title("res50-pa-vit", {"backbone": "resnet18", "inputs": ["cxr", "clahe"]})
    'resnet18-pa-vit (cxr + clahe)'
    """
    inputs = convert("inputs", settings.get("inputs", ()), tuple[str, ...])
    if (design := DESIGNS.get(model)) is None:
        return model.partition("@")[0] + f" ({' + '.join(inputs)})" * bool(inputs)
    varied = replace(
        design, backbone=settings.get("backbone") or design.backbone, features=inputs or design.features
    )
    return "frozen " * convert("frozen", settings.get("frozen", False), bool) + varied.name
