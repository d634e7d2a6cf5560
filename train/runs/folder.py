"""A run's folder. Jobs share it without locks: each file appears whole, and each fold has its own folder."""

import json
import shutil
import zipfile
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import tomli_w
from numpy.typing import NDArray

from cxrprep.cache.commands import flags
from cxrprep.cache.files import partial_beside, read_sealed, replacing, write_sealed
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.tables import write_csv
from cxrprep.train.runs.config import FORMAT, Config, require_format
from cxrprep.train.runs.plan import ROLES, Plan

PLAN = "plan/plan.json.gz"
CONFIG, PREDICTIONS, METRICS, REPORT = "config.toml", "predictions.csv", "metrics.json", "report.html"
SCORES, TRAINING = "scores.npz", "training.json"
"""In a fold's folder. The scores are written last, so they mark the fold as finished."""


class Run:
    """A plan, and what has been trained of it."""

    def __init__(self, path: Path, plan: Plan) -> None:
        self.path = path
        self.plan = plan

    @classmethod
    def open(cls, path: Path) -> Self:
        """Open a run's folder."""
        if not (path / PLAN).is_file():
            inside = sorted(str(plan.parent.parent) for plan in path.glob(f"*/{PLAN}"))
            hint = (
                f"These are: {', '.join(inside)}."
                if inside
                else "Give the folder that `cxrtrain run` printed."
            )
            raise InputError(f"{path} is not a run's folder. {hint}")
        fields = read_sealed(path / PLAN)
        require_format(fields["format"], path)
        return cls(path, Plan.from_json(fields))

    @classmethod
    def claim(cls, path: Path, plan: Plan) -> Self:
        """Start ``plan`` in a folder, or go on with it there. A folder that holds any other run is refused."""
        if not (path / PLAN).exists():
            _publish(path, plan)
        held = cls.open(path).plan.identity
        if differences := [
            name for name in held | plan.identity if held.get(name) != plan.identity.get(name)
        ]:
            # The splits follow from the rest, and another model has other settings: name the cause only.
            causes = ["model"] if "model" in differences else [d for d in differences if d != "the splits"]
            details = [_difference(name, held, plan.identity) for name in causes or differences]
            raise InputError(
                f"{path} holds a different run, which is left as it is. They differ in {'; '.join(details)}.\n"
                "Give another --out, or give none to get a folder named after this configuration."
            )
        if not (path / CONFIG).exists():
            write_text(path / CONFIG, config_text(plan.config))
        return cls(path, plan)

    def withdraw_if_empty(self) -> None:
        """Free the folder for a corrected command, if the first fold saved nothing and no other has begun."""
        first, *others = (self.folder(*model) for model in self.plan.models)
        if not any(path.is_file() for path in first.rglob("*")) and not any(
            other.exists() for other in others
        ):
            (self.path / CONFIG).unlink(missing_ok=True)
            for folder in (first.parent, (self.path / PLAN).parent):
                shutil.rmtree(folder, ignore_errors=True)

    def folder(self, run: int, fold: int) -> Path:
        """Return the folder of one fold's checkpoints, weights and scores."""
        return self.path / f"run-{run}" / f"fold-{fold}"

    def finished(self, run: int, fold: int) -> bool:
        """Whether a fold is trained and scored."""
        return (self.folder(run, fold) / SCORES).exists()

    def waiting(self) -> list[int]:
        """Return the folds that are unfinished in any run."""
        return sorted({fold for run, fold in self.plan.models if not self.finished(run, fold)})

    def models(self, fold: int | None = None) -> list[tuple[int, int]]:
        """Return each (run, fold), or those of one fold."""
        if fold is not None and not 0 <= fold < (folds := self.plan.roles.shape[1]):
            raise InputError(f"--fold counts from 0, so it must be from 0 to {folds - 1}; got {fold}.")
        return [model for model in self.plan.models if fold in (None, model[1])]

    def require_finished(self, fold: int | None = None) -> None:
        """Raise unless every fold, or this one, is trained."""
        if waiting := [each for each in self.waiting() if fold in (None, each)]:
            options = {"config": self.path / CONFIG, "cache": self.plan.cache, "out": self.path}
            raise InputError(
                f"{self.path} is unfinished: fold {', '.join(map(str, waiting))} is still to train.\n"
                f"Finish it with: cxrtrain run {flags(options)}"
            )

    def finish(self, run: int, fold: int, training: Mapping[str, Any], scores: Mapping[str, Any]) -> None:
        """Record how a fold was trained, and its model's and the shortcuts' answers on `Plan.scored`."""
        write_json(self.folder(run, fold) / TRAINING, training)
        with replacing(self.folder(run, fold) / SCORES) as partial, partial.open("wb") as file:
            np.savez(file, **scores)

    def training(self, run: int, fold: int) -> dict[str, Any]:
        """Return a finished fold's ``model``, ``device``, ``seconds`` and ``history``."""
        return json.loads((self.folder(run, fold) / TRAINING).read_bytes())

    def scores(self, run: int, fold: int) -> dict[str, NDArray[Any]]:
        """Return the scores that `finish` was given."""
        path = self.folder(run, fold) / SCORES
        try:
            with path.open("rb") as file:
                return dict(np.load(file))
        except (zipfile.BadZipFile, ValueError, EOFError) as error:
            raise InputError(
                f"{path} is damaged. Delete it, and run the same `cxrtrain run` again."
            ) from error


def config_text(config: Config) -> str:
    """Return a configuration as TOML, without what is empty."""
    values = {name: value for name, value in asdict(config).items() if value not in ("", (), {})}
    return f"# Repeat this run with: cxrtrain run --config {CONFIG}\n{tomli_w.dumps({'format': FORMAT, **values})}"


def write_text(path: Path, text: str) -> None:
    """Replace a file in one step."""
    with replacing(path) as partial:
        partial.write_bytes(text.encode())


def write_json(path: Path, value: Any) -> None:
    """Replace a JSON file in one step."""
    write_text(path, json.dumps(value, indent=1, default=float) + "\n")


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Replace a CSV file in one step."""
    with replacing(path) as partial:
        write_csv(table, partial)


def _publish(path: Path, plan: Plan) -> None:
    """Put the plan in place unless another job has: a folder cannot be renamed over one that holds files."""
    target = (path / PLAN).parent
    strangers = [name for name in (CONFIG, PREDICTIONS, METRICS, REPORT, "run-0") if (path / name).exists()]
    if strangers and not target.exists():
        raise InputError(
            f"{path} is not a run's folder, and holds {', '.join(strangers)}. Give another --out."
        )
    partial = partial_beside(target)
    try:
        write_sealed(partial / Path(PLAN).name, {"format": FORMAT, **plan.to_json()})
        write_table(partial / "manifest.csv", plan.images)
        write_table(partial / "splits.csv", _splits_table(plan))
        try:
            partial.rename(target)
        except OSError:
            if not (path / PLAN).exists():
                raise
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _splits_table(plan: Plan) -> pd.DataFrame:
    runs, _, count = plan.roles.shape
    roles = {
        f"run{run}_fold{fold}" if runs > 1 else f"fold{fold}": np.array(ROLES, object)[plan.roles[run, fold]]
        for run, fold in plan.models
    }
    return pd.concat([plan.images[["id", "dataset"]][:count], pd.DataFrame(roles)], axis=1)


def _difference(name: str, held: Mapping[str, Any], asked: Mapping[str, Any]) -> str:
    if name.startswith("the "):
        return name
    return f"{name.removeprefix('settings.')} ({held.get(name)} there, {asked.get(name)} here)"
