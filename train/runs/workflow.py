"""A run from start to end: plan it, train what is missing, and gather the results."""

import os
from pathlib import Path

import torch

from cxrprep.train.networks import distributed
from cxrprep.train.runs.config import Config
from cxrprep.train.runs.device import choose_device
from cxrprep.train.runs.folder import METRICS, PREDICTIONS, REPORT, Run
from cxrprep.train.runs.planning import Prepared, prepare
from cxrprep.train.runs.report import write_report
from cxrprep.train.runs.results import evaluate
from cxrprep.train.runs.training import Silent, Watcher, default_folder, train_folds


def train(
    config: Config,
    cache: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    device: str = "auto",
    fold: int | None = None,
    watcher: Watcher | None = None,
) -> Run | None:
    """Train the folds that are missing, or one of them, and gather the results if none is left.

    Under torchrun, every process but the first returns None.
    """
    place, watcher = start(device, watcher)
    prepared = prepare(config, Path(cache), place)
    return carry_out(prepared, Path(out or default_folder(prepared.plan)), place, fold, watcher)


def start(device: str, watcher: Watcher | None) -> tuple[torch.device, Watcher]:
    """Join torchrun's other processes, if there are any. Only the first is watched."""
    place = distributed.start(choose_device(device))
    return place, watcher if watcher and distributed.rank() == 0 else Silent()


def carry_out(
    prepared: Prepared, out: Path, device: torch.device, fold: int | None, watcher: Watcher
) -> Run | None:
    """Do what `train` does, once the plan is made."""
    for line in prepared.chosen:
        watcher.say(line)
    run = train_folds(prepared, out, device, fold, watcher)
    if distributed.rank():
        return None
    if not run.waiting() and not all((out / name).exists() for name in (PREDICTIONS, METRICS, REPORT)):
        evaluate(run)
        write_report(run, prepared.data.cache, device.type)
    return run
