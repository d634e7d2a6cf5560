"""Fits and loads a fold's network by the recipe of Qi et al. 2023."""

import hashlib
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cxrprep.manifests.errors import InputError
from cxrprep.train.learner import WEIGHTS, Examples, Fold, History, Step
from cxrprep.train.models.build import assemble, branch_weights
from cxrprep.train.models.classifier import Classifier
from cxrprep.train.models.designs import DESIGNS
from cxrprep.train.models.heads import LateHead
from cxrprep.train.models.hub import describe_weights
from cxrprep.train.models.weights import load_backbone
from cxrprep.train.networks import distributed, settings
from cxrprep.train.networks.augment import Augmentation
from cxrprep.train.networks.checkpoint import discard, read_tensors, write_tensors
from cxrprep.train.networks.hardware import explaining_memory, working_dtype
from cxrprep.train.networks.images import Images
from cxrprep.train.networks.loop import Course, kept_epoch, train
from cxrprep.train.networks.network import Network, probabilities
from cxrprep.train.networks.objective import LOSSES, validation_auc, warmup_cosine
from cxrprep.train.networks.predictor import ExplainingPredictor, NetworkPredictor, Probabilities
from cxrprep.train.networks.step import Stepper

CHECKPOINT = "checkpoint.safetensors"
ALONE = {"cxr": "res50-cxr", "mf": "res50-enh"}
"""The model that trains one branch by itself, for a warm start."""


