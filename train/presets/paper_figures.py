"""A preset's figures, each of which sets some rows side by side on the held-out folds."""

from collections.abc import Mapping
from pathlib import Path

from cxrprep.cache import ownership
from cxrprep.cache.outputs import PRESET
from cxrprep.train.evaluation import comparison_figures
from cxrprep.train.evaluation.drawing import print_files
from cxrprep.train.presets.preset import FigureLayout, Preset, file_name
from cxrprep.train.runs.folder import Run
from cxrprep.train.runs.plan import HELD_OUT
from cxrprep.train.runs.predictions import read_predictions
from cxrprep.train.runs.results import read_metrics

FIGURES = "figures"


def write_figures(preset: Preset, runs: Mapping[str, Run], folder: Path) -> list[Path]:
    """Write each figure that has a row among ``runs`` as PDF and PNG, in place of those of an earlier command."""
    files = {}
    for layout in preset.figures:
        if shown := {name: runs[name] for name in layout.rows or runs if name in runs}:
            for ending, content in _draw(layout, shown).items():
                files[folder / FIGURES / f"{file_name(layout.name)}.{ending}"] = content
    ownership.require_replaceable(folder, PRESET, files)
    earlier = [path for path in (folder / FIGURES).glob("*") if ownership.wrote(folder, PRESET, path)]
    ownership.delete(set(earlier) - set(files), folder / FIGURES)
    for path, content in files.items():
        with ownership.writing(folder, PRESET, f"{FIGURES}/{path.name}") as partial:
            partial.write_bytes(content)
    return list(files)


def _draw(layout: FigureLayout, runs: Mapping[str, Run]) -> dict[str, bytes]:
    summaries = {name: read_metrics(run)["held_out"] for name, run in runs.items()}
    if layout.kind == "roc":
        curves = {name: (summaries[name], read_predictions(run)[HELD_OUT]) for name, run in runs.items()}
        return print_files(comparison_figures.roc_curves, curves)
    repeated = all(run.plan.config.runs > 1 for run in runs.values())
    return print_files(comparison_figures.error_bars, summaries, "", "sd" if repeated else "interval")
