"""A run's trained members, each loaded when it is first needed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from cxrprep.cache import Recipe
from cxrprep.train.learner import Indices, Predictor, Rows
from cxrprep.train.runs.config import require_model
from cxrprep.train.runs.folder import Run
from cxrprep.train.runs.own_models import reporting_failures
from cxrprep.train.runs.plan import Member

Arrays = Mapping[str, NDArray[Any]]


class PictureFeatures(Protocol):
    """One picture's features as the cache would hold them, or why there are none."""

    @property
    def path(self) -> Path:
        """The file."""

    @property
    def frame(self) -> int | None:
        """The frame, if the file has several."""

    @property
    def arrays(self) -> Arrays:
        """Each feature by name."""

    @property
    def error(self) -> str | None:
        """Why the picture could not be read."""


Extract = Callable[[Sequence[Recipe], Sequence[Path]], Iterator[PictureFeatures]]
"""The pipeline's way from files and folders to features, which training may not import."""


class Ensemble:
    """What predicts for a finished run: its final model, or else its members; or those of one fold."""

    def __init__(self, run: Run, device: str = "auto", fold: int | None = None) -> None:
        require_model(run.plan.config)
        # These import torch, which the report of a run without a model does without.
        from cxrprep.train.fitting.device import choose_device
        from cxrprep.train.runs.learners import make_learner

        self.run, self.plan, self.fold = run, run.plan, fold
        self.members = run.shipped(fold)
        self.learner = make_learner(run.plan.config, choose_device(device), run.code)
        self._loaded: dict[Member, Predictor] = {}
        self._map_side = 0
        self.recipes: list[Recipe] = [run.plan.recipes[feature] for feature in self.learner.features]

    def __getitem__(self, member: Member) -> Predictor:
        """Return a member, loaded."""
        if member not in self._loaded:
            with reporting_failures(self.plan.config.name):
                self._loaded[member] = self.learner.load(self.run.folder(member))
        return self._loaded[member]

    def can_explain(self) -> bool:
        """Tell whether this kind of model has Grad-CAM."""
        return self[self.members[0]].can_explain

    def map_side(self, inputs: Mapping[str, Rows]) -> int:
        """Return the cells along the side of Grad-CAM's map, which is the same for every member and image."""
        if not self._map_side:
            with reporting_failures(self.plan.config.name):
                self._map_side = self[self.members[0]].map_side(inputs)
        return self._map_side

    def __call__(self, pictures: Sequence[Arrays]) -> NDArray[np.float32]:
        """Return the mean of the members' probabilities, (pictures, classes)."""
        inputs = {
            feature: np.stack([each[feature] for each in pictures]) for feature in self.learner.features
        }
        return self.of_rows(inputs, np.arange(len(pictures)))

    def of_rows(self, inputs: Mapping[str, Rows], rows: Indices) -> NDArray[np.float32]:
        """Return the mean of the members' probabilities for some rows of each feature."""
        with reporting_failures(self.plan.config.name):
            return np.mean([self[member](inputs, rows) for member in self.members], axis=0)
