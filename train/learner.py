"""What a run asks of a model family. Splits, scores and reports are written once, above this line."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.intp]

WEIGHTS = "model.safetensors"
"""The file that `Learner.fit` leaves in a fold's folder."""


class Rows(Protocol):
    """One feature of many images: a cached `FeatureArray`, or a NumPy array."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __len__(self) -> int: ...

    def __getitem__(self, index: Any, /) -> Any: ...


@dataclass(frozen=True, kw_only=True)
class Examples:
    """The labelled images of a run. Every fold is given the same object."""

    inputs: Mapping[str, Rows]
    labels: NDArray[np.int64]
    """Positions in ``classes``."""
    groups: NDArray[np.int64]
    """Images of one patient, and copies of one image, share a number."""
    classes: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Fold:
    """One model to train. The test rows are left out on purpose: fitting never sees them."""

    train: Indices
    validation: Indices
    """Empty unless the learner `needs_validation`."""
    seed: int
    folder: Path
    """Exists, and is this fold's alone: for checkpoints and the final weights."""
    remaining: int = 1
    """The folds that this process has still to train, this one included: what any warm-up is shared by."""


@dataclass(frozen=True, kw_only=True)
class Step:
    """How far a stage of training has come."""

    stage: str
    done: int
    total: int
    """0 where it is not known."""
    loss: float | None = None
    images_per_second: float | None = None


History = list[dict[str, float | str]]
"""Points for the training curves. Each has ``stage``, ``step`` and ``loss``, and may have other numbers."""


class Predictor(Protocol):
    """One fold's trained model."""

    def __call__(self, inputs: Mapping[str, Rows], rows: Indices) -> NDArray[np.float32]:
        """Return each class's probability, (rows, classes), from features as they are cached."""


class Learner(Protocol):
    """Made once a run as ``Learner(model, settings, device)``, so that folds share uploads and compiled code."""

    @property
    def settings(self) -> Any:
        """A frozen dataclass of plain values, which the run records."""

    @property
    def features(self) -> tuple[str, ...]:
        """The cached features that prediction reads."""

    @property
    def needs_validation(self) -> bool:
        """Whether `fit` chooses anything on rows held out from the training side."""

    def describe(self) -> dict[str, str]:
        """Return what the results must say of the model, such as its starting weights or being a stand-in."""

    def fit(self, examples: Examples, fold: Fold, progress: Callable[[Step], None]) -> History:
        """Train, going on from any checkpoint in the fold's folder, and leave ``model.safetensors`` there."""

    def load(self, folder: Path) -> Predictor:
        """Return the model that `fit` left in ``folder``. Loading runs no code from the file."""
