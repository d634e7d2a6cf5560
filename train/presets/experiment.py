"""Trains what is missing of a preset, and sets the results beside the published ones."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cxrprep.cache import ownership
from cxrprep.cache.layout import cache_path
from cxrprep.cache.outputs import PRESET
from cxrprep.manifests.errors import InputError
from cxrprep.train.fitting import distributed
from cxrprep.train.presets.paper_figures import FIGURES, write_figures
from cxrprep.train.presets.paper_tables import PaperTables, make_tables
from cxrprep.train.presets.preset import Preset, file_name, read_preset
from cxrprep.train.presets.row_settings import backbone_of
from cxrprep.train.runs.claiming import default_folder
from cxrprep.train.runs.folder import Run
from cxrprep.train.runs.options import config_values
from cxrprep.train.runs.own_models import Code, is_code, reporting_failures
from cxrprep.train.runs.planning import Prepared, prepare
from cxrprep.train.runs.training import Watcher
from cxrprep.train.workflow import execute_plan, join_processes


@distributed.noting_failure()
def run_preset(
    preset: str | os.PathLike[str],
    cache: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    *,
    config: str | os.PathLike[str] | None = None,
    models: Code | Sequence[Code] = (),
    device: str = "auto",
    fold: int | None = None,
    watcher: Watcher | None = None,
    **options: Any,
) -> PaperTables | None:
    """Train what is missing of an experiment and write its tables and figures, as ``cxrtrain run --preset`` does.

    Every row's data, settings and starting weights are checked before any row is trained.

    Parameters
    ----------
    preset : str or path-like
        One of ours, such as ``"pa-vit-xray"``, or a TOML file.
    cache : path-like, optional
        The cache, or a pack. By default ``$CXRPREP_CACHE``, else ``cxr-cache``.
    out : path-like, optional
        Gets a run folder for each row, the tables and the figures. The default is ``runs/PRESET``.
    config : path-like, optional
        A TOML file of options for every row. The other options win over it.
    models : str, callable or sequence of them, optional
        Only the rows with these names or models. Your own model, as `Config` takes it, is a row besides those.
    device : {"auto", "cpu", "cuda"}
        Where to train; ``auto`` takes a GPU if there is one.
    fold : int, optional
        Train this fold only, from 0. Such jobs can share one folder.
    watcher : Watcher, optional
        Is called with each `Step` of training, and its ``say`` with each message. By default nothing is shown.
    **options
        Those of ``cxrtrain run``, as `train` takes them, for every row. Settings go to the models that have them,
        and those in a table such as ``{"densenet121": {"weights": "chexpert.safetensors"}}`` to the rows of that name,
        model or backbone.

    Returns
    -------
    PaperTables or None
        The ``tables``, their ``cells`` and ``notes``, and each row's run in ``folders``; ``markdown()`` gives what
        the command prints. It is None while a fold is still to train, and for all but torchrun's first process.

    Raises
    ------
    InputError
        If the preset, an option or a row's weights cannot be used, or ``out`` holds something else.
    CacheError
        If a feature that a row reads is not built for every image.

    Examples
    --------
    >>> results = run_preset("dssae-tuned", models="pixels-logistic", dataset="demo", folds=2)
    >>> list(results.folders)
    ['pixels-logistic']
    """
    experiment, only = _choose_rows(read_preset(os.fspath(preset)), options.pop("model", models))
    options = config_values(config, options)
    out = Path(out or Path("runs", experiment.name))
    ownership.require_free(out, PRESET)
    place, watcher = join_processes(device, watcher)
    configs = experiment.configs(options, only)
    # Every row is planned first, so that a missing feature is found now and not hours from now.
    waiting = {name: prepare(row, cache_path(cache), place) for name, row in configs.items()}
    if any(each.plan.config.multi_label for each in waiting.values()):
        raise InputError(
            "A preset's tables and figures are of classes, and this data has several findings. Choose one with "
            "--finding NAME; or make a run for each model, and give them to `cxrtrain report --paper`."
        )
    folders = {name: default_folder(each.plan, out, file_name(name)) for name, each in waiting.items()}
    _check_weights(waiting, folders)
    ownership.claim(out, PRESET)
    runs: dict[str, Run] = {}
    for number, name in enumerate(folders, 1):
        watcher.say(f"\n{name} ({number} of {len(folders)})")
        if run := execute_plan(waiting.pop(name), folders[name], fold, watcher):  # Popping frees its memory.
            runs[name] = run
    if not runs or any(run.waiting() for run in runs.values()):
        watcher.say("The tables come when every fold is trained.")
        return None
    tables = make_tables(experiment, options, runs)
    tables.write(out)
    watcher.say(f"\nTables: {out}/tables.md, .csv and .tex")
    if write_figures(experiment, runs, out):
        watcher.say(f"Figures: {out / FIGURES}")
    return tables


def _choose_rows(preset: Preset, models: Code | Sequence[Code]) -> tuple[Preset, list[str]]:
    """Return the preset with any code of the user's in it, and the rows to run; none means all."""
    given = [models] if isinstance(models, str) or callable(models) else models
    picked, own = [str(model) for model in given if not is_code(model)], []
    for code in filter(is_code, given):
        preset, names = preset.with_code(code)
        own += names
    return preset, picked and [*picked, *own]


def _check_weights(rows: Mapping[str, Prepared], folders: Mapping[str, Path]) -> None:
    """Load the starting weights of each row that has something left to train."""
    configs = [prepared.plan.config for prepared in rows.values() if prepared.code is None]
    backbones = {backbone_of(config.model, config.settings) for config in configs} - {""}
    for name, prepared in rows.items():
        try:
            if Run(folders[name], prepared.plan).waiting():
                with reporting_failures(prepared.plan.config.model):
                    prepared.learner.check_weights(len(prepared.plan.classes), prepared.inputs)
        except InputError as error:
            advice = f"\nFor one of {', '.join(sorted(backbones))} alone, give --set BACKBONE.weights=FILE."
            raise InputError(f"Row {name}: {error}{advice * (len(backbones) > 1)}") from error
