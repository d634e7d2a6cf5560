"""Gives a folder to a plan. Jobs that start together need no lock, as only one can rename its plan into place."""

import contextlib
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd

from cxrprep.cache import ownership
from cxrprep.cache.files import partial_beside, write_json_gz
from cxrprep.cache.outputs import RUN
from cxrprep.manifests.errors import InputError
from cxrprep.train.runs.config import FORMAT, IMPORTED, Config, config_text
from cxrprep.train.runs.curves import EVENTS
from cxrprep.train.runs.folder import CONFIG, PREDICTIONS, REPORT, Run
from cxrprep.train.runs.plan import Plan
from cxrprep.train.runs.writing import PLAN, write_table, write_text

ROLE_NAMES = np.array(["", "train", "val", "test"], object)
"""As ``splits.csv`` spells them."""


def default_folder(plan: Plan, parent: Path = Path("runs"), name: str = "") -> Path:
    """Return a folder that only this configuration, on this data, is given."""
    title = re.sub(r"[^\w.+-]+", "-", plan.config.title.replace(" + ", "+")).strip("-")[:100]
    # A run that was begun under the model's plain name goes on there.
    begun, new = (
        parent / f"{name or f'{short_name(plan.config)}-{model}'}-{plan.key}"
        for model in (plan.config.name, title)
    )
    return begun if begun.exists() else new


def short_name(config: Config) -> str:
    """Return the data's part of a folder's name."""
    finding = [re.sub(r"\W+", "-", config.findings[0])] if len(config.findings) == 1 else []
    return "-".join(["+".join(config.datasets), *finding])[:100]


def claim_folder(path: Path, plan: Plan) -> None:
    """Start ``plan`` in a folder, or go on with it there. One with another run, or the user's files, is refused."""
    ownership.claim(path, RUN)
    if not (path / PLAN).exists():
        _publish(path, plan)
    if differences := _differences(Run.open(path).plan, plan):
        raise InputError(
            f"{path} holds a different run, which is left as it is. They differ in {'; '.join(differences)}.\n"
            "Give another --out, or give none to get a folder named after this configuration."
        )
    # These are written after training, which is too late to find that the user has files there.
    tables = [
        PREDICTIONS,
        *(f"{kind}/{name}.csv" for name in plan.external for kind in ("external", "ensemble")),
    ]
    ownership.require_replaceable(path, RUN, [path / name for name in tables])
    if plan.config.model != IMPORTED and not (path / CONFIG).exists():
        write_text(path / CONFIG, config_text(plan.config))


def release_if_empty(run: Run) -> None:
    """Free the folder for a corrected command, if the first fold saved nothing and no other has begun."""
    first, *others = map(run.folder, run.plan.members)
    files = [path for path in first.rglob("*") if path.is_file()]
    if not all(path.match(EVENTS) for path in files) or any(other.exists() for other in others):
        return
    for curves in files:
        curves.unlink(missing_ok=True)
    for folder in (*sorted(first.rglob("*"), reverse=True), first, first.parent):
        with contextlib.suppress(OSError):
            folder.rmdir()
    own, plan_folder = ownership.own_files(run.path, RUN), (run.path / PLAN).parent
    begun = [path for path in own if path.name == CONFIG or path.parent == plan_folder]
    ownership.delete([*begun, run.path / RUN.marker], plan_folder)


def _publish(path: Path, plan: Plan) -> None:
    """Put the plan in place unless another job has: a folder cannot be renamed over one that holds files."""
    target = (path / PLAN).parent
    ownership.require_replaceable(path, RUN, [path / CONFIG, path / REPORT])
    partial = partial_beside(target)
    try:
        write_json_gz(partial / Path(PLAN).name, {"format": FORMAT, **plan.to_json()})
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
    repeats, _, count = plan.roles.shape
    roles = {
        f"run{repeat}_fold{fold}" if repeats > 1 else f"fold{fold}": ROLE_NAMES[plan.roles[repeat, fold]]
        for repeat, fold in plan.members
    }
    return pd.concat([plan.images[["id", "dataset"]][:count], pd.DataFrame(roles)], axis=1)


def _differences(held: Plan, asked: Plan) -> list[str]:
    there, here = held.identity, asked.identity
    names = [name for name in there | here if there.get(name) != here.get(name)]
    # The splits follow from the rest, and another model has other settings: name the cause only.
    causes = ["model"] if "model" in names else [name for name in names if name != "the splits"]
    return [
        name  # Of a hash, whose values would tell the user nothing.
        if name.startswith("the ")
        else f"{name.removeprefix('settings.')} ({there.get(name)} there, {here.get(name)} here)"
        for name in causes or names
    ]
