"""Fits and loads a fold's network by the recipe of Qi et al. 2023."""

import contextlib
import hashlib
import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, cast

import torch
from torch import Tensor, nn

from cxrprep.cache import Dataset, Recipe
from cxrprep.cache.recipes import VARIANT_SUFFIX
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.settings import field_names
from cxrprep.train.fitting import distributed
from cxrprep.train.fitting.checkpoint import CHECKPOINT, discard, read_tensors, write_tensors
from cxrprep.train.fitting.hardware import advising_on_memory, release_memory, working_dtype
from cxrprep.train.fitting.sampling import training_rows
from cxrprep.train.learner import WEIGHTS, Examples, Fold, History, Indices, Learner, OnStep, Rows
from cxrprep.train.models.backbones import Backbone
from cxrprep.train.models.build import assemble, branch_weights
from cxrprep.train.models.classifier import Classifier
from cxrprep.train.models.designs import DESIGNS, IMAGENET, Design
from cxrprep.train.models.heads import LateHead
from cxrprep.train.models.hub import describe_weights, local_files
from cxrprep.train.models.weights import load_backbone
from cxrprep.train.networks.augment import Augmentation
from cxrprep.train.networks.frozen import FrozenFeatures, FrozenPredictor, Probe
from cxrprep.train.networks.images import ImageLoader
from cxrprep.train.networks.inputs import require_images, variants_of
from cxrprep.train.networks.loop import TrainingSpec, kept_epoch, train
from cxrprep.train.networks.losses import LOSSES, smoothed, validation_auc, warmup_cosine
from cxrprep.train.networks.network import Network, probabilities
from cxrprep.train.networks.predictor import NetworkPredictor, Probabilities
from cxrprep.train.networks.settings import RESUME_EXEMPT, NetworkSettings
from cxrprep.train.networks.trainer import Trainer

SINGLE_BRANCH_MODELS = {"cxr": "res50-cxr", "mf": "res50-enh"}
"""The model that trains one branch by itself, for a warm start."""
IMAGENET_STATISTICS = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
"""The mean and deviation of each channel that torchvision's weights were trained with."""


