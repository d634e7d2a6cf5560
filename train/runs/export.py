"""A run's models as files that need no cxrprep: safetensors for each fold, and one ONNX graph of their mean."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import onnx

from cxrprep.cache.files import replacing
from cxrprep.manifests.errors import InputError
from cxrprep.train.learner import WEIGHTS
from cxrprep.train.runs.config import FORMAT
from cxrprep.train.runs.folder import write_json
from cxrprep.train.runs.models import Models
from cxrprep.train.runs.onnx_graph import mean_graph

CARD = "model.json"
_ONE_FILE_BYTES = 1_900_000_000
"""Protocol buffers stop at 2 GB."""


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
                shutil.copyfile(models.run.folder(run, fold) / WEIGHTS, partial)
    if "onnx" in formats:
        files += _write_onnx(mean_graph(modules, models.recipes, len(plan.classes)), out)
    return [*files, out / CARD]


def _write_onnx(graph: onnx.ModelProto, out: Path) -> list[Path]:
    # Large weights go in a second file that the graph names, so both are written under their own names.
    large = sum(len(tensor.raw_data) for tensor in graph.graph.initializer) > _ONE_FILE_BYTES
    with tempfile.TemporaryDirectory(dir=out) as folder:
        onnx.save(graph, Path(folder) / "model.onnx", save_as_external_data=large, location="model.onnx.data")
        return [path.replace(out / path.name) for path in sorted(Path(folder).iterdir(), reverse=True)]
