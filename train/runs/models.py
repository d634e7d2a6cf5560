"""A run's trained models, each loaded when it is first needed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from cxrprep.cache import Recipe
from cxrprep.train.runs.device import choose_device
from cxrprep.train.runs.folder import Run
from cxrprep.train.runs.learners import make_learner

Arrays = Mapping[str, NDArray[Any]]


class Extracted(Protocol):
    """One picture's features as the cache would hold them, or why there are none."""

    @property
    def path(self) -> Path: ...

    @property
    def frame(self) -> int | None: ...

    @property
    def arrays(self) -> Arrays: ...

    @property
    def error(self) -> str | None: ...


Extract = Callable[[Sequence[Recipe], Sequence[Path]], Iterator[Extracted]]
"""The pipeline's way from files and folders to features, which training may not import."""


class Models:
    """Every fold's model, or one fold's."""

    def __init__(self, run: Run, device: str = "auto", fold: int | None = None) -> None:
        self.run, self.plan, self.fold = run, run.plan, fold
        self.members = run.models(fold)
        run.require_finished(fold)
        self._learner = make_learner(run.plan.config, choose_device(device))
        self._loaded: dict[tuple[int, int], Any] = {}
        self.recipes: list[Recipe] = [run.plan.recipes[feature] for feature in self._learner.features]

    def __getitem__(self, member: tuple[int, int]) -> Any:
        """Return the `Predictor` of a (run, fold)."""
        if member not in self._loaded:
            self._loaded[member] = self._learner.load(self.run.folder(*member))
        return self._loaded[member]

    def can_explain(self) -> bool:
        """Whether this kind of model has Grad-CAM."""
        return hasattr(self[self.members[0]], "explain")

    def __call__(self, pictures: Sequence[Arrays]) -> NDArray[np.float32]:
        """Return the mean of the models' probabilities, (pictures, classes)."""
        inputs = {
            recipe.feature: np.stack([each[recipe.feature] for each in pictures]) for recipe in self.recipes
        }
        return np.mean([self[member](inputs, np.arange(len(pictures))) for member in self.members], axis=0)
