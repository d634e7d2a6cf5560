"""Resamples patients, because one patient's images are not independent. `intervals` takes it from there."""

import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from cxrprep.manifests.cores import usable_cores
from cxrprep.train.evaluation.finding_measures import scorer_of
from cxrprep.train.evaluation.intervals import ALPHA, SHARED_TRAINING, Resampled
from cxrprep.train.evaluation.measures import Measures, Values, defined_mean, ratio
from cxrprep.train.evaluation.predictions import Predictions, renumber

Result = TypeVar("Result")

RESAMPLES = 1000
FEWEST_RESAMPLES = 200
"""They give only a variance, whose root is then known to 5%."""
_RESAMPLED_ROWS = 20_000_000
"""Rows of findings times resamples, beyond which fewer resamples are drawn."""
_BLOCK = 4_000_000
"""Rows times resamples that are scored at once, which bounds a thread's memory."""
_MOST_THREADS = 4
"""One thread makes all the draws, and could not feed more."""


def resamples_for(predictions: Predictions) -> int:
    """Return how many resamples to draw. Each finding ranks the rows once for the model and once a shortcut."""
    if not predictions.multi_label:
        return RESAMPLES
    return int(np.clip(_RESAMPLED_ROWS // len(predictions.rows), FEWEST_RESAMPLES, RESAMPLES))


def patient_weights(patients: int, resamples: int, block: int, seed: int) -> Iterator[NDArray[np.float32]]:
    """Yield how often each patient is drawn in each resample, in blocks of (patients, at most ``block``)."""
    rng = np.random.default_rng(seed)
    for start in range(0, resamples, block):
        draws = rng.integers(patients, size=(min(block, resamples - start), patients))
        counts = np.empty(draws.shape, dtype=np.uint8)
        for row, drawn in zip(counts, draws, strict=True):
            row[:] = np.bincount(drawn, minlength=patients)
        yield np.ascontiguousarray(counts.T).astype(np.float32)


def resample(
    predictions: Predictions, resamples: int | None = None, *, auc: bool = True
) -> dict[str, Resampled]:
    """Return each measure of `scorer_of`, for `intervals.estimate` and `intervals.difference`.

    The draws depend on the number of patients alone, so two models' resamples of the same images are paired.
    Without ``auc`` the classes' AUCs, which take longer than all the rest, are NaN.
    """
    scorer = scorer_of(predictions, predictions.replicate, auc=auc)

    def means(weights: Values) -> Measures:
        return {name: defined_mean(each, 0) for name, each in scorer(weights).items() if name != "confusion"}

    blocks = _in_blocks(means, predictions, scorer.group_count, resamples or resamples_for(predictions))
    resampled = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    once, shared = scorer.once(), predictions.shared_training
    if predictions.multi_label:
        patients, noise, limits = _patients_of_findings(predictions), 0.0, {}
    else:
        patients = _patients(predictions)
        noise = np.quantile(resampled.pop("ece_noise"), 1 - ALPHA) * np.sqrt(SHARED_TRAINING if shared else 1)
        # Scores that do not sum to 1 can take the Brier score past 2.
        limits = {"class_mcc": (-1.0, 1.0), "brier": (0.0, max(2.0, float(np.ceil(once["brier"].max()))))}
    return {
        name: Resampled(
            replicates=once[name],
            resamples=values,
            patients=patients[name.rpartition(":")[2]],
            shared_training=shared,
            limits=limits.get(name, (0.0, 1.0)),
            noise=float(noise) if name == "ece" else 0.0,
        )
        for name, values in resampled.items()
    }


def resample_share(
    predictions: Predictions, hits: NDArray[np.bool_], among: NDArray[np.bool_], resamples: int = RESAMPLES
) -> Resampled:
    """Return the share of the rows ``among`` that are ``hits``, such as a sensitivity at some threshold.

    It is taken within each replicate, and is paired with every other measure of the same predictions. A last axis on
    both arrays gives several shares for the price of one, which `Resampled.of_class` takes apart.
    """
    groups, replicate = renumber(predictions.groups), predictions.replicate
    replicates, count = replicate.max() + 1, among[0].size
    sides = [chosen.reshape(len(groups), count) for chosen in (hits & among, among)]
    # Rows that count in the same shares are tallied together, which makes one term a row however many shares.
    marks = pd.DataFrame(np.packbits(np.hstack(sides), axis=1))
    kinds = marks.groupby([replicate, *marks], sort=False).ngroup().to_numpy()
    firsts = np.unique(kinds, return_index=True)[1]
    tally = sparse.csc_array((np.ones(len(groups), np.float32), (kinds, groups)))

    def summing(chosen: NDArray[np.bool_]) -> sparse.csc_array:
        kind, share = np.nonzero(chosen[firsts])
        where = (replicate[firsts[kind]] * count + share, kind)
        return sparse.csc_array((np.ones(len(kind), np.float32), where), (replicates * count, len(firsts)))

    top, bottom = map(summing, sides)

    def shares(weights: Values) -> Values:
        sums = tally @ weights
        return np.moveaxis(ratio(top @ sums, bottom @ sums).reshape(replicates, *among.shape[1:], -1), -1, 1)

    return resample_measure(predictions, shares, among, resamples)


def resample_measure(
    predictions: Predictions,
    measure: Callable[[Values], Values],
    among: NDArray[np.bool_],
    resamples: int = RESAMPLES,
) -> Resampled:
    """Return a measure from 0 to 1 that rests on the rows ``among``.

    It maps weights of (patients, weightings) to (replicates, weightings), and then any last axis of ``among``.
    """
    images = _by_patient(predictions, among)
    blocks = _in_blocks(lambda each: defined_mean(measure(each), 0), predictions, len(images), resamples)
    return Resampled(
        replicates=measure(np.ones((len(images), 1)))[:, 0],
        resamples=np.concatenate(blocks),
        patients=_effective(images),
        shared_training=predictions.shared_training,
    )


def _in_blocks(
    measure: Callable[[Values], Result], predictions: Predictions, patients: int, resamples: int
) -> list[Result]:
    """Return ``measure`` of each block of `patient_weights`, in order, from several threads."""
    weights = patient_weights(patients, resamples, max(16, _BLOCK // len(predictions.labels)), seed=0)
    threads, results = min(usable_cores(), _MOST_THREADS), list[Result]()
    with ThreadPoolExecutor(threads) as pool:
        while finished := list(pool.map(measure, itertools.islice(weights, 2 * threads))):
            results += finished
    return results


def _by_patient(predictions: Predictions, among: NDArray[np.bool_]) -> Values:
    """Return how many of the rows ``among`` each patient has."""
    groups = renumber(predictions.groups)
    images = np.zeros((groups.max() + 1, *among.shape[1:]))
    np.add.at(images, groups, among.astype(np.float64))
    return images


def _effective(images: NDArray[Any]) -> Values:
    """Return how many equal patients are worth those with so many ``images`` each, on the first axis (Kish)."""
    return ratio(images.sum(axis=0) ** 2, (images**2).sum(axis=0), 0.0)


def _patients(predictions: Predictions) -> Measures:
    """Return how many patients each measure rests on."""
    groups, classes = renumber(predictions.groups), len(predictions.classes)
    true, predicted = (
        np.bincount(groups * classes + each, minlength=(groups.max() + 1) * classes).reshape(-1, classes)
        for each in (predictions.labels, predictions.predicted)
    )
    images = true.sum(axis=1, keepdims=True)
    everyone, own, others = _effective(images), _effective(true), _effective(images - true)
    # A mean over the classes, or over a class and the rest, is as easily moved as its smallest part.
    overall, both_sides = (own > 0).sum() * own[own > 0].min(), 2 * np.minimum(own, others)
    return {
        **dict.fromkeys(("top1_accuracy", "ovr_accuracy", "brier", "ece"), everyone[0]),
        **dict.fromkeys(("balanced_accuracy", "auc", "f1"), overall),
        **dict.fromkeys(("class_accuracy", "class_ovr_accuracy"), everyone.repeat(classes)),
        **dict.fromkeys(("class_sensitivity", "class_f1", "class_fmi"), own),
        **dict.fromkeys(("class_auc", "class_mcc"), both_sides),
        **{f"class_two_sided_{name}": both_sides for name in ("precision", "sensitivity", "f1")},
        "class_specificity": others,
        "class_precision": _effective(predicted),
    }


def _patients_of_findings(predictions: Predictions) -> Measures:
    """Return what `_patients` does, for the measures of findings."""
    truth, known = predictions.truth, predictions.known
    own, others, stated = (
        _effective(_by_patient(predictions, each)) for each in (truth, known & ~truth, known)
    )
    by_finding = {
        "auc": 2 * np.minimum(own, others),
        "average_precision": np.minimum(own, others),
        "brier": stated,
    }
    scored, patients = by_finding["auc"] > 0, {}
    for name, each in by_finding.items():
        patients[f"class_{name}"] = each
        patients[name] = np.minimum(stated.max(), scored.sum() * each[scored].min(initial=stated.max()))
    return patients
