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

from cxrprep.train.baselines.heads import Fitted, Head, Logistic, Sample, Svm
from cxrprep.train.baselines.searched import BatElm, BboNetwork, SearchSettings
from cxrprep.train.baselines.texture import RENYI_ORDERS, Cooccurrence, Thumbnail, WaveletEntropy
from cxrprep.train.dssae.predictor import ModulePredictor, blocks
from cxrprep.train.dssae.validation import inner_folds
from cxrprep.train.learner import WEIGHTS, Examples, Fold, History, Indices, Rows, Step
from cxrprep.train.networks.checkpoint import read_tensors, write_tensors


@dataclass(frozen=True)
class Method:
    feature: str
    descriptor: Callable[[], nn.Module]
    head: Callable[..., Head]
    summary: str
    stands_in_for: str = ""


class Classifier(Fitted):
    """Cached rows to the probability of every class of the run, including any that the fold never saw."""

    mean: Tensor
    deviation: Tensor
    classes: Tensor

    def __init__(self, descriptor: nn.Module, head: Head) -> None:
        super().__init__()
        self.descriptor, self.head = descriptor, head

    def forward(self, rows: Tensor) -> Tensor:
        return self.head((self.descriptor(rows) - self.mean) / self.deviation) @ self.classes


@dataclass(frozen=True, kw_only=True)
class NoSettings:
    """These methods choose their own penalty, and have no epochs."""


class BaselineLearner:
    """Fits on the CPU. An image's descriptor depends on nothing else, so all folds share it."""

    Settings: ClassVar[type] = NoSettings
    methods: ClassVar[Mapping[str, Method]] = {
        "moments-logistic": Method("pzm", nn.Identity, Logistic, "logistic regression on the moments"),
        "moments-svm": Method("pzm", nn.Identity, Svm, "an RBF SVM on the moments"),
        "pixels-logistic": Method("cxr", Thumbnail, Logistic, "logistic regression on about 32 x 32 pixels"),
        "glcm-svm": Method(
            "cxr", Cooccurrence, Svm, "an RBF SVM on 16 co-occurrence measures", "GLCM-SVM (Chen)"
        ),
    }
    needs_validation = False

    def __init__(self, model: str, settings: Any, device: torch.device) -> None:
        self.method, self.settings = self.methods[model], settings
        self.features = (self.method.feature,)
        self._described: dict[int, Tensor] = {}
        self._source: Rows | None = None

    def describe(self) -> dict[str, str]:
        notes = {"method": self.method.summary}
        return notes | (stand_in(self.method.stands_in_for) if self.method.stands_in_for else {})

    def descriptor(self) -> nn.Module:
        """Return the descriptor to fit with."""
        return self.method.descriptor()

    def head(self) -> Head:
        return self.method.head()

    def fit(self, examples: Examples, fold: Fold, progress: Callable[[Step], None]) -> History:
        classifier = Classifier(self.descriptor(), self.head())
        progress(Step(stage="fitting", done=0, total=1))
        values = self._describe_rows(classifier.descriptor, examples.inputs[self.method.feature], fold.train)
        present, labels = np.unique(examples.labels[fold.train], return_inverse=True)
        mean, deviation = values.mean(axis=0, dtype=float), values.std(axis=0, dtype=float)
        deviation[deviation < 1e-6] = 1.0
        classifier.keep(mean=mean, deviation=deviation, classes=np.eye(len(examples.classes))[present])
        sample = Sample(
            values=((values - mean) / deviation).astype(np.float32),
            labels=labels,
            folds=inner_folds(labels, examples.groups[fold.train], fold.seed),
            rng=np.random.default_rng(fold.seed),
        )
        history = classifier.head.fit(sample)
        write_tensors(fold.folder / WEIGHTS, classifier.state_dict(), {})
        progress(Step(stage="fitting", done=1, total=1))
        return history

    def load(self, folder: Path) -> ModulePredictor:
        state, _ = read_tensors(folder / WEIGHTS)
        classifier = Classifier(self.method.descriptor(), self.head())
        for name in state.keys() - classifier.state_dict().keys():
            owner, _, leaf = name.rpartition(".")
            classifier.get_submodule(owner).register_buffer(leaf, state[name])
        classifier.load_state_dict(state)
        return ModulePredictor(classifier, self.method.feature)

    @torch.no_grad()
    def _describe_rows(self, descriptor: nn.Module, array: Rows, rows: Indices) -> NDArray[np.float32]:
        if array is not self._source:
            self._described, self._source = {}, array
        if new := [row for row in rows.tolist() if row not in self._described]:
            described = torch.cat([descriptor(block) for block in blocks(array, np.array(new))])
            self._described.update(zip(new, described, strict=True))
        return torch.stack([self._described[row] for row in rows.tolist()]).numpy()


class SearchLearner(BaselineLearner):
    Settings: ClassVar[type] = SearchSettings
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
        return self.method.head(self.settings)


def stand_in(method: str) -> dict[str, str]:
    """Return what the results say of a method that is not its authors' own."""
    return {
        "stand-in": f"a stand-in for {method}: the same family of method, not its authors' code or settings"
    }
