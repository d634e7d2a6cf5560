"""The papers that a run's model and features come from."""

from cxrprep.train.models.designs import DESIGNS
from cxrprep.train.runs.plan import Plan

_PA_VIT = (
    "Qi et al. (2023). Multi-Scale Feature Fusion using Parallel-Attention Block for COVID-19 Chest X-ray Diagnosis. "
    "arXiv 2304.12988."
)
_MULTI_FEATURE = "Qi, Brown, Foran, Nosher and Hacihaliloglu (2021). IJCARS. arXiv 2011.03585."
_DSSAE = "Zhang, Khan, Zhu and Wang (2021). CMC 69(3). doi 10.32604/cmc.2021.018040."

_MODELS = dict.fromkeys(DESIGNS, _PA_VIT) | {"dssae": _DSSAE}
_FEATURES = {
    "mf": f"For the multi-feature image: {_MULTI_FEATURE}",
    "pzm": f"For the pseudo-Zernike moments as features: {_DSSAE}",
}


def citations(plan: Plan) -> list[str]:
    """Return what to cite, and for what. A run records no reference for its data, so that is left to the author."""
    model, datasets = plan.config.name, dict.fromkeys(plan.images["dataset"])
    return [
        *([f"For the model {model}: {_MODELS[model]}"] if model in _MODELS else []),
        *(_FEATURES[feature] for feature in plan.recipes if feature in _FEATURES),
        f"For the data ({', '.join(datasets)}): what its publishers ask for, which the run does not record.",
    ]