class NetworkLearner(Learner):
    """Trains the ten models of `DESIGNS`. For another network, override `inputs`, `describe`, `build` and `start`."""

    Settings: ClassVar[type[NetworkSettings]] = NetworkSettings
    settings: NetworkSettings
    data_parallel = True
    resume_exempt = RESUME_EXEMPT
    channels_last = True
    """Whether the network can take that memory layout, which is faster."""

    def __init__(self, model: str, settings: NetworkSettings, device: torch.device) -> None:
        super().__init__(model, settings, distributed.start(device))
        self._shared: tuple[Examples, ImageLoader, Trainer] | None = None
        self._branches: dict[str, NetworkLearner] = {}
        self._frozen: FrozenFeatures | None = None
        if settings.frozen and (model not in DESIGNS or not self.design.pools_only or settings.warm_start):
            raise InputError(
                "frozen trains one linear layer on a backbone's pooled features. Give --model res50-cxr for one "
                "input, or --model res50-late, without warm_start, for late fusion."
            )
        if settings.frozen_stages and (model not in DESIGNS or self.design.backbone not in IMAGENET):
            raise InputError(f"frozen_stages is for the backbones {', '.join(IMAGENET)}.")
        if settings.warm_start:
            if model not in DESIGNS or len(self.inputs) < 2 or self.design.head not in ("mid", "late"):
                raise InputError(f"warm_start is for the mid and late fusion models, not {model}.")
            if self.inputs != self.features:
                raise InputError("warm_start would make the branches that read one feature identical.")
            for name in self.inputs:
                single = replace(settings, warm_start=False, inputs=(name,) if settings.inputs else ())
                self._branches[name] = NetworkLearner(
                    SINGLE_BRANCH_MODELS.get(name, "res50-cxr"), single, device
                )

    @property
    def design(self) -> Design:
        """The model's design, as the settings vary it."""
        return self.settings.vary(DESIGNS[self.model])

    @property
    def inputs(self) -> tuple[str, ...]:
        """The feature behind each argument of the network."""
        return self.design.features

    @property
    def features(self) -> tuple[str, ...]:
        """The `inputs`, each named once."""
        return tuple(dict.fromkeys(self.inputs))

    def check_multi_label(self) -> None:
        """Refuse the settings that take an image to have one class."""
        if self.settings.loss == "softmax":
            raise InputError("loss=softmax gives an image one class. For several findings, set loss=sigmoid.")
        if self.settings.balance != "none":
            raise InputError(
                "balance draws images by their one class. For several findings, set loss=balanced."
            )

    def for_data(self, data: Dataset, recipes: Mapping[str, Recipe]) -> tuple[Learner, Mapping[str, Recipe]]:
        """Check that the inputs are images, and are cached at ``input_size`` or more. Ask for any variants."""
        learner, used = super().for_data(data, recipes)
        require_images(data, used, self.settings.input_size)
        return learner, {**used, **(variants_of(used) if self._reads_variants else {})}

    @property
    def _reads_variants(self) -> bool:
        return self.settings.variant_range > 0 and not self.settings.frozen

    @property
    def needs_validation(self) -> bool:
        """Whether the best epoch is kept rather than the last."""
        return self.settings.keep == "best"

    def fold_length(self, training: int, validation: int, scored: int) -> float | None:
        """Count a forward pass as a third of a step, and a warm start's branches as one more training."""
        s = self.settings
        if s.frozen:
            return None
        trained = s.epochs * (s.epoch_size or training)
        return max(1, 2 * len(self._branches)) * (1 + (s.epochs * validation + scored) / (3 * trained))

    def starting_files(self) -> list[Path]:
        """Return those of ``weights`` and ``mf_weights`` that name a file."""
        return local_files(self.settings.weights, self.settings.mf_weights)

    def describe(self) -> dict[str, str]:
        """Name the backbone and each branch's starting weights."""
        backbone = self.design.backbone
        starts = [describe_weights(start, backbone) for start in self._branch_weights()]
        named = "; ".join(f"{name}: {start}" for name, start in zip(self.inputs, starts, strict=True))
        weights = starts[0] if len(set(starts)) == 1 else named
        warm = ", then each branch trained alone on the fold" if self.settings.warm_start else ""
        frozen = ", frozen, so the images are not augmented" if self.settings.frozen else ""
        cut = f", first {self.settings.stages} stages" if self.settings.stages < 4 else ""
        return {"backbone": backbone + cut + frozen, "weights": weights + warm}

    def build(self, classes: int, size: int) -> nn.Module:
        """Return a random module from one normalised (B, 3, size, size) batch a feature to logits."""
        return assemble(self.design, self.settings, classes, size)

    def start(self, model: nn.Module) -> None:
        """Put the starting weights into a module from `build`."""
        assert isinstance(model, Classifier)
        for backbone, weights in zip(model.backbones, self._branch_weights(), strict=True):
            load_backbone(backbone, weights)

    def check_weights(self, classes: int, inputs: Mapping[str, Rows]) -> None:
        """Put the starting weights into a network, and drop it."""
        with torch.random.fork_rng(devices=[]):
            self.start(self.build(classes, self._size(inputs)))

    def fit(self, examples: Examples, fold: Fold, progress: OnStep) -> History:
        """Train any branches for a warm start, then the whole network, with checkpoints between epochs."""
        return self._fit(examples, fold, progress, "train")

    def load(self, folder: Path) -> NetworkPredictor:
        """Load the network onto the device, after checking that it fits these settings."""
        tensors, metadata = read_tensors(folder / WEIGHTS)
        # Drawing random weights takes longer than reading the real ones, but others' modules may hold unsaved state.
        all_saved = self.model in DESIGNS and self.design.backbone in IMAGENET
        with (
            torch.device("meta") if all_saved else contextlib.nullcontext(),
            torch.random.fork_rng(devices=[]),
        ):
            network = self.new_network(metadata["classes"], metadata["size"])
        if {k: v.shape for k, v in network.state_dict().items()} != {k: v.shape for k, v in tensors.items()}:
            raise InputError(f"{folder / WEIGHTS} is not a {self.model} with this run's settings.")
        network.load_state_dict(tensors, assign=all_saved)
        # 16 bits move a probability by about 0.01, so that the exported model would no longer give the same.
        precision = "float32" if self.settings.precision == "auto" else self.settings.precision
        module, dtype = Probabilities(network, self.settings.loss), working_dtype(precision, self.device)
        if self._frozen is None:
            return NetworkPredictor(module, self.features, metadata["classes"], self.device, dtype)
        predictor = FrozenPredictor(module, self.features, metadata["classes"], self.device, dtype)
        predictor.shared = self._frozen
        return predictor

    def _size(self, inputs: Mapping[str, Rows]) -> int:
        return self.settings.input_size or min(inputs[name].shape[-1] for name in self.features)

    def _branch_weights(self) -> list[str]:
        return branch_weights(self.design, self.settings.weights, self.settings.mf_weights)

    def new_network(self, classes: int, size: int) -> Network:
        """Return the module of `build`, with its preprocessing and augmentation."""
        ranges = set(field_names(Augmentation)) & set(field_names(NetworkSettings))
        augmentation = Augmentation(**{name: getattr(self.settings, name) for name in ranges})
        reads = [self.features.index(name) for name in self.inputs]
        network = Network(self.build(classes, size), len(self.features), size, augmentation, reads)
        network.channels_last = self.channels_last
        return network

    def statistics(self, images: ImageLoader, rows: Indices) -> tuple[Tensor, Tensor]:
        """Return the mean and deviation to normalise by, each (features, 3): those of the training rows."""
        return images.statistics(rows, len(self.features))

    def weights_file(self, fold: Fold) -> Path:
        """Return where `fit` leaves the weights."""
        return fold.folder / WEIGHTS

    def save(self, network: Network, path: Path, metadata: dict[str, Any]) -> None:
        """Write a trained network."""
        write_tensors(path, network.state_dict(), metadata)

    def _fit(self, examples: Examples, fold: Fold, progress: OnStep, stage: str) -> History:
        s, classes = self.settings, len(examples.classes)
        size, spec = self._size(examples.inputs), self.training_spec(examples, fold, stage)
        if (finished := _finished_history(self.weights_file(fold), spec)) is not None:
            return finished
        advice = (
            f"Lower batch_size ({s.batch_size}) or input_size ({size}) with --set, or use backbone=resnet18."
        )
        with advising_on_memory(self.device, advice), torch.random.fork_rng(devices=[]):
            history: History = []
            for name, learner in self._branches.items():
                branch = replace(fold, folder=fold.folder / name)
                history += learner._fit(examples, branch, progress, f"{name} alone")
                learner._release()
            train_part = self._train_head if s.frozen else self._train_all
            network, epochs = train_part(examples, fold, size, spec, progress)
        history += epochs
        if distributed.rank() == 0:
            metadata = {"classes": classes, "size": size, "epoch": kept_epoch(epochs) + 1, "history": history}
            self.save(network, self.weights_file(fold), metadata | {"identity": spec.resume_key})
            discard(spec.checkpoint)
            for name in self._branches:
                shutil.rmtree(fold.folder / name)
        del network
        if fold.remaining == 1:
            self._release()
        distributed.barrier()
        return history

    def _release(self) -> None:
        """Give the device back the images and the trainer that folds share."""
        self._shared = None
        release_memory(self.device)

    def _train_all(
        self, examples: Examples, fold: Fold, size: int, spec: TrainingSpec, progress: OnStep
    ) -> tuple[Network, History]:
        torch.manual_seed(fold.seed)
        network = self.new_network(len(examples.classes), size)
        self.start(network.model)
        self._warm_start(network.model, fold.folder)
        if self.settings.frozen_stages:
            for backbone in cast(Sequence[Backbone], network.model.backbones):
                backbone.stages[: self.settings.frozen_stages].requires_grad_(False)
        images, trainer = self._shared_trainer(examples, network)
        _normalise(trainer.network, network.model, *self.statistics(images, fold.train))
        epoch_size = self.settings.epoch_size or len(fold.train)
        trainer.configure(self.settings.compile, fold.remaining * self.settings.epochs * epoch_size)
        return trainer.network, train(trainer, images, spec, progress)

    def _train_head(
        self, examples: Examples, fold: Fold, size: int, spec: TrainingSpec, progress: OnStep
    ) -> tuple[Network, History]:
        classes = len(examples.classes)
        if self._frozen is None or self._frozen.network.size != size:
            torch.manual_seed(0)  # Folds share the features, so nothing in them may depend on the fold.
            network = self.new_network(classes, size)
            self.start(network.model)
            mean, deviation = (torch.tensor([each] * len(self.features)) for each in IMAGENET_STATISTICS)
            _normalise(network, network.model, mean, deviation)
            self._frozen = FrozenFeatures(network, self.features, self.device)
        pooled = self._frozen.of(examples.inputs, progress)
        torch.manual_seed(fold.seed)
        probe = Probe(pooled, fold.train, classes, size)
        trainer = self.new_trainer(probe, torch.float32)
        history = train(trainer, ImageLoader(pooled, self.device), spec, progress)
        self._frozen.model.head = probe.plain_head()
        return self._frozen.network, history

    def _warm_start(self, model: nn.Module, folder: Path) -> None:
        for branch, (name, learner) in enumerate(self._branches.items()):
            alone = learner.load(folder / name).module.network.model
            copied = {f"backbones.{branch}": "backbones.0"}
            if isinstance(model.head, LateHead):
                copied[f"head.classifiers.{branch}"] = "head.classifiers.0"
            for ours, theirs in copied.items():
                model.get_submodule(ours).load_state_dict(alone.get_submodule(theirs).state_dict())

    def _shared_trainer(self, examples: Examples, network: Network) -> tuple[ImageLoader, Trainer]:
        """Return the images and the trainer that all folds share, holding the weights of ``network``."""
        if self._shared is not None and self._shared[0] is examples:
            self._shared[2].restart(network)
        else:
            self._release()
            variants = [name + VARIANT_SUFFIX for name in self.features if self._reads_variants]
            images = ImageLoader([examples.inputs[name] for name in (*self.features, *variants)], self.device)
            dtype = working_dtype(self.settings.precision, self.device)
            self._shared = examples, images, self.new_trainer(network, dtype)
        return self._shared[1:]

    def new_trainer(self, network: Network, dtype: torch.dtype) -> Trainer:
        """Return a trainer with the loss and the optimiser of the settings."""
        s = self.settings
        loss = smoothed(LOSSES[s.loss], s.label_smoothing)
        return Trainer(network, loss, s.optimizer, self.device, dtype, s.weight_decay)

    def training_spec(self, examples: Examples, fold: Fold, stage: str) -> TrainingSpec:
        """Return the targets, the schedule, the validation and the checkpoint of a fold's training."""
        s = self.settings

        def validate(logits: Tensor, targets: Tensor) -> dict[str, float]:
            scores = probabilities(logits.double(), s.loss)
            loss = LOSSES[s.loss](logits, targets).item()
            return {"validation_loss": loss} | validation_auc(scores, targets)

        split = hashlib.sha256(repr([fold.train.tolist(), fold.validation.tolist()]).encode()).hexdigest()
        return TrainingSpec(
            stage=stage,
            targets=torch.tensor(examples.targets, dtype=torch.float32),
            train=fold.train,
            validation=fold.validation,
            settings=s,
            seed=fold.seed,
            learning_rate=lambda epoch: s.learning_rate * warmup_cosine(epoch / s.epochs, s.warmup),
            validate=validate,
            checkpoint=fold.folder / CHECKPOINT,
            resume_key={**s.resume_key(), "model": self.model, "seed": int(fold.seed), "split": split},
            sample=lambda epoch: training_rows(examples, fold, s.balance, s.epoch_size, epoch, s.epochs),
        )


def _finished_history(weights: Path, spec: TrainingSpec) -> History | None:
    """Return the history of this very training, if a job finished it and then stopped before scoring it."""
    metadata = read_tensors(weights)[1] if weights.is_file() else {}
    same = metadata.get("identity") == json.loads(json.dumps(spec.resume_key))
    distributed.barrier()  # All have looked before process 0 writes.
    return metadata["history"] if same else None


def _normalise(network: Network, started: nn.Module, mean: Tensor, deviation: Tensor) -> None:
    """Give a network these (features, 3) statistics, except where a branch's starting weights need their own."""
    backbones = started.backbones if isinstance(started, Classifier) else []
    for feature, backbone in zip(network.reads, backbones, strict=False):
        if backbone.input_statistics:
            mean[feature], deviation[feature] = map(torch.tensor, backbone.input_statistics)
    network.mean.copy_(mean)
    network.deviation.copy_(deviation)
