"""The thresholds and the recalibration that travel with a model, learnt from its run's held-out predictions."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cxrprep.manifests.errors import InputError
from cxrprep.manifests.wording import counted, one_of
from cxrprep.train.evaluation.intervals import json_numbers
from cxrprep.train.evaluation.recalibration import MARGIN, Recalibration
from cxrprep.train.evaluation.thresholds import Target, choose_thresholds, images_counted, too_few
from cxrprep.train.runs.folder import Run
from cxrprep.train.runs.plan import HELD_OUT
from cxrprep.train.runs.predictions import read_predictions


@dataclass(frozen=True, kw_only=True)
class Adjustments:
    """What is done to a model's scores. Both start from the scores as the model gives them."""

    target: Target | None = None
    thresholds: NDArray[np.float32] | None = None
    """For each class, the least score that is called positive. NaN for a finding that has no image to choose it on."""
    recalibration: Recalibration | None = None
    notes: tuple[str, ...] = ()
    """What the user must know of how they were learnt."""

    @classmethod
    def learn(cls, run: Run, fold: int | None, target: Target | None, recalibrate: bool) -> Self:
        """Learn what is asked for from the held-out predictions of every fold, or of one."""
        if not target and not recalibrate:
            return cls()
        held_out = read_predictions(run, fold)[HELD_OUT]
        scores, labels, classes = held_out.scores, held_out.labels, held_out.classes
        absent = [label for label, truth in zip(classes, held_out.truth.T, strict=True) if not truth.any()]
        if absent and not held_out.multi_label:
            raise InputError(
                f"No held-out image is of {one_of(absent)}, so nothing can be learnt about its scores."
            )
        learnt = [f"thresholds for {target}"] * bool(target) + ["recalibration"] * recalibrate
        notes = [
            f"Learnt the {' and the '.join(learnt)} from single members' scores on "
            f"{counted(len(np.unique(held_out.rows)), 'held-out image')}. The mean of several members, a final "
            "model and other hospitals' images all score differently, so check them on your own data."
        ]
        if absent:
            notes.append(f"No held-out image has {one_of(absent)}, so how well that is found is unknown.")
        if target:
            sizes = images_counted(labels, held_out.rows, len(classes), target)
            notes += [too_few(c, n, target) for c, n in zip(classes, sizes, strict=True) if n < target.fewest]
        return cls(
            target=target,
            thresholds=choose_thresholds(scores.astype(np.float32), labels, target).astype(np.float32)
            if target
            else None,
            recalibration=Recalibration.fit(scores, labels) if recalibrate else None,
            notes=tuple(notes),
        )

    def to_json(self) -> dict[str, Any]:
        """Return what an export's card records. Each list is in the order of the classes."""
        card: dict[str, Any] = {"thresholds": None, "recalibration": None, "notes": list(self.notes)}
        if self.target and self.thresholds is not None:
            card["thresholds"] = {
                "target": asdict(self.target),
                "values": json_numbers(self.thresholds),
                "rule": "positive = score >= value, before any recalibration",
            }
        if self.recalibration:
            card["recalibration"] = {
                "slopes": self.recalibration.slopes.tolist(),
                "intercepts": self.recalibration.intercepts.tolist(),
                "rule": f"expit(slope * logit(clip(score, {MARGIN}, {1 - MARGIN})) + intercept)"
                + ", over its sum" * (not self.recalibration.multi_label),
            }
        return card


UNADJUSTED = Adjustments()
