"""How often the intervals, the test of a difference and the control are wrong, in studies whose truth is known.

Run it with ``python -m benchmarks.validity``.
"""

import itertools
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import click
import numpy as np
import pandas as pd
from scipy.special import ndtri

from benchmarks.studies import DESIGNS, draw_features, draw_study, train, truth
from cxrprep.train.evaluation.bootstrap import resample
from cxrprep.train.evaluation.intervals import ALPHA, Resampled, difference, estimate
from cxrprep.train.evaluation.predictions import Predictions
from cxrprep.train.evaluation.tables import MISSING, Table
from cxrprep.train.runs.controls import control_verdict

PATIENTS = (18, 200)
ACCURACIES = (0.5, 0.8, 0.98)
"""Of the best possible classifier."""

RESAMPLES = 200
"""Fewer than a run has, to save time. That makes the variances noisier, and the errors if anything more frequent."""

_TESTED = ("top1_accuracy", "balanced_accuracy", "auc", "class_sensitivity")

Setting = tuple[str, int, float]
"""A design, the number of patients that are scored, and the best possible accuracy."""


def trial(setting: Setting, prevalence: float, rng: np.random.Generator) -> pd.Series:
    """Train a model, an equally good one, a weaker one and one on permuted labels. Return what was said of them."""
    design, patients, accuracy = setting
    study, separation = draw_study(design, patients, prevalence, rng), 2 * ndtri(accuracy)
    (first, models), (equal, _), (weaker, _), (permuted, _) = (
        train(study, draw_features(study, labels, apart, rng), rng)
        for labels, apart in (
            (study.labels, separation),
            (study.labels, separation),
            (study.labels, separation / 2),
            (rng.permutation(study.labels), separation),
        )
    )
    ours, theirs, worse, control = map(_measures, (first, equal, weaker, permuted))
    said = {
        ("leak", ""): float(control_verdict(estimate(control["balanced_accuracy"]), 0.5) == "above chance")
    }
    for name, value in truth(study, models, separation).items():
        found = estimate(ours[name])
        low, high = found["interval"]
        said["covered", name], said["width", name] = low <= value <= high, high - low
        said["error", name] = found["value"] - value
    for name in _TESTED:
        said["false", name] = difference(ours[name], theirs[name])["p"] < ALPHA
    lead = difference(ours["top1_accuracy"], worse["top1_accuracy"])
    said |= {("power", ""): lead["p"] < ALPHA and lead["value"] > 0, ("lead", ""): lead["value"]}
    return pd.Series(said, dtype=float).sort_index()


def simulate(setting: Setting, trials: int, seed: int) -> dict[str, float]:
    """Return the rates over some trials, in which a half and a third of the patients are positive in turn."""
    design, patients, accuracy = setting
    rng = np.random.default_rng([seed, DESIGNS.index(design), patients, round(100 * accuracy)])
    said = pd.DataFrame([trial(setting, 1 / (2 + n % 2), rng) for n in range(trials)])
    rates, leads = said.mean(), said["lead"]
    return {
        "False differences": rates["false"].max(),
        "Leaks cried": rates["leak", ""],
        "Accuracy covered": rates["covered", "top1_accuracy"],
        "Worst covered": rates["covered"].min(),
        "Width": rates["width", "top1_accuracy"],
        "Least width": np.ptp(said["error", "top1_accuracy"].quantile([ALPHA / 2, 1 - ALPHA / 2])),
        "Power": rates["power", ""] if accuracy > 0.5 else np.nan,
        "Most power": (leads > ndtri(1 - ALPHA / 2) * leads.std()).mean() if accuracy > 0.5 else np.nan,
    }


def _measures(predictions: Predictions) -> dict[str, Resampled]:
    """Return the measures, those by class for the positive one."""
    return {
        name: each.of_class(1) if name.startswith("class_") else each
        for name, each in resample(predictions, RESAMPLES).items()
    }


@click.command()
@click.option("--trials", default=400, show_default=True, help="Studies for each row.")
@click.option("--seed", default=1, show_default=True)
def main(trials: int, seed: int) -> None:
    """Print the rates for each design, size and signal as a Markdown table."""
    settings = list(itertools.product(DESIGNS, PATIENTS, ACCURACIES))
    with ProcessPoolExecutor() as pool:
        results = list(pool.map(partial(simulate, trials=trials, seed=seed), settings))
    rows = [
        [design, str(patients), f"{100 * accuracy:.0f}"]
        + [MISSING if np.isnan(rate) else f"{100 * rate:.1f}" for rate in rates.values()]
        for (design, patients, accuracy), rates in zip(settings, results, strict=True)
    ]
    header = ["Design", "Patients", "Accuracy", *results[0]]
    click.echo(Table(f"{trials} studies for each row (%)", header, rows).markdown())


if __name__ == "__main__":
    main()
