"""A multi-label run of CheXpert's size, apart from training: its folds, and its scores with their intervals."""

import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn import metrics

from benchmarks.commands import run_command
from benchmarks.timing import Result
from cxrprep.manifests.columns import FINDINGS
from cxrprep.manifests.findings import CELLS
from cxrprep.train.evaluation.bootstrap import resamples_for
from cxrprep.train.evaluation.finding_summary import summarise_findings
from cxrprep.train.evaluation.predictions import Predictions
from cxrprep.train.evaluation.summary import SHORTCUTS
from cxrprep.train.runs.folder import Run
from cxrprep.train.runs.plan import HELD_OUT
from cxrprep.train.runs.predictions import read_predictions
from tests.caches import write_dataset

TARGET = "under 60 s and 4 GB for 220,000"


def like_chexpert(cache: Path, rows: int, rng: np.random.Generator) -> None:
    """3.4 images a patient, and findings from common to rare, of which some labels are uncertain or unstated."""
    shares = zip(FINDINGS, np.geomspace(0.4, 0.0005, len(FINDINGS)), strict=True)
    manifest = {
        "patient_id": np.repeat(np.arange(rows), rng.geometric(0.3, rows))[:rows],
        "view": rng.choice(["ap", "pa"], rows),
        **{name: rng.choice(CELLS, rows, p=[0.3, 0.7 - 1.2 * p, 0.2 * p, p]) for name, p in shares},
    }
    write_dataset(cache, "large", manifest, {"pzm": np.zeros((rows, 4), np.float32)})


def command(work: str, *arguments: object) -> Result:
    took = run_command("cxrtrain", *arguments, watch_memory=True)
    return Result(
        work=work, seconds=took.seconds, target=TARGET, note=f"{took.own_peak_bytes / 1e9:.2f} GB resident"
    )


def scikit_learn(p: Predictions) -> tuple[float, float]:
    """Return the mean AUC and average precision, of the model alone and with no resampling."""
    columns = [(p.truth[known, c], p.scores[known, c]) for c, known in enumerate(p.known.T)]
    return (
        float(np.mean([metrics.roc_auc_score(*each) for each in columns])),
        float(np.mean([metrics.average_precision_score(*each) for each in columns])),
    )


def with_every_shortcut(p: Predictions, rng: np.random.Generator) -> Result:
    """The cache has no pictures to guess from, so random scores stand in for those guesses: they cost the most."""
    guesses = {name: rng.random(p.scores.shape, np.float32) for name in SHORTCUTS if name != "chance"}
    p = replace(p, shortcuts=guesses)
    tracemalloc.start()
    start = time.process_time()
    overall = summarise_findings(p)["overall"]
    middle, peak = time.process_time(), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    expected = scikit_learn(p)
    once = time.process_time() - middle
    error = np.abs(
        np.subtract([overall[name]["value"] for name in ("auc", "average_precision")], expected)
    ).max()
    return Result(
        work=f"The measures alone, beside all {len(guesses)} shortcuts, with {resamples_for(p)} resamples",
        seconds=middle - start,
        baseline="scikit-learn, the model's AUC and average precision only, scaled from one resample",
        baseline_seconds=once * resamples_for(p),
        target=TARGET,
        note=f"{peak / 1e9:.2f} GB allocated; the means are within {error:.0e} of scikit-learn's",
    )


def run(quick: bool) -> Iterator[Result]:
    rows, rng = 20_000 if quick else 220_000, np.random.default_rng(0)
    size = f"{rows:,} images and {len(FINDINGS)} findings"
    with tempfile.TemporaryDirectory() as scratch:
        cache, folds, theirs, out = (Path(scratch, name) for name in ("cache", "folds", "theirs.csv", "run"))
        like_chexpert(cache, rows, rng)
        data = ("--dataset=large", "--cache", cache)
        yield command(
            f"cxrtrain run --dry-run: five folds of {size}", "run", *data, "--dry-run", "--out", folds
        )

        table = pd.read_csv(folds / "folds.csv")
        logits = 1.5 * (table[list(FINDINGS)] == 1) + rng.normal(-2, 1, (len(table), len(FINDINGS)))
        table[["id", "fold"]].join(expit(logits).add_prefix("p_")).to_csv(
            theirs, index=False, float_format="%.7f"
        )
        yield command(
            "cxrtrain score: read, plan, guess, score and report", "score", theirs, *data, "--out", out
        )
        yield command(f"cxrtrain evaluate: {size}", "evaluate", out)
        asked = ("--specificity=0.9", "--recalibrate", "--by=view")
        yield command("The same with thresholds, a recalibration and two subgroups", "evaluate", out, *asked)
        yield with_every_shortcut(read_predictions(Run.open(out))[HELD_OUT], rng)
