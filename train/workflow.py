"""A run from start to end: plan it, train what is missing, and gather the results."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from cxrprep.cache import ownership
from cxrprep.cache.layout import cache_path
from cxrprep.cache.outputs import RUN
from cxrprep.manifests.arguments import PathLike
from cxrprep.train.fitting import distributed
from cxrprep.train.fitting.device import choose_device
from cxrprep.train.inference.gathering import gather
from cxrprep.train.inference.loading import LoadedRun, load_run
from cxrprep.train.inference.testing import finish_added_tests
from cxrprep.train.runs.claiming import default_folder
from cxrprep.train.runs.config import Config
from cxrprep.train.runs.folder import METRICS, PREDICTIONS, REPORT
from cxrprep.train.runs.options import resolve_config
from cxrprep.train.runs.planning import Prepared, prepare
from cxrprep.train.runs.training import Silent, Watcher, train_folds


@distributed.noting_failure()
def train(
    config: Config | PathLike | None = None,
    cache: PathLike | None = None,
    out: PathLike | None = None,
    *,
    device: str = "auto",
    fold: int | None = None,
    watcher: Watcher | None = None,
    **options: Any,
) -> LoadedRun | None:
    """Cross-validate a model from a cache, as ``cxrtrain run`` does.

    Only the folds that are missing are trained. Once none is left, the predictions, the metrics and the report are
    written.

    Parameters
    ----------
    config : Config or path-like, optional
        The model, the data and the splits, or a TOML file of them. The options win over it.
    cache : path-like, optional
        The cache, or a pack. By default ``$CXRPREP_CACHE``, else ``cxr-cache``.
    out : path-like, optional
        The run's folder. The default is ``runs/DATASET-MODEL-HASH``.
    device : {"auto", "cpu", "cuda"}
        Where to train; ``auto`` takes a GPU if there is one.
    fold : int, optional
        Train this fold only, from 0. Such jobs can share one folder, and that of fold 0 trains any final model.
    watcher : Watcher, optional
        Is called with each `Step` of training, and its ``say`` with each message. By default nothing is shown.
    **options
        Those of ``cxrtrain run``, such as ``dataset="mine"``, ``model=make``, ``epochs=4`` or
        ``set={"optimizer": "adam"}``, and the fields of `Config`. For a preset see `run_preset`, and for a dry run
        `write_folds`.

    Returns
    -------
    LoadedRun or None
        The run. Under torchrun, every process but the first gets None.

    Raises
    ------
    InputError
        If the data cannot serve the configuration, or ``out`` holds something else.
    CacheError
        If a feature that the model reads is not built for every image.

    Examples
    --------
    >>> run = train(model="moments-logistic", dataset="demo", folds=2, out="runs/logistic")
    >>> (run.path / "report.html").exists()
    True
    """
    config = resolve_config(config, options)
    if out:  # Planning can take minutes.
        ownership.require_free(Path(out), RUN)
    place, watcher = join_processes(device, watcher)
    prepared = prepare(config, cache_path(cache), place)
    return execute_plan(prepared, Path(out or default_folder(prepared.plan)), fold, watcher)


def join_processes(device: str, watcher: Watcher | None) -> tuple[torch.device, Watcher]:
    """Join torchrun's other processes, if there are any. Only the first is watched."""
    place = distributed.start(choose_device(device))
    return place, watcher if watcher and distributed.rank() == 0 else Silent()


def execute_plan(prepared: Prepared, out: Path, fold: int | None, watcher: Watcher) -> LoadedRun | None:
    """Do what `train` does, once the plan is made."""
    for line in prepared.chosen:
        watcher.say(line)
    run = train_folds(prepared, out, fold, watcher)
    if distributed.rank():
        return None
    if run.waiting() or all((out / name).exists() for name in (PREDICTIONS, METRICS, REPORT)):
        return replace(load_run(out), code=prepared.code)
    finish_added_tests(load_run(out), prepared.learner, prepared.data.cache, watcher.say)
    return gather(out, prepared.data.cache, prepared.learner.device.type, prepared.code)
