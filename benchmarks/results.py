"""The commands that score, compare and write up finished runs, start-up included, on few images and on many."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.commands import command_row, run_command
from benchmarks.timing import Result
from tests.train.runs.small import moments, trained


def run(quick: bool) -> Iterator[Result]:
    for images in (1_000,) if quick else (1_000, 250_000):
        with tempfile.TemporaryDirectory() as scratch:
            prepare(Path(scratch), images)
            for work, command in commands(Path(scratch)).items():
                yield command_row(f"{work}, {images:,} images", *command)


def prepare(folder: Path, images: int) -> None:
    """Cache two synthetic datasets of this size, train five folds on one, and write another program's scores."""
    rng = np.random.default_rng(images)
    for name in ("own", "other"):
        traits = {"sex": ["F", "M"], "age": range(18, 95), "site": [f"site-{n}" for n in range(12)]}
        columns = {trait: rng.choice(values, images // 2).repeat(2) for trait, values in traits.items()}
        moments(folder / "cache", name, images // 2, signal=2, source=name, **columns)
    trained(folder / "cache", folder / "run", folds=5, datasets=["own"])
    run_command("cxrtrain", "evaluate", folder / "run")
    table = pd.read_csv(folder / "run/predictions.csv")
    scores = table.filter(like="p_") * rng.lognormal(size=(images, 3))
    table[["id", "fold"]].join(scores.div(scores.sum(axis=1), axis=0)).to_csv(
        folder / "theirs.csv", index=False
    )


def commands(folder: Path) -> dict[str, tuple[object, ...]]:
    """Return each command by its name. Later ones use what earlier ones wrote."""
    ours, theirs, cache = folder / "run", folder / "theirs", f"--cache={folder / 'cache'}"
    train = ("cxrtrain", "run", "--dataset=own", cache, "--model=moments-logistic")
    python = ("python", "-c")
    opened = f"from cxrprep.cache import open_dataset; data = open_dataset({str(folder / 'cache')!r}, 'own')"
    loaded = f"from cxrprep.train import load_run; run = load_run({str(ours)!r})"
    return {
        "run --dry-run": (*train, "--dry-run", f"--out={folder / 'folds'}"),
        "run --final, of a run whose folds are trained": (*train, "--final", f"--out={ours}"),
        "score": ("cxrtrain", "score", folder / "theirs.csv", "--dataset=own", cache, f"--out={theirs}"),
        "evaluate": ("cxrtrain", "evaluate", ours),
        "compare": ("cxrtrain", "compare", ours, theirs),
        "evaluate --specificity": ("cxrtrain", "evaluate", ours, "--specificity=0.95"),
        "The same with --by sex, age and site": (
            "cxrtrain",
            "evaluate",
            ours,
            "--by=sex",
            "--by=age",
            "--by=site",
        ),
        "report --paper, of both runs": ("cxrtrain", "report", ours, theirs, f"--paper={folder / 'paper'}"),
        "test, with those thresholds and subgroups": ("cxrtrain", "test", ours, "--dataset=other"),
        "pack to Zarr": ("cxrprep", "pack", "own", cache, f"--out={folder / 'pack.zarr'}"),
        "load_run": (*python, loaded),
        "The same, and predict every row": (
            *python,
            f"{loaded}; {opened}; run.predict({{'pzm': data['pzm']}})",
        ),
        "torch_dataset, and every item": (*python, f"{opened}; list(data.torch_dataset('pzm'))"),
    }
