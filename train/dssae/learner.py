"""The stack as a run sees it: which rows it trains on, its checkpoints, and what the results must say."""

import warnings
from collections.abc import Callable, Mapping
from pathlib import Path

import torch
from torch import Tensor, nn

from cxrprep.cache.dataset import Dataset
from cxrprep.cache.recipes import Recipe
from cxrprep.train.dssae.model import Dssae
from cxrprep.train.dssae.predictor import WEIGHTS, ModulePredictor, blocks
from cxrprep.train.dssae.settings import DssaeSettings
from cxrprep.train.dssae.stages import train_stages
from cxrprep.train.learner import Examples, Fold, History, Indices, Step
from cxrprep.train.networks.checkpoint import read_tensors, write_tensors

CHECKPOINT = "stages.safetensors"
SMALLEST_SPREAD = 1e-3
PAPER_AUGMENT = 30


class DssaeLearner:
    """Trains one stack a fold, on the training images' moments or on those of their variants."""

    Settings = DssaeSettings
    features = ("pzm",)
    needs_validation = False

    def __init__(self, model: str, settings: DssaeSettings, device: torch.device) -> None:
        self.settings, self.device = settings, device
        self.variants: Recipe | None = None

    def extra_features(self, data: Dataset, chosen: Mapping[str, Recipe]) -> Mapping[str, Recipe]:
        """Ask for the latest variants that were built with the same settings as the moments."""
        wanted = chosen["pzm"].settings
        built = [recipe for recipe in data.recipes("variants") if wanted.items() <= recipe.settings.items()]
        if self.settings.variants == "on" and not built:
            data.array(
                "variants", **wanted, augment=PAPER_AUGMENT
            )  # Raises, with the command that builds them.
        self.variants = built[0] if built and self.settings.variants != "off" else None
        return {"variants": self.variants} if self.variants else {}

    def describe(self) -> dict[str, str]:
        settings = self.settings
        if self.variants:
            augmentation = f"{self.variants.shape[0]} variants of each training image"
        elif settings.variants == "off":
            augmentation = "none (variants=off)"
        else:
            augmentation = f"none; the paper's needs a cache built with --augment {PAPER_AUGMENT}"
        optimiser = (
            "scaled conjugate gradient" if settings.optimiser == "scg" else "mini-batch Adam, not the paper's"
        )
        return {
            "augmentation": augmentation,
            "optimiser": f"{optimiser}; at most {settings.epochs} epochs a stage",
            "pre-training": "greedy, layer by layer" if settings.pretraining else "none, unlike the paper",
        }

    def fit(self, examples: Examples, fold: Fold, progress: Callable[[Step], None]) -> History:
        moments = self._moments(examples, fold.train)
        labels = torch.from_numpy(examples.labels[fold.train]).to(self.device)
        model = Dssae(len(examples.classes), moments.shape[-1], self.settings.hidden).to(self.device)
        checkpoint = fold.folder / CHECKPOINT
        stages: list[History] = []
        if checkpoint.exists():
            state, notes = read_tensors(checkpoint)
            model.load_state_dict(state)
            stages = notes["stages"]
        for history in train_stages(
            model, moments, labels, self.settings, seed=fold.seed, done=len(stages), progress=progress
        ):
            _warn_if_collapsed(history)
            stages.append(history)
            write_tensors(checkpoint, model.state_dict(), {"stages": stages})
        write_tensors(fold.folder / WEIGHTS, model.state_dict(), {})
        checkpoint.unlink()
        return [point for history in stages for point in history]

    def load(self, folder: Path) -> ModulePredictor:
        state, _ = read_tensors(folder / WEIGHTS)
        return ModulePredictor(nn.Sequential(Dssae.from_state(state), nn.Softmax(dim=1)), "pzm")

    def _moments(self, examples: Examples, rows: Indices) -> Tensor:
        """Return (images, variants, features) on the device. No other image's variants are ever read."""
        array = examples.inputs["variants" if self.variants else "pzm"]
        shape = (len(rows), array.shape[1] if self.variants else 1, array.shape[-1])
        moments, start = torch.empty(shape, device=self.device), 0
        for block in blocks(array, rows):
            moments[start : start + len(block)] = block.view(len(block), *shape[1:])
            start += len(block)
        return moments


def _warn_if_collapsed(history: History) -> None:
    if history and float(history[-1].get("spread", 1.0)) < SMALLEST_SPREAD:
        warnings.warn(
            f"The codes of {history[-1]['stage']} are nearly the same for every image, so the stack may "
            "learn nothing. Lower sparsity or weight_decay, or raise epochs.",
            stacklevel=2,
        )
