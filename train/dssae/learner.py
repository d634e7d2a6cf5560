"""The stack as a run sees it: which rows it trains on, its checkpoints, and what the results must say."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from cxrprep.cache.dataset import Dataset
from cxrprep.cache.recipes import Recipe
from cxrprep.manifests.errors import InputError
from cxrprep.train.dssae.model import Dssae
from cxrprep.train.dssae.predictor import ModulePredictor, blocks
from cxrprep.train.dssae.search import search
from cxrprep.train.dssae.settings import DssaeSettings
from cxrprep.train.dssae.stages import train_stages
from cxrprep.train.dssae.validation import INNER_FOLDS, inner_folds
from cxrprep.train.learner import WEIGHTS, Examples, Fold, History, Indices, Step
from cxrprep.train.networks.checkpoint import read_tensors, write_tensors
from cxrprep.train.networks.hardware import explaining_memory

CHECKPOINT = "checkpoint.safetensors"
SMALLEST_SPREAD = 1e-3
PAPER_AUGMENT = 30


class DssaeLearner:
    """Trains one stack a fold, on the training images' moments or on those of their variants."""

    Settings = DssaeSettings
    features = ("pzm",)
    needs_validation = False

    def __init__(self, model: str, settings: DssaeSettings, device: torch.device) -> None:
        self.settings, self.device = settings, device
        self._variants: Recipe | None = None
        self._magnitudes = False

    def extra_features(self, data: Dataset, chosen: Mapping[str, Recipe]) -> Mapping[str, Recipe]:
        """Ask for the latest variants with the moments' own settings, and settle ``variants="auto"``."""
        wanted, built = chosen["pzm"].settings, data.recipes("variants")
        cached = int(wanted.get("order", 0))
        if (order := max([self.settings.order, *self.settings.alternatives().get("order", [])])) > cached:
            raise InputError(f"The cached moments end at order {cached}. Build them with --order {order}.")
        self._magnitudes = bool(wanted.get("magnitudes"))
        self._variants = None
        if self.settings.variants != "off":
            self._variants = next((r for r in built if wanted.items() <= r.settings.items()), None)
        if self.settings.variants == "on" and not self._variants:
            data.array("variants", None, **wanted, augment=PAPER_AUGMENT)  # Raises, with the build command.
        self.settings = replace(self.settings, variants="on" if self._variants else "off")
        return {"variants": self._variants} if self._variants else {}

    def describe(self) -> dict[str, str]:
        s = self.settings
        augmentation = f"none; the paper's is a cache built with --augment {PAPER_AUGMENT}, and variants=on"
        if self._variants:
            augmentation = f"{self._variants.shape[0]} variants of each training image"
        optimizer = (
            "scaled conjugate gradient" if s.optimizer == "scg" else "mini-batch Adam, unlike the paper"
        )
        notes = {
            "augmentation": augmentation,
            "optimizer": f"{optimizer}; at most {s.epochs} epochs a stage",
            "pre-training": "greedy, layer by layer" if s.pretraining else "none, unlike the paper",
        }
        if s.search:
            notes["search"] = (
                f"each fold starts from these and chooses its own {', '.join(s.search)} "
                f"on {INNER_FOLDS} folds of its training images"
            )
        return notes

    def fit(self, examples: Examples, fold: Fold, progress: Callable[[Step], None]) -> History:
        checkpoint = fold.folder / CHECKPOINT
        with explaining_memory(self.device, "Build fewer variants with --augment, or lower order or hidden."):
            if checkpoint.exists():
                state, facts = read_tensors(checkpoint)
            else:
                chosen, searched = self._search(examples, fold, progress)
                state, facts = {}, {"chosen": chosen, "searched": searched, "stages": []}
            settings = replace(self.settings, **facts["chosen"])
            model, moments, labels = self._prepare(examples, fold.train, settings)
            model.load_state_dict(state or model.state_dict())
            done = len(facts["stages"])
            for stage in train_stages(
                model, moments, labels, settings, seed=fold.seed, done=done, progress=progress
            ):
                _warn_if_collapsed(stage)
                facts["stages"].append(stage)
                write_tensors(checkpoint, model.state_dict(), facts)
        write_tensors(fold.folder / WEIGHTS, model.state_dict(), {"chosen": facts["chosen"]})
        checkpoint.unlink()
        return [point for stage in (facts["searched"], *facts["stages"]) for point in stage]

    def load(self, folder: Path) -> ModulePredictor:
        state, _ = read_tensors(folder / WEIGHTS)
        return ModulePredictor(nn.Sequential(Dssae.from_state(state), nn.Softmax(dim=1)), "pzm")

    def _prepare(
        self, examples: Examples, rows: Indices, settings: DssaeSettings
    ) -> tuple[Dssae, Tensor, Tensor]:
        """Return a new model, (rows, variants, features) and labels. No other row's variants are read."""
        array = examples.inputs["variants" if self._variants else "pzm"]
        orders = settings.order + 1
        count = orders * (orders + 1) // 2 if self._magnitudes else orders**2
        count = count if settings.order else array.shape[-1]
        moments = torch.empty((len(rows), array.shape[1] if self._variants else 1, count), device=self.device)
        start = 0
        for block in blocks(array, rows):
            moments[start : start + len(block)] = block.view(len(block), -1, array.shape[-1])[..., :count]
            start += len(block)
        model = Dssae(len(examples.classes), count, settings.hidden).to(self.device)
        return model, moments, torch.from_numpy(examples.labels[rows]).to(self.device)

    def _search(
        self, examples: Examples, fold: Fold, progress: Callable[[Step], None]
    ) -> tuple[dict[str, Any], History]:
        if not self.settings.search:
            return {}, []
        splits = inner_folds(examples.labels[fold.train], examples.groups[fold.train], fold.seed)
        if not splits:
            raise InputError(
                f"A search needs {INNER_FOLDS} or more training patients of each class. Remove it, or add data."
            )

        def brier_score(settings: DssaeSettings) -> float:
            total = 0.0
            for split in splits:
                model, moments, labels = self._prepare(examples, fold.train[split.train], settings)
                list(train_stages(model, moments, labels, settings, seed=fold.seed))
                held = fold.train[split.test]
                scores = model.cpu()(torch.from_numpy(examples.inputs["pzm"][held])).softmax(dim=1)
                truth = one_hot(torch.from_numpy(examples.labels[held]), len(examples.classes))
                total += float((scores - truth).square().sum())
            return total / len(fold.train)

        return search(self.settings, brier_score, progress)


def _warn_if_collapsed(stage: History) -> None:
    if stage and float(stage[-1].get("spread", 1.0)) < SMALLEST_SPREAD:
        warnings.warn(
            f"The codes of {stage[-1]['stage']} are nearly the same for every image, so the stack may "
            "learn nothing. Lower sparsity or weight_decay, or raise epochs.",
            stacklevel=2,
        )
