"""Tests of the differences between finished runs that share their splits."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from cxrprep.cache.recipes import DIGEST_LENGTH
from cxrprep.manifests.arguments import PathLike, as_list
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.settings import suggest
from cxrprep.train.evaluation.bootstrap import resample
from cxrprep.train.evaluation.classes import headline_measure
from cxrprep.train.evaluation.finding_measures import scorer_of
from cxrprep.train.evaluation.intervals import ALPHA, Json, Resampled, difference, estimate, json_numbers
from cxrprep.train.evaluation.measures import BY_CLASS, OF_FINDING, OVERALL, TITLES
from cxrprep.train.evaluation.paired import holm, paired_t
from cxrprep.train.evaluation.predictions import Predictions
from cxrprep.train.evaluation.summary import SHORTCUTS, strongest
from cxrprep.train.evaluation.tables import MISSING, Table, number, span
from cxrprep.train.runs.folder import Run
from cxrprep.train.runs.plan import HELD_OUT, TEST, UNUSED, Plan
from cxrprep.train.runs.predictions import read_predictions
from cxrprep.train.runs.targets import target_columns

PAPER_TESTS = {"paired_t": "The paper's t-test", "nadeau_bengio": "With Nadeau-Bengio"}
"""Tests over the folds, which are kept for the papers' tables. No conclusion rests on them."""

_LOWER_IS_BETTER = ("brier", "ece")


def compare(
    runs: Sequence[Run | PathLike] | Mapping[str, Run],
    measure: str | None = None,
    test_dataset: str = HELD_OUT,
    *,
    label: str | None = None,
    first_only: bool = False,
    pairs: Sequence[tuple[str, str]] | None = None,
) -> Json:
    """Test whether runs on the same splits differ, with Holm's correction over the pairs.

    Parameters
    ----------
    runs : sequence of Run or path-like, or mapping of str to Run
        Finished runs or their folders, or runs by the names to show.
    measure : str, optional
        By default the runs' headline accuracy, or the sensitivity of ``label``. Findings have ``auc``, the default,
        ``average_precision`` and ``brier``.
    test_dataset : str
        Compare on this external data, and not on the held-out folds.
    label : str, optional
        Compare a measure of this class against the rest.
    first_only : bool
        Test the first run against each other one, and not every pair.
    pairs : sequence of (str, str), optional
        Test just these pairs of names.

    Returns
    -------
    dict
        ``runs`` has each run's estimate. Each of ``pairs`` has a ``difference``, its 95% ``interval``, the ``test``
        with its ``p`` and ``p_holm``, and a ``conclusion``.

    Raises
    ------
    InputError
        If the runs differ in their images, labels or splits, or have no such measure, class or test dataset.

    Examples
    --------
    >>> run = Run.open("runs/demo")
    >>> compare({"one": run, "the same": run})["pairs"][0]["test"]
    {'p': 1.0, 'p_holm': 1.0}
    """
    runs = runs if isinstance(runs, Mapping) else _by_name(as_list(runs))
    if len(runs) < 2:
        raise InputError("Give two or more different runs to compare.")
    first = next(iter(runs))
    if pairs is None:
        pairs = [(a, b) for a, b in itertools.combinations(runs, 2) if a == first or not first_only]
    for name in itertools.chain(*pairs):
        if name not in runs:
            raise InputError(f"There is no run {name!r} to compare. {suggest(name, runs)}")
    sets = _on_the_same_splits(runs, test_dataset)
    if multi_label := sets[first].multi_label:
        measure, label = measure or "auc", label and runs[first].plan.class_named(label)
    measure = measure or ("sensitivity" if label else headline_measure(sets[first].labels))
    _require_measure(measure, label, sets[first])

    key, auc = f"class_{measure}" if label else measure, measure == "auc"
    resampled, folds, shortcuts = {}, {}, {}
    for name, each in sets.items():
        measures = resample(each, auc=auc)
        resampled[name], folds[name] = measures[key], scorer_of(each, each.member, auc=auc).once()[key]
        if label:
            index = each.classes.index(label)
            resampled[name], folds[name] = resampled[name].of_class(index), folds[name][:, index]
            measures = {of: own.of_class(index) for of, own in measures.items() if of.endswith(f":{key}")}
        shortcuts[name] = _strongest_shortcut(measures, key)

    roles = runs[first].plan.roles
    training = ((roles != TEST) & (roles != UNUSED)).sum()
    overlap = (roles == TEST).sum() / training if training else np.nan
    tested: list[Json] = []
    for a, b in pairs:
        found = difference(resampled[a], resampled[b])
        # Where all members score the same images, the spread between them holds no sampling of patients.
        by_fold = folds[a] - folds[b] if sets[first].shared_training else np.empty(0)
        tested.append(
            {
                "first": a,
                "second": b,
                "difference": found["value"],
                "interval": found["interval"],
                "test": {"p": found["p"]},
                "paired_t": dict(zip("tp", json_numbers(paired_t(by_fold)), strict=True)),
                "nadeau_bengio": dict(zip("tp", json_numbers(paired_t(by_fold, overlap)), strict=True)),
            }
        )
    for test in ("test", *PAPER_TESTS):
        for pair, adjusted in zip(
            tested, json_numbers(holm([each[test]["p"] for each in tested])), strict=True
        ):
            pair[test]["p_holm"] = adjusted
    comparison = {
        "measure": measure,
        "class": label,
        **({"multi_label": True} if multi_label else {}),
        "test_dataset": test_dataset,
        "runs": {
            name: estimate(resampled[name])
            | {"folds": json_numbers(folds[name]), "strongest_shortcut": shortcuts[name]}
            for name in runs
        },
        "pairs": tested,
    }
    for pair in tested:
        pair["bootstrap"] = pair["test"]  # The key that the release gave its test over patients.
        pair["conclusion"] = _conclusion(comparison, pair)
    return comparison


