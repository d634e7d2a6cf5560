"""How much of a network's Grad-CAM falls inside the lungs."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from cxrprep.cache.lungs import SIDE
from cxrprep.manifests.wording import counted
from cxrprep.train.evaluation.gallery import MeanHeat
from cxrprep.train.inference.explanation import Case
from cxrprep.train.inference.overlays import resized

IMAGES = 36
"""That are explained for it. Each costs two passes through the network."""


def mean_heat(cases: Sequence[Case]) -> MeanHeat | None:
    """Return the mean of the cases that have lungs and any heat, one for each patient; None for fewer than two."""
    planes = np.array(
        [
            [resized(case.grey, SIDE), resized(case.heat["sum"], SIDE), case.lungs / 255]
            for case in cases
            if case.lungs is not None and case.lungs.any() and case.heat["sum"].any()
        ]
    )
    if len(planes) < 2:
        return None
    _, heat, lungs = planes.swapaxes(0, 1)
    inside, area = (heat * lungs).sum(axis=(1, 2)) / heat.sum(axis=(1, 2)), lungs.mean(axis=(1, 2))
    excess = inside - area
    margin = stats.t.ppf(0.975, len(excess) - 1) * stats.sem(excess)
    low, high = 100 * (excess.mean() - margin), 100 * (excess.mean() + margin)
    if low > 0:
        verdict = "The heat favours the lungs."
    else:
        verdict = (
            "The heat favours what is outside them." if high < 0 else "The heat does not clearly favour them."
        )
    finding = (
        f"{inside.mean():.0%} of Grad-CAM's heat is inside the lungs, which are {area.mean():.0%} of the picture "
        f"({counted(len(planes), 'held-out image')}; 95% interval of the difference {low:+.1f} to {high:+.1f} "
        f"points). {verdict}"
    )
    return MeanHeat(finding, *planes.mean(axis=0))
