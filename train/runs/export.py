"""A run's models as files that need no cxrprep: safetensors for each fold, and one ONNX graph of their mean."""

import logging
import shutil
import tempfile
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from cxrprep.cache.files import replacing
from cxrprep.manifests.errors import InputError
from cxrprep.train.runs.config import FORMAT
from cxrprep.train.runs.folder import write_json
from cxrprep.train.runs.models import Models

CARD = "model.json"


class Ensemble(nn.Module):
    """The mean of several models' probabilities."""

    def __init__(self, members: Iterable[nn.Module]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)

    def forward(self, *cached: Tensor) -> Tensor:
        return torch.stack([member(*cached) for member in self.members]).mean(dim=0).float()


def export(models: Models, out: Path, formats: Sequence[str] = ("safetensors", "onnx")) -> list[Path]:
    """Write the models, and a card with their classes and their inputs' recipes. Return the files."""
    plan, files = models.plan, []
    card = {
        "format": FORMAT,
        "notice": "Research software, not a diagnostic device.",
        "run": plan.key,
        "model": plan.config.model,
        "settings": plan.config.settings,
        "folds": [{"run": run, "fold": fold} for run, fold in models.members],
        "classes": plan.classes,
        "inputs": [recipe.to_json() for recipe in models.recipes],
    }
    if (out / CARD).exists() and plan.key not in (out / CARD).read_text("utf-8", "replace"):
        raise InputError(f"{out} holds another model, which is left as it is. Give another --out.")
    modules = [models[member].module for member in models.members]  # Loading also checks each file.
    write_json(out / CARD, card)
    if "safetensors" in formats:
        for run, fold in models.members:
            files.append(out / f"run-{run}-fold-{fold}.safetensors")
            with replacing(files[-1]) as partial:
                shutil.copyfile(models.run.folder(run, fold) / "model.safetensors", partial)
    if "onnx" in formats:
        files += _write_onnx(Ensemble(modules).eval(), models, out)
    return [*files, out / CARD]


def _write_onnx(ensemble: Ensemble, models: Models, out: Path) -> list[Path]:
    example = tuple(torch.from_numpy(np.zeros((2, *recipe.shape), recipe.dtype)) for recipe in models.recipes)
    batch = torch.export.Dim("batch")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(
        action="ignore"
    ):  # The exporter's own deprecations, which a user cannot mend.
        program = torch.onnx.export(
            ensemble,
            example,
            input_names=[recipe.feature for recipe in models.recipes],
            output_names=["probabilities"],
            dynamic_shapes={"cached": tuple({0: batch} for _ in example)},
            verbose=False,
        )
    assert program is not None
    # Weights of over 2 GB go in a second file that the graph names, so both are written under their own names.
    with tempfile.TemporaryDirectory(dir=out) as folder:
        program.save(Path(folder) / "model.onnx")
        return [path.replace(out / path.name) for path in sorted(Path(folder).iterdir(), reverse=True)]
