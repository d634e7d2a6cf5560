"""A finished run, with all that is reported of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from cxrprep.train.evaluation.gallery import MeanHeat, Overlay
from cxrprep.train.evaluation.predictions import Predictions
from cxrprep.train.evaluation.summary import Json
from cxrprep.train.runs.folder import Run
from cxrprep.train.runs.plan import HELD_OUT, Plan
from cxrprep.train.runs.predictions import read_predictions
from cxrprep.train.runs.results import read_metrics

Galleries = Mapping[str, Sequence[Overlay]]
"""Grad-CAM's cases under their headings."""


@dataclass(frozen=True, kw_only=True)
class Results:
    """What a run's folder says of it."""

    run: Run
    metrics: Json
    predictions: Mapping[str, Predictions]
    """Of each test set, with the folds' test parts under `HELD_OUT`."""
    galleries: Galleries = field(default_factory=dict)
    no_galleries: str = ""
    """Why a model that has Grad-CAM has no galleries."""
    mean_heat: MeanHeat | None = None
    no_mean_heat: str = ""
    """Why a model that has galleries has no share of heat inside the lungs."""

    @classmethod
    def read(cls, run: Run) -> Self:
        """Read a finished run's metrics and predictions."""
        return cls(run=run, predictions=read_predictions(run), metrics=read_metrics(run))

    @property
    def explained(self) -> str:
        """What the galleries' heat is for."""
        return "the finding that is named" if self.run.plan.config.multi_label else "the predicted class"

    @property
    def summaries(self) -> dict[str, Json]:
        """The summary of each test set, named as the ``predictions`` are."""
        return {HELD_OUT: self.metrics["held_out"], **self.metrics["external"]}


def set_name(plan: Plan, test_set: str) -> str:
    """Return the name of the data that a set's images are from."""
    return test_set or " + ".join(plan.config.datasets)


def name_runs(runs: Sequence[Run]) -> list[str]:
    """Return what to call each run: the first of its model, its folder's name and its path that tells all apart."""
    paths = [run.path.resolve() for run in runs]
    choices = [[run.plan.config.title for run in runs]]
    choices += [
        ["/".join(path.parts[-depth:]) for path in paths]
        for depth in range(1, max(len(path.parts) for path in paths))
    ]
    return next((names for names in choices if len(set(names)) == len(runs)), list(map(str, paths)))