class NetworkLearner:
    """Trains the ten models. For another network, override `features`, `describe`, `build` and `start`."""

    Settings: ClassVar[type[settings.Settings]] = settings.Settings
    data_parallel = True

    def __init__(self, model: str, settings: settings.Settings, device: torch.device) -> None:
        self.model, self.settings = model, settings
        self.device = distributed.start(device)
        self._shared: tuple[Examples, Images, Stepper] | None = None
        self._alone: dict[str, NetworkLearner] = {}
        if settings.warm_start:
            design = DESIGNS.get(model)
            if design is None or len(design.features) < 2 or design.head not in ("mid", "late"):
                raise InputError(f"warm_start is for the mid and late fusion models, not {model}.")
            single = replace(settings, warm_start=False)
            self._alone = {name: NetworkLearner(ALONE[name], single, device) for name in design.features}

    @property
    def features(self) -> tuple[str, ...]:
        return DESIGNS[self.model].features

    @property
    def needs_validation(self) -> bool:
        return self.settings.keep == "best"

    def describe(self) -> dict[str, str]:
        backbone = self.settings.backbone or DESIGNS[self.model].backbone
        starts = [describe_weights(start, backbone) for start in self._starts()]
        named = "; ".join(f"{name}: {start}" for name, start in zip(self.features, starts, strict=True))
        weights = starts[0] if len(set(starts)) == 1 else named
        warm = ", then each branch trained alone on the fold" if self.settings.warm_start else ""
        return {"backbone": backbone, "weights": weights + warm}

    def build(self, classes: int, size: int) -> nn.Module:
        """Return a random model from one normalised (B, 3, size, size) batch a feature to logits."""
        return assemble(DESIGNS[self.model], self.settings, classes, size)

    def start(self, model: nn.Module) -> None:
        """Put the starting weights into a model from `build`."""
        assert isinstance(model, Classifier)
        for backbone, weights in zip(model.backbones, self._starts(), strict=True):
            load_backbone(backbone, weights)

    def fit(self, examples: Examples, fold: Fold, progress: Callable[[Step], None]) -> History:
        return self._fit(examples, fold, progress, "train")

    def load(self, folder: Path) -> NetworkPredictor:
        tensors, facts = read_tensors(folder / WEIGHTS)
        with torch.device("meta"):  # Drawing random weights would take longer than reading the real ones.
            network = self._network(facts["classes"], facts["size"])
        if {k: v.shape for k, v in network.state_dict().items()} != {k: v.shape for k, v in tensors.items()}:
            raise InputError(f"{folder / WEIGHTS} is not a {self.model} with this run's settings.")
        network.load_state_dict(tensors, assign=True)
        kind = ExplainingPredictor if isinstance(network.model, Classifier) else NetworkPredictor
        # 16 bits move a probability by about 0.01, so that the exported model would no longer give the same.
        precision = "float32" if self.settings.precision == "auto" else self.settings.precision
        module, dtype = Probabilities(network, self.settings.loss), working_dtype(precision, self.device)
        return kind(module, self.features, facts["classes"], self.device, dtype)

    def _starts(self) -> list[str]:
        return branch_weights(DESIGNS[self.model], self.settings.weights, self.settings.mf_weights)

    def _network(self, classes: int, size: int) -> Network:
        s = self.settings
        augmentation = Augmentation(flip=s.flip, rotation=s.rotation, shift=s.shift, lighting=s.lighting)
        return Network(self.build(classes, size), len(self.features), size, augmentation)

    def _fit(self, examples: Examples, fold: Fold, progress: Callable[[Step], None], stage: str) -> History:
        s, classes = self.settings, len(examples.classes)
        size = s.input_size or min(examples.inputs[name].shape[-1] for name in self.features)
        advice = (
            f"Lower batch_size ({s.batch_size}) or input_size ({size}) with --set, or use backbone=resnet18."
        )
        with explaining_memory(self.device, advice), torch.random.fork_rng(devices=[]):
            history: History = []
            for name, learner in self._alone.items():
                history += learner._fit_once(examples, replace(fold, folder=fold.folder / name), progress)
            torch.manual_seed(fold.seed)
            network = self._network(classes, size)
            self.start(network.model)
            self._warm_start(network.model, fold.folder)
            images, stepper = self._take_up(examples, network)
            self._normalise(stepper.network, network.model, images, fold)
            stepper.choose_path(s.compile, fold.remaining * s.epochs * len(fold.train))
            own = train(stepper, images, self._course(examples, fold, stage), progress)
        history += own
        if distributed.rank() == 0:
            facts = {"classes": classes, "size": size, "epoch": kept_epoch(own) + 1, "history": history}
            write_tensors(fold.folder / WEIGHTS, stepper.network.state_dict(), facts)
            discard(fold.folder / CHECKPOINT)
            for name in self._alone:
                shutil.rmtree(fold.folder / name)
        distributed.barrier()
        return history

    def _fit_once(self, examples: Examples, fold: Fold, progress: Callable[[Step], None]) -> History:
        """Train a branch for a warm start, unless an interrupted run finished it."""
        if (fold.folder / WEIGHTS).exists():
            return read_tensors(fold.folder / WEIGHTS)[1]["history"]
        return self._fit(examples, fold, progress, f"{self.features[0]} alone")

    def _warm_start(self, model: nn.Module, folder: Path) -> None:
        for branch, (name, learner) in enumerate(self._alone.items()):
            alone = learner.load(folder / name).module.network.model
            parts = {f"backbones.{branch}": "backbones.0"}
            if isinstance(model.head, LateHead):
                parts[f"head.classifiers.{branch}"] = "head.classifiers.0"
            for ours, theirs in parts.items():
                model.get_submodule(ours).load_state_dict(alone.get_submodule(theirs).state_dict())

    def _take_up(self, examples: Examples, network: Network) -> tuple[Images, Stepper]:
        """Return the images and the stepper that all folds share, holding the weights of ``network``."""
        if self._shared is not None and self._shared[0] is examples:
            self._shared[2].restart(network)
        else:
            self._shared = None  # Frees the device first.
            s = self.settings
            images = Images([examples.inputs[name] for name in self.features], self.device)
            dtype = working_dtype(s.precision, self.device)
            self._shared = examples, images, Stepper(network, LOSSES[s.loss], s.optimizer, self.device, dtype)
        return self._shared[1:]

    @staticmethod
    def _normalise(network: Network, started: nn.Module, images: Images, fold: Fold) -> None:
        """Normalise by the fold's training images, unless a branch's starting weights need their own scale."""
        mean, deviation = images.statistics(fold.train)
        for branch, backbone in enumerate(started.backbones if isinstance(started, Classifier) else []):
            if backbone.input_statistics:
                mean[branch], deviation[branch] = backbone.input_statistics
        network.mean.copy_(mean)
        network.deviation.copy_(deviation)

    def _course(self, examples: Examples, fold: Fold, stage: str) -> Course:
        s = self.settings

        def judge(logits: Tensor, targets: Tensor) -> dict[str, float]:
            scores = probabilities(logits.double(), s.loss)
            return {
                "validation_loss": LOSSES[s.loss](logits, targets).item(),
                **validation_auc(scores, targets),
            }

        split = hashlib.sha256(repr([fold.train.tolist(), fold.validation.tolist()]).encode()).hexdigest()
        return Course(
            stage=stage,
            targets=F.one_hot(torch.tensor(examples.labels), len(examples.classes)).float(),
            train=fold.train,
            validation=fold.validation,
            epochs=s.epochs,
            batch_size=s.batch_size,
            seed=fold.seed,
            rate=lambda epoch: s.learning_rate * warmup_cosine(epoch / s.epochs, s.warmup),
            judge=judge,
            checkpoint=fold.folder / CHECKPOINT,
            identity={**s.decisive(), "model": self.model, "seed": int(fold.seed), "split": split},
        )
