"""Every model that a run can train. Light to import, so that the commands start quickly."""

from collections.abc import Mapping

_NETWORK = "cxrprep.train.networks.learner:NetworkLearner"
_BASELINES = "cxrprep.train.baselines"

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
    "moments-logistic": f"{_BASELINES}.learner:BaselineLearner",
    "moments-svm": f"{_BASELINES}.learner:BaselineLearner",
    "pixels-logistic": f"{_BASELINES}.learner:BaselineLearner",
    "glcm-svm": f"{_BASELINES}.learner:BaselineLearner",
    "we-bbo": f"{_BASELINES}.learner:SearchLearner",
    "3sbbo": f"{_BASELINES}.learner:SearchLearner",
    "elm-ba": f"{_BASELINES}.learner:SearchLearner",
    "resnet18": f"{_BASELINES}.convolutional:ResNetLearner",
    "googlenet-cod": f"{_BASELINES}.convolutional:GoogLeNetLearner",
    "fsvc": f"{_BASELINES}.convolutional:FsvcLearner",
}
"""Each name's `Learner` class, which is imported on use."""
