"""Made-up studies whose truth is known: synthetic patients, and a classifier that is really trained on them.

A patient has one or more images, and half of a feature's variance is the patient's own. Each source shifts the
features. The classifier is linear and the features are normal, so its score on endless new patients has a formula.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, ndtr, ndtri

from cxrprep.train.evaluation.measures import BINS, Values, confidence_bins, two_class
from cxrprep.train.evaluation.predictions import Predictions

DESIGNS = (
    "Cross-validation",
    "Three repeats of it",
    "One given split",
    "External set",
    "Leaving a source out",
)
FOLDS, REPEATS, SOURCES, FEATURES = 5, 3, 3, 8

_SHIFTS = 0.3 * np.eye(SOURCES, FEATURES, k=1)
_DIRECTION = np.eye(FEATURES)[0]
_QUANTILES = ndtri((np.arange(200) + 0.5) / 200)

Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Member:
    """The patients that one model is trained on, and those that it scores."""

    repeat: int
    fold: int
    training: NDArray[np.bool_]
    test: NDArray[np.bool_]


@dataclass(frozen=True)
class Study:
    """Patients, their images and their splits."""

    design: str
    labels: Integers
    sources: Integers
    patient: Integers
    """Of each image."""
    members: list[Member]


def draw_study(design: str, patients: int, prevalence: float, rng: np.random.Generator) -> Study:
    """Return a study that scores so many patients. A given split and an external set train on as many again."""
    apart = design in ("One given split", "External set")
    labels = np.tile(np.arange(patients) < round(prevalence * patients), 1 + apart).astype(np.int64)
    sources, scored = np.arange(len(labels)) % SOURCES, np.arange(len(labels)) < patients
    members = []
    for repeat in range(REPEATS if design in ("Three repeats of it", "One given split") else 1):
        folds = (
            np.argsort(np.lexsort((rng.random(len(labels)), labels, scored))) % FOLDS
        )  # Stratified by class.
        if design == "One given split":
            members.append(Member(repeat, 0, ~scored, scored))
        elif design == "External set":
            members += [Member(repeat, fold, ~scored & (folds != fold), scored) for fold in range(FOLDS)]
        else:
            folds = sources if design == "Leaving a source out" else folds
            members += [Member(repeat, fold, folds != fold, folds == fold) for fold in range(folds.max() + 1)]
    patient = np.repeat(np.arange(len(labels)), 1 + rng.poisson(1.5, len(labels)))
    return Study(design, labels, sources, patient, members)


def draw_features(study: Study, labels: Integers, separation: float, rng: np.random.Generator) -> Values:
    """Return each image's features, with the means of the patients' ``labels`` so many deviations apart."""
    own = _means(labels, study.sources, separation) + rng.normal(0, 0.5**0.5, (len(labels), FEATURES))
    return own[study.patient] + rng.normal(0, 0.5**0.5, (len(study.patient), FEATURES))


def train(study: Study, features: Values, rng: np.random.Generator) -> tuple[Predictions, Values]:
    """Fit each member's nearest-mean classifier. Return the predictions, and each member's weights and intercept."""
    labels, models, rows = study.labels[study.patient], [], []
    for member in study.members:
        # Random weights on the images stand for a network's seed.
        emphasis = rng.exponential(size=len(labels)) * member.training[study.patient]
        negative, positive = (np.average(features, 0, emphasis * (labels == c)) for c in (0, 1))
        weights = positive - negative
        models.append(np.r_[weights, -weights @ (positive + negative) / 2])
        rows.append(np.flatnonzero(member.test[study.patient]))
    scores = expit(
        np.concatenate([features[at] @ m[:-1] + m[-1] for at, m in zip(rows, models, strict=True)])
    )
    repeat, fold = np.repeat([(m.repeat, m.fold) for m in study.members], list(map(len, rows)), axis=0).T
    scored = np.concatenate(rows)
    predictions = Predictions(
        classes=("normal", "covid19"),
        labels=labels[scored],
        scores=np.c_[1 - scores, scores],
        rows=scored,
        groups=study.patient[scored],
        sources=study.sources[study.patient[scored]],
        repeat=repeat,
        fold=fold,
        external=study.design == "External set",
    )
    return predictions, np.array(models)


def truth(study: Study, models: Values, separation: float) -> dict[str, float]:
    """Return what the trained members score on endless new patients, each of the sources that it was tested on."""
    replicates: dict[int, list[tuple[float, ...]]] = {}
    for index, (member, model) in enumerate(zip(study.members, models, strict=True)):
        sources = [member.fold] if study.design == "Leaving a source out" else range(SOURCES)
        replicates.setdefault(index if study.design == "External set" else member.repeat, []).extend(
            (
                label,
                (study.labels[member.test] == label).sum() / len(sources),
                _means(label, source, separation) @ model[:-1] + model[-1],
                np.linalg.norm(model[:-1]),
            )
            for label in (0, 1)
            for source in sources
        )
    each = [_measures(*np.array(cells).T) for cells in replicates.values()]
    return {name: float(np.mean([measures[name] for measures in each])) for name in each[0]}


def _means(labels: Integers | int, sources: Integers | int, separation: float) -> Values:
    return np.multiply.outer(labels, separation * _DIRECTION) + _SHIFTS[sources]


def _measures(label: Values, share: Values, mean: Values, deviation: Values) -> dict[str, Values]:
    """Return the measures of a mixture of normal logits, in which each part has one label."""
    share, on, off = share / share.sum(), label == 1, label == 0
    called = share * ndtr(mean / deviation)
    missed = share - called
    binary = two_class(called[on].sum(), missed[on].sum(), called[off].sum(), missed[off].sum())
    ordered = ndtr(np.subtract.outer(mean[on], mean[off]) / np.hypot.outer(deviation[on], deviation[off]))
    scores = expit(mean[:, np.newaxis] + deviation[:, np.newaxis] * _QUANTILES)
    confidence, right = np.maximum(scores, 1 - scores), (scores > 0.5) == on[:, np.newaxis]
    gaps = share[:, np.newaxis] * (confidence - right) / len(_QUANTILES)
    return {
        "top1_accuracy": binary["accuracy"],
        "balanced_accuracy": (binary["sensitivity"] + binary["specificity"]) / 2,
        "auc": share[on] @ ordered @ share[off] / (share[on].sum() * share[off].sum()),
        "brier": share @ (2 * (scores - label[:, np.newaxis]) ** 2).mean(axis=1),
        "ece": np.abs(np.bincount(confidence_bins(confidence).ravel(), gaps.ravel(), BINS)).sum(),
        **{
            f"class_{name}": binary[name] for name in ("sensitivity", "specificity", "precision", "f1", "mcc")
        },
    }