def comparison_tables(comparison: Json, *, paper: bool = False) -> list[Table]:
    """Return each run's score, then the tests; with ``paper``, the t-tests over the folds too, where they exist."""
    measure, pairs = comparison["measure"], comparison["pairs"]
    scores = [
        [name, number(measure, each["value"], 2), span(measure, each["interval"])]
        for name, each in comparison["runs"].items()
    ]
    header = ["Run", _title(comparison), "95% interval"]
    if any(shortcuts := [each["strongest_shortcut"] for each in comparison["runs"].values()]):
        header.append("Strongest shortcut")
        for row, best in zip(scores, shortcuts, strict=True):
            row.append(f"{SHORTCUTS[best['name']]}, {number(measure, best['value'])}" if best else MISSING)
    shown = {"test": "p"}
    if paper and any(pair["paired_t"]["p"] is not None for pair in pairs):
        shown |= PAPER_TESTS
    tests = [
        [
            f"{pair['first']} - {pair['second']}",
            number(measure, pair["difference"], 2),
            span(measure, pair["interval"]),
            *(_p_value(pair[test]["p_holm"]) for test in shown),
        ]
        for pair in pairs
    ]
    title, where = _title(comparison), f"on {comparison['test_dataset'] or 'the held-out folds'}"
    corrected = f", with Holm's correction for {len(pairs)} pairs" if len(pairs) > 1 else ""
    return [
        Table(f"Scores {where}", header, scores),
        Table(
            f"{title} {where}: differences and two-sided p-values{corrected}",
            ["Pair", "Difference", "95% interval", *shown.values()],
            tests,
        ),
    ]


def comparison_text(comparison: Json, *, paper: bool = False) -> str:
    """Return the tables and the conclusions, for a terminal."""
    tables = [table.text() for table in comparison_tables(comparison, paper=paper)]
    return "\n\n".join([*tables, "\n".join(pair["conclusion"] for pair in comparison["pairs"])])


def _by_name(runs: Sequence[Run | PathLike]) -> dict[str, Run]:
    folders = [run.path if isinstance(run, Run) else Path(run) for run in runs]
    distinct = len({folder.name for folder in folders}) == len(folders)
    return {folder.name if distinct and folder.name else str(folder): Run.open(folder) for folder in folders}


