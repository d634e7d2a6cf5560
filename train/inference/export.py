"""A run's members as files that need no cxrprep: safetensors for each fold, and one ONNX graph of their mean."""

import filecmp
import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx

from cxrprep.cache import ownership
from cxrprep.cache.files import atomic_write, partial_beside
from cxrprep.cache.outputs import EXPORT
from cxrprep.manifests.errors import InputError
from cxrprep.train.fitting.search import SEARCH, chosen_settings
from cxrprep.train.inference.adjustments import UNADJUSTED, Adjustments
from cxrprep.train.inference.ensemble import Ensemble
from cxrprep.train.inference.onnx_graph import mean_graph
from cxrprep.train.learner import WEIGHTS
from cxrprep.train.runs.config import FORMAT
from cxrprep.train.runs.plan import FINAL, Member
from cxrprep.train.runs.writing import write_json

CARD, GRAPH, GRAPH_WEIGHTS = "model.json", "model.onnx", "model.onnx.data"
_ONE_FILE_BYTES = 1_900_000_000
"""Protocol buffers stop at 2 GB."""


def export(
    ensemble: Ensemble,
    out: Path,
    formats: Sequence[str] = ("safetensors", "onnx"),
    adjustments: Adjustments = UNADJUSTED,
) -> list[Path]:
    """Write the members, and a card with their classes and their inputs' recipes. Return the files."""
    plan = ensemble.plan
    card = {
        "format": FORMAT,
        "notice": "Research software, not a diagnostic device.",
        "run": plan.key,
        "model": plan.config.model,
        "title": plan.config.title,
        "settings": plan.config.settings,
        "folds": [
            {"run": repeat, "fold": fold} for repeat, fold in ensemble.members if repeat != FINAL.repeat
        ],
        "final": FINAL in ensemble.members,
        "classes": plan.classes,
        "multi_label": plan.config.multi_label,
        "inputs": [recipe.to_json() for recipe in ensemble.recipes],
        **adjustments.to_json(),
    }
    if plan.config.settings.get(SEARCH):
        folders = {
            _weights_file(out, member).stem: ensemble.run.folder(member) for member in ensemble.members
        }
        card["chosen"] = {name: chosen_settings(folder) for name, folder in folders.items()}
    ownership.require_free(out, EXPORT)
    copies = {_weights_file(out, member): member for member in ensemble.members if "safetensors" in formats}
    # A graph that is already there is written again, or the new card would not describe it.
    with_graph = "onnx" in formats or ownership.wrote(out, EXPORT, out / GRAPH)
    graphs = [out / GRAPH, out / GRAPH_WEIGHTS] if with_graph else []
    ownership.require_replaceable(out, EXPORT, [out / CARD, *copies, *graphs])
    if (out / CARD).exists() and not _holds_this_run(ensemble, out):
        raise InputError(f"{out} holds another model, which is left as it is. Give another --out.")
    # Loading also checks each file.
    modules: list[Any] = [getattr(ensemble[member], "module", None) for member in ensemble.members]
    if graphs and None in modules:
        raise InputError(
            f"The predictor of {plan.config.title} has no `module` to trace. Give --format safetensors."
        )
    ownership.claim(out, EXPORT)
    graph = mean_graph(modules, ensemble.recipes, len(plan.classes), adjustments) if graphs else None
    write_json(out / CARD, card)
    for path, member in copies.items():
        with atomic_write(path) as partial:
            shutil.copyfile(ensemble.run.folder(member) / WEIGHTS, partial)
    return [*copies, *(_write_onnx(graph, out) if graph else []), out / CARD]


def _weights_file(out: Path, member: Member) -> Path:
    name = "final" if member == FINAL else f"run-{member.repeat}-fold-{member.fold}"
    return out / f"{name}.safetensors"


def _holds_this_run(ensemble: Ensemble, out: Path) -> bool:
    """Whether an export is of this run. Releases give one run different keys, so equal weights also show it."""
    try:
        card = json.loads((out / CARD).read_bytes())
    except ValueError as error:
        raise InputError(f"{out / CARD} is damaged. Delete it, and export again.") from error
    if card["run"] == ensemble.plan.key:
        return True
    members = [Member(each["run"], each["fold"]) for each in card["folds"]] or [FINAL]
    if not all(ensemble.run.finished(member) for member in members):
        return False
    if copied := [member for member in members if _weights_file(out, member).exists()]:
        return all(
            filecmp.cmp(_weights_file(out, member), ensemble.run.folder(member) / WEIGHTS, shallow=False)
            for member in copied
        )
    if not ownership.wrote(out, EXPORT, out / GRAPH):
        return True  # The card is all that is left of it.
    graph = mean_graph(
        [ensemble[member].module for member in members], ensemble.recipes, len(ensemble.plan.classes)
    )
    return _weights(graph) == _weights(onnx.load(out / GRAPH))


def _weights(graph: onnx.ModelProto) -> set[bytes]:
    return {tensor.raw_data for tensor in graph.graph.initializer}


def _write_onnx(graph: onnx.ModelProto, out: Path) -> list[Path]:
    # Large weights go in a second file that the graph names, so both are written under their own names.
    large = sum(len(tensor.raw_data) for tensor in graph.graph.initializer) > _ONE_FILE_BYTES
    folder = partial_beside(out / GRAPH)
    folder.mkdir()
    try:
        onnx.save(graph, folder / GRAPH, save_as_external_data=large, location=GRAPH_WEIGHTS)
        return [path.replace(out / path.name) for path in sorted(folder.iterdir())]
    finally:
        shutil.rmtree(folder)
