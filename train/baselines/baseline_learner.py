"""Baselines made of a fixed descriptor, standardisation and a classifier."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from cxrprep.train.baselines.classifiers import FittedModule, Head, Logistic, Svm, TrainingSet
from cxrprep.train.baselines.swarm_classifiers import BatElm, BboNetwork, SwarmSettings
from cxrprep.train.baselines.texture import RENYI_ORDERS, Cooccurrence, Thumbnail, WaveletEntropy
from cxrprep.train.fitting.checkpoint import read_tensors, write_tensors
from cxrprep.train.fitting.module_predictor import ModulePredictor, blocks
from cxrprep.train.fitting.sampling import training_rows
from cxrprep.train.fitting.settings import BalanceSettings
from cxrprep.train.fitting.validation import inner_folds
from cxrprep.train.learner import WEIGHTS, Examples, Fold, History, Indices, Learner, OnStep, Rows, Step

SMALLEST_DEVIATION = 1e-6
"""A descriptor that varies less than this is constant, and is not scaled."""


@dataclass(frozen=True)
class Method:
    """A baseline: the feature that it reads, its descriptor and classifier, and what the results call it."""

    feature: str
    descriptor: Callable[[], nn.Module]
    head: Callable[..., Head]
    summary: str
    stands_in_for: str = ""


class DescriptorClassifier(FittedModule):
    """Cached rows to the probability of every class of the run, including any that the fold never saw."""

    mean: Tensor
    deviation: Tensor
    classes: Tensor

    def __init__(self, descriptor: nn.Module, head: Head) -> None:
        super().__init__()
        self.descriptor, self.head = descriptor, head

    def forward(self, rows: Tensor) -> Tensor:
        """Return each class's probability, (B, classes)."""
        return self.head((self.descriptor(rows) - self.mean) / self.deviation) @ self.classes


class BaselineLearner(Learner):
    """Fits on the CPU. An image's descriptor depends on nothing else, so all folds share it."""

    Settings: ClassVar[type] = BalanceSettings
    methods: ClassVar[Mapping[str, Method]] = {
        "moments-logistic": Method("pzm", nn.Identity, Logistic, "logistic regression on the moments"),
        "moments-svm": Method("pzm", nn.Identity, Svm, "an RBF SVM on the moments"),
        "pixels-logistic": Method("cxr", Thumbnail, Logistic, "logistic regression on about 32 x 32 pixels"),
        "glcm-svm": Method(
            "cxr", Cooccurrence, Svm, "an RBF SVM on 16 co-occurrence measures", "GLCM-SVM (Chen)"
        ),
    }

    def __init__(self, model: str, settings: Any, device: torch.device) -> None:
        super().__init__(model, settings, device)
        self.method = self.methods[model]
        self._described: dict[int, Tensor] = {}
        self._described_array: Rows | None = None

    @property
    def features(self) -> tuple[str, ...]:
        """The one feature that the descriptor reads."""
        return (self.method.feature,)

    def describe(self) -> dict[str, str]:
        """Name the method, and any published one that it stands in for."""
        notes = {"method": self.method.summary}
        return notes | (stand_in(self.method.stands_in_for) if self.method.stands_in_for else {})

    def descriptor(self) -> nn.Module:
        """Return the descriptor to fit with."""
        return self.method.descriptor()

    def head(self) -> Head:
        """Return an unfitted classifier."""
        return self.method.head()

    def fit(self, examples: Examples, fold: Fold, progress: OnStep) -> History:
        """Standardise the training images' descriptors and fit the classifier. There is no checkpoint."""
        classifier = DescriptorClassifier(self.descriptor(), self.head())
        progress(Step(stage="fitting", done=0, total=1))
        array, rows = (
            examples.inputs[self.method.feature],
            training_rows(examples, fold, self.settings.balance),
        )
        values = self._descriptor_values(classifier.descriptor, array, rows)
        present, labels = np.unique(examples.labels[rows], return_inverse=True)
        mean, deviation = values.mean(axis=0, dtype=float), values.std(axis=0, dtype=float)
        deviation[deviation < SMALLEST_DEVIATION] = 1.0
        classifier.set_buffers(mean=mean, deviation=deviation, classes=np.eye(len(examples.classes))[present])
        training = TrainingSet(
            values=((values - mean) / deviation).astype(np.float32),
            labels=labels,
            folds=inner_folds(labels, examples.groups[rows], fold.seed),
            rng=np.random.default_rng(fold.seed),
        )
        history = classifier.head.fit(training)
        write_tensors(fold.folder / WEIGHTS, classifier.state_dict(), {})
        progress(Step(stage="fitting", done=1, total=1))
        return history

    def load(self, folder: Path) -> ModulePredictor:
        """Load the classifier, whose buffers take their shapes from the file."""
        state, _ = read_tensors(folder / WEIGHTS)
        classifier = DescriptorClassifier(self.method.descriptor(), self.head())
        for name in state.keys() - classifier.state_dict().keys():
            owner, _, leaf = name.rpartition(".")
            classifier.get_submodule(owner).register_buffer(leaf, state[name])
        classifier.load_state_dict(state)
        return ModulePredictor(classifier, self.method.feature)

    @torch.no_grad()
    def _descriptor_values(self, descriptor: nn.Module, array: Rows, rows: Indices) -> NDArray[np.float32]:
        if array is not self._described_array:
            self._described, self._described_array = {}, array
        if new := [row for row in rows.tolist() if row not in self._described]:
            described = torch.cat([descriptor(block) for block in blocks(array, np.array(new))])
            self._described.update(zip(new, described, strict=True))
        return torch.stack([self._described[row] for row in rows.tolist()]).numpy()


class SwarmLearner(BaselineLearner):
    """The baselines whose classifier is found by a population search."""

    Settings: ClassVar[type] = SwarmSettings
    methods: ClassVar[Mapping[str, Method]] = {
        "we-bbo": Method(
            "cxr",
            WaveletEntropy,
            BboNetwork,
            "wavelet entropies; a small network found by biogeography",
            "WE-BBO (Yao)",
        ),
        "3sbbo": Method(
            "cxr",
            partial(WaveletEntropy, RENYI_ORDERS),
            BboNetwork,
            "wavelet Renyi entropies; their order and a small network found by biogeography",
            "3SBBO (Wu)",
        ),
        "elm-ba": Method(
            "cxr",
            WaveletEntropy,
            BatElm,
            "wavelet entropies; an extreme learning machine tuned by bats",
            "ELM-BA (Lu)",
        ),
    }

    def head(self) -> Head:
        """Return an unfitted classifier that searches with these settings."""
        return self.method.head(self.settings)


def stand_in(method: str) -> dict[str, str]:
    """Return what the results say of a method that is not its authors' own."""
    return {
        "stand-in": f"a stand-in for {method}: the same family of method, not its authors' code or settings"
    }