def _strongest_shortcut(measures: Mapping[str, Resampled], measure: str) -> Json | None:
    """Return the name and score of the strongest shortcut, if any is scored in this measure."""
    scores = {
        name: value
        for name in SHORTCUTS
        if (key := f"{name}:{measure}") in measures
        and (value := estimate(measures[key])["value"]) is not None
    }
    return {"name": name, "value": scores[name]} if (name := strongest(scores)) else None


def _require_measure(measure: str, label: str | None, predictions: Predictions) -> None:
    if predictions.multi_label:
        if measure not in OF_FINDING:
            raise InputError(f"There is no measure {measure!r} of findings. {suggest(measure, OF_FINDING)}")
        return
    if label and label not in (classes := predictions.classes):
        raise InputError(f"The runs have no class {label!r}. {suggest(label, classes)}")
    if label and measure not in BY_CLASS:
        raise InputError(f"There is no measure {measure!r} of one class. {suggest(measure, BY_CLASS)}")
    if not label and measure not in OVERALL:
        advice = "Name its class with --class." if measure in BY_CLASS else suggest(measure, OVERALL)
        raise InputError(f"There is no measure {measure!r} of all classes together. {advice}")


def _title(comparison: Json) -> str:
    measure, label = comparison["measure"], comparison["class"]
    return f"{(BY_CLASS | OF_FINDING)[measure]} for {label}" if label else TITLES[measure]


def _p_value(p: float | None) -> str:
    return MISSING if p is None else f"{max(p, np.finfo(float).tiny):.2g}"


def _conclusion(comparison: Json, pair: Json) -> str:
    measure, title = comparison["measure"], _title(comparison)
    a, b, p = pair["first"], pair["second"], pair["test"]["p_holm"]
    if p is None:
        return f"{title}: there are too few patients of the classes that it needs to compare {a} with {b}."
    corrected = " after Holm's correction" if len(comparison["pairs"]) > 1 else ""
    figures = (
        f"difference {number(measure, pair['difference'])}, 95% interval {span(measure, pair['interval'])}, "
        f"p = {_p_value(p)}{corrected}"
    )
    if p >= ALPHA:
        return f"{title}: these patients do not show whether {a} is better or worse than {b} ({figures})."
    better = (pair["difference"] > 0) != (measure in _LOWER_IS_BETTER)
    return f"{title}: {a} is {'better' if better else 'worse'} than {b} ({figures})."


def _on_the_same_splits(runs: Mapping[str, Run], test_dataset: str) -> dict[str, Predictions]:
    (first, run), *others = runs.items()
    expected = _splits(first, run.plan, test_dataset)
    for name, other in others:
        for what, found in _splits(name, other.plan, test_dataset).items():
            if not np.array_equal(found, expected[what]):
                raise InputError(
                    f"{first} and {name} differ in their {what}, so their scores cannot be paired.\n"
                    "Train both on the same data, with the same --finding, --folds, --runs, --seed, "
                    "--protocol and --source-column."
                )
    sets = {name: read_predictions(each)[test_dataset] for name, each in runs.items()}
    return {name: replace(each, groups=sets[first].groups) for name, each in sets.items()}


def _splits(name: str, plan: Plan, test_dataset: str) -> Json:
    """Return what two runs must share. One may hold validation images out of its training part, and one not."""
    if test_dataset not in (HELD_OUT, *plan.external):
        raise InputError(f"{name} did not score {test_dataset}. {suggest(test_dataset, plan.external)}")
    images = plan.images[plan.images["test_dataset"].isin([HELD_OUT, test_dataset])]
    return {
        "images": images["digest"].str[:DIGEST_LENGTH].to_numpy(),
        "labels": images[["label", *target_columns(plan.config)]].to_numpy(),
        "findings": np.array(plan.config.findings),
        "splits": np.stack([plan.roles == TEST, plan.roles == UNUSED]),
    }
