"""What a run asks of a model. Splits, scores and reports are written once, against this interface.

It imports no torch, not even for annotations, since scores and reports are made without it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cxrprep.cache import Dataset, Recipe
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.findings import as_targets
from cxrprep.manifests.splits import Indices

__all__ = [
    "WEIGHTS",
    "Examples",
    "Fold",
    "History",
    "Indices",
    "Learner",
    "OnStep",
    "Predictor",
    "Rows",
    "Step",
]

WEIGHTS = "model.safetensors"
"""The file that `Learner.fit` leaves in a fold's folder."""


class Rows(Protocol):
    """One feature of many images: a cached `FeatureArray`, or a NumPy array."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of images, then the shape of one."""

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the values."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: Any, /) -> Any: ...


@dataclass(frozen=True, kw_only=True)
class Examples:
    """The labelled images of a run. Every fold is given the same object."""

    inputs: Mapping[str, Rows]
    labels: NDArray[np.int64]
    """Positions in ``classes``; or where those are findings, the same as `targets`."""
    groups: NDArray[np.int64]
    """Images of one patient, and copies of one image, share a number."""
    classes: tuple[str, ...]
    sources: NDArray[np.int64] | None = None
    """Images from one source share a number."""

    @property
    def targets(self) -> NDArray[np.int64]:
        """(images, classes) of 1 and 0. A finding that is masked has -1, and must not count in the loss."""
        return as_targets(self.labels, len(self.classes))


@dataclass(frozen=True, kw_only=True)
class Fold:
    """One member to train. The test rows are left out on purpose: fitting never sees them."""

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
    measures: Mapping[str, float] = field(default_factory=dict)
    """Numbers for the curves in place of the loss, such as a validation score."""


OnStep = Callable[[Step], None]
"""Is told of each `Step`, to show progress."""

History = list[dict[str, float | str]]
"""Points for the training curves. Each has ``stage``, ``step`` and ``loss``, and may have other numbers."""


class Predictor(ABC):
    """What one fold trained: a member of a run.

    Attributes
    ----------
    module : torch.nn.Module
        Maps cached rows, one argument a feature, to probabilities. It is what is exported to ONNX.
    can_explain : bool
        Whether `explain` is implemented.
    """

    module: Any
    can_explain: bool = False

    @abstractmethod
    def __call__(self, inputs: Mapping[str, Rows], rows: Indices) -> NDArray[np.float32]:
        """Return each class's probability, (rows, classes), from features as they are cached."""

    def explain(
        self, inputs: Mapping[str, Rows], rows: Indices, target: ArrayLike | None = None
    ) -> dict[str, NDArray[np.float32]]:
        """Show where in each image the evidence for a class lies.

        Parameters
        ----------
        inputs : mapping of str to Rows
            Each feature, as it is cached.
        rows : ndarray of int
            The images to explain.
        target : int or array of int, optional
            The position of a class, or one for each row. It defaults to the predicted class.

        Returns
        -------
        dict of str to ndarray
            (rows, H, W) heat maps in [0, 1] at the cached size, for each feature and for their ``sum``.

        Raises
        ------
        NotImplementedError
            Unless `can_explain` is true.
        """
        raise NotImplementedError(f"{type(self).__name__} draws no heat maps.")

    def map_side(self, inputs: Mapping[str, Rows]) -> int:
        """Say how fine the heat of `explain` is.

        Parameters
        ----------
        inputs : mapping of str to Rows
            Each feature, as it is cached, of one image or more.

        Returns
        -------
        int
            The cells along a side, before the map is enlarged. By default it is not enlarged.
        """
        return int(next(iter(inputs.values())).shape[-1])


@dataclass(frozen=True, kw_only=True)
class NoSettings:
    """The settings of a model that has none."""


