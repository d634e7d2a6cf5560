"""DSSAE as a run sees it: which rows it trains on, its checkpoints, and what the results must say."""

import warnings
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from cxrprep.cache.dataset import Dataset
from cxrprep.cache.recipes import ROBUST, Recipe
from cxrprep.manifests.errors import InputError
from cxrprep.train.dssae.minimise import minimise
from cxrprep.train.dssae.settings import DssaeSettings
from cxrprep.train.dssae.stages import train_stages
from cxrprep.train.fitting.checkpoint import CHECKPOINT, discard, read_tensors, write_tensors
from cxrprep.train.fitting.fast_paths import FastPaths
from cxrprep.train.fitting.hardware import advising_on_memory
from cxrprep.train.fitting.module_predictor import ModulePredictor, blocks
from cxrprep.train.fitting.sampling import training_rows
from cxrprep.train.learner import WEIGHTS, Examples, Fold, History, Indices, Learner, OnStep, Rows
from cxrprep.train.models.dssae import Dssae

SMALLEST_SPREAD = 1e-3
"""Codes whose deviation over the images is below this have collapsed."""
PAPER_AUGMENT = 30
"""The paper's number of variants for each kind of augmentation."""


class DssaeLearner(Learner):
    """Trains one stack a fold, on the training images' moments or on those of their variants."""

    Settings = DssaeSettings
    features = ("pzm",)

    def __init__(self, model: str, settings: DssaeSettings, device: torch.device) -> None:
        super().__init__(model, settings, device)
        self._variants: Recipe | None = None
        self._magnitudes = False
        self._paths = FastPaths(device)
        self._read: tuple[Rows, Tensor, NDArray[np.bool_]] | None = None

    def for_data(self, data: Dataset, recipes: Mapping[str, Recipe]) -> tuple[Learner, Mapping[str, Recipe]]:
        """Ask for the named or latest variants with the moments' own settings, and settle ``variants="auto"``."""
        wanted, built = recipes["pzm"].settings, data.recipes("variants")
        built = [recipes["variants"]] if "variants" in recipes else built
        cached = int(wanted.get("order", 0))
        if (order := self.settings.order) > cached:
            command = data.build_command("pzm", **{**wanted, "order": order})
            raise InputError(f"The cached moments end at order {cached}.\nBuild them with: {command}")
        variants = None
        if self.settings.variants != "off":
            variants = next((r for r in built if r.has({ROBUST: False, **wanted})), None)
        if self.settings.variants == "on" and not variants:
            data.array("variants", None, **wanted, augment=PAPER_AUGMENT)  # Raises, with the build command.
        settled = copy(self)
        settled.settings = replace(self.settings, variants="on" if variants else "off")
        settled._variants, settled._magnitudes = variants, bool(wanted.get("magnitudes"))
        return settled, {"pzm": recipes["pzm"]} | ({"variants": variants} if variants else {})

    def describe(self) -> dict[str, str]:
        """Say how the training follows the paper's, or departs from it."""
        s = self.settings
        augmentation = f"none; the paper's is a cache built with --augment {PAPER_AUGMENT}, and variants=on"
        if self._variants:
            augmentation = f"{self._variants.shape[0]} variants of each training image"
        optimizer = (
            "scaled conjugate gradient" if s.optimizer == "scg" else "mini-batch Adam, unlike the paper"
        )
        return {
            "augmentation": augmentation,
            "optimizer": f"{optimizer}; at most {s.epochs} epochs a stage",
            "pre-training": "greedy, layer by layer" if s.pretraining else "none, unlike the paper",
        }

    def fit(self, examples: Examples, fold: Fold, progress: OnStep) -> History:
        """Train the stages, with a checkpoint after each."""
        checkpoint = self._paths.checkpoint = fold.folder / CHECKPOINT
        minimiser = partial(minimise, paths=self._paths)
        advice = "Build fewer variants with --augment, or lower order or hidden."
        with advising_on_memory(self.device, advice):
            state, metadata = read_tensors(checkpoint) if checkpoint.exists() else ({}, {"stages": []})
            model, moments, labels = self._prepare(
                examples, training_rows(examples, fold, self.settings.balance)
            )
            model.load_state_dict(state or model.state_dict())
            done = len(metadata["stages"])
            for stage in train_stages(
                model,
                moments,
                labels,
                self.settings,
                seed=fold.seed,
                done=done,
                progress=progress,
                minimiser=minimiser,
            ):
                _warn_if_collapsed(stage)
                if stage:
                    stage[-1] |= self._paths.record()
                metadata["stages"].append(stage)
                write_tensors(checkpoint, model.state_dict(), metadata)
        write_tensors(fold.folder / WEIGHTS, model.state_dict(), {})
        discard(checkpoint)
        if fold.remaining == 1:
            self._read = None
        return [point for stage in metadata["stages"] for point in stage]

    def load(self, folder: Path) -> ModulePredictor:
        """Load the stack, which predicts on the CPU."""
        state, _ = read_tensors(folder / WEIGHTS)
        return ModulePredictor(nn.Sequential(Dssae.from_state(state), nn.Softmax(dim=1)), "pzm")

    def _prepare(self, examples: Examples, rows: Indices) -> tuple[Dssae, Tensor, Tensor]:
        """Return a new model, (rows, variants, features) and labels. No other row's variants are read."""
        array = examples.inputs["variants" if self._variants else "pzm"]
        settings = self.settings
        orders = settings.order + 1
        count = orders * (orders + 1) // 2 if self._magnitudes else orders**2
        count = count if settings.order else array.shape[-1]
        moments = self._moments(array, rows, count)
        model = Dssae(len(examples.classes), count, settings.hidden).to(self.device)
        return model, moments, torch.from_numpy(examples.labels[rows]).to(self.device)

    def _moments(self, array: Rows, rows: Indices, count: int) -> Tensor:
        """Return a copy of the first ``count`` moments of some rows, on the device.

        A GPU's fold is so short that reading would be much of it, so there each row is read once for all folds.
        """
        shape = (array.shape[1] if self._variants else 1, count)
        if self.device.type != "cuda":
            return _read_into(torch.empty(len(rows), *shape), np.arange(len(rows)), array, rows)
        if self._read is None or self._read[0] is not array:
            self._read = array, torch.empty(len(array), *shape), np.zeros(len(array), bool)
        _, moments, known = self._read
        new = rows[~known[rows]]
        _read_into(moments, new, array, new)
        known[new] = True
        return moments[torch.from_numpy(rows)].to(self.device)


def _read_into(moments: Tensor, places: Indices, array: Rows, rows: Indices) -> Tensor:
    """Put some ``rows`` of a feature at these ``places`` of (images, variants, count) moments."""
    start = 0
    for block in blocks(array, rows) if len(rows) else ():
        wanted = block.view(len(block), -1, array.shape[-1])[..., : moments.shape[-1]]
        moments[torch.from_numpy(places[start : start + len(block)])] = wanted.float()
        start += len(block)
    return moments


def _warn_if_collapsed(stage: History) -> None:
    if stage and float(stage[-1].get("spread", 1.0)) < SMALLEST_SPREAD:
        warnings.warn(
            f"The codes of {stage[-1]['stage']} are nearly the same for every image, so the stack may "
            "learn nothing. Lower sparsity or weight_decay, or raise epochs.",
            stacklevel=2,
        )