class Learner(ABC):
    """Fits and loads one model. A run makes it once, so that its folds share uploads and compiled code.

    A subclass must give `features`, `fit` and `load`. Everything else has a default.

    Parameters
    ----------
    model : str
        The model's name, as ``--model`` takes it.
    settings : dataclass
        An instance of `Settings`. The run records it.
    device : torch.device
        Where to train and predict.

    Attributes
    ----------
    Settings : type
        A frozen dataclass of plain values, each with a default. ``--set`` names its fields.
    data_parallel : bool
        Whether `fit` shares its work among the processes that torchrun starts.
    resume_exempt : tuple of str
        The settings that may have other values when a run is resumed.
    """

    Settings: ClassVar[type[Any]] = NoSettings
    data_parallel: ClassVar[bool] = False
    resume_exempt: ClassVar[tuple[str, ...]] = ()

    def __init__(self, model: str, settings: Any, device: Any) -> None:
        self.model, self.settings, self.device = model, settings, device

    @property
    @abstractmethod
    def features(self) -> tuple[str, ...]:
        """The cached features that prediction reads."""

    @property
    def needs_validation(self) -> bool:
        """Whether `fit` chooses anything on a validation part."""
        return False

    def check_multi_label(self) -> None:
        """Refuse to learn several findings at once. A model that can do so overrides this, and fits `Examples.targets`.

        Raises
        ------
        InputError
            Unless the model, with its settings, can.
        """
        raise InputError(
            f"{self.model.partition('@')[0]} gives an image one class, so it cannot learn several findings."
        )

    def for_data(
        self, data: Dataset, recipes: Mapping[str, Recipe]
    ) -> tuple["Learner", Mapping[str, Recipe]]:
        """Settle any settings that depend on what is cached. This learner is left as it is.

        Parameters
        ----------
        data : Dataset
            The images of the run.
        recipes : mapping of str to Recipe
            The version that the run chose for each of `features`, and any other that the user named by its key.

        Returns
        -------
        learner : Learner
            The learner to fit with.
        recipes : mapping of str to Recipe
            Every version that it trains from: those of `features`, then any that only training reads.
        """
        return self, {feature: recipes[feature] for feature in self.features}

    def fold_length(self, training: int, validation: int, scored: int) -> float | None:
        """Say how long a fold takes, so that a run can tell its whole time from its first steps.

        Parameters
        ----------
        training, validation, scored : int
            How many images the fold trains on, validates on and then scores.

        Returns
        -------
        float or None
            A multiple of the time that the steps of its first stage take, if that is known.
        """
        return None

    def starting_files(self) -> list[Path]:
        """List the user's files of starting weights.

        Returns
        -------
        list of Path
            The run records their hashes, and scores no image that they were pre-trained on.
        """
        return []

    def check_weights(self, classes: int, inputs: Mapping[str, Rows]) -> None:  # noqa: B027
        """Load any starting weights as `fit` will, so that a preset finds a misfit before it trains anything.

        Parameters
        ----------
        classes : int
            How many the run has.
        inputs : mapping of str to Rows
            Each feature, as it is cached.

        Raises
        ------
        InputError
            If they cannot be had, or do not fit the model.
        """

    def describe(self) -> dict[str, str]:
        """Say what the results must tell of the model, such as its starting weights or being a stand-in.

        Returns
        -------
        dict of str to str
            A phrase under each heading.
        """
        return {}

    @abstractmethod
    def fit(self, examples: Examples, fold: Fold, progress: OnStep) -> History:
        """Train, going on from any checkpoint in the fold's folder, and leave `WEIGHTS` there.

        Parameters
        ----------
        examples : Examples
            All the images of the run.
        fold : Fold
            The rows to train on, the seed and the folder.
        progress : callable
            Is called with a `Step` from time to time.

        Returns
        -------
        History
            The points of the training curves.
        """

    @abstractmethod
    def load(self, folder: Path) -> Predictor:
        """Load what `fit` left in a folder, without running any code from the file.

        Parameters
        ----------
        folder : Path
            A fold's folder.

        Returns
        -------
        Predictor
            The trained member.
        """
